"""Coding agents as jobs."""
