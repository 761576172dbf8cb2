"""Holds one reader for each built-in transcript format."""
