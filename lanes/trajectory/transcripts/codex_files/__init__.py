"""Reads the files in which Codex records a conversation: its session files (rollouts) and its traces."""
