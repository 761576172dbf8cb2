"""Finishing what a killed run has left."""
