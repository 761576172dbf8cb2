"""Reports a run's progress in a terminal, or as plain lines when the output is a pipe or a file."""
