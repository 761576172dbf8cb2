"""Sends what a run kept to a folder or a server."""
