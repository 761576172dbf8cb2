"""Reads JUnit XML in any dialect, and writes it in one dialect, without holding a whole file in memory."""
