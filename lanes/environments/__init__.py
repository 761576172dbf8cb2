"""Keeps the Python environments of jobs from run to run, and builds the project's wheel for them."""
