"""Finds, pulls and builds the images that jobs use."""
