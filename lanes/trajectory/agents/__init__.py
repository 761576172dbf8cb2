"""Runs coding agents as jobs, and records their transcripts."""
