"""Containers and services, on the Docker SDK."""
