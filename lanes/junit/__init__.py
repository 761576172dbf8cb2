"""JUnit XML: every dialect in, one dialect out, streamed."""
