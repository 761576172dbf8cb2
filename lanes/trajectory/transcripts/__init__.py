"""Agent transcripts, read into one kind of call record."""
