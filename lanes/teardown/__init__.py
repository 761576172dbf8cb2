"""Tears a job down: saves its evidence and removes what it created, after a normal end or after a crash."""
