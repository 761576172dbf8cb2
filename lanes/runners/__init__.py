"""Runners carry out one attempt of a job, and report what they found."""
