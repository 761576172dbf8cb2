"""Implements `lanes merge`, which combines run folders or JUnit files into one audited run folder."""
