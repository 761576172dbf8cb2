"""CI lanes on Nox and Invoke, where a green run is a proven run."""

__version__ = "0.1.0"
