"""Schedules a plan's jobs and supervises them in slot processes.

The engine imports no CI vendor, test runner or Docker code. It reaches those through the protocols in this package.
"""
