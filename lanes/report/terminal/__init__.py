"""The reporter for a terminal, or for any stream of plain lines."""
