"""Connections to the Docker daemon."""
