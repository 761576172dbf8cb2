"""Asks a model to grade a transcript against a rubric."""
