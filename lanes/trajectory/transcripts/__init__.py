"""Reads the transcripts of agents, in each vendor's format, into one common `Transcript`."""
