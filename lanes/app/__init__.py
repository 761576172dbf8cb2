"""Implements the commands by combining the other packages: load, plan, preflight, run and report.

The command line calls this package. The Nox sessions and the Invoke tasks call the command line.
"""
