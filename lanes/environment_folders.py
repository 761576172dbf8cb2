"""Names the folders in which Lanes keeps Python environments and wheels, relative to the project folder.

They are below `.nox`, which linters and build backends already ignore, and which users delete to start afresh. No
session's own folder can be called `.lanes`, because Nox replaces the dots in a session's name.
"""

STORE = ".nox/.lanes"
ENVIRONMENTS = f"{STORE}/envs"  # This has a folder for each job, named like the job's folder in a run.
WHEELS = f"{STORE}/wheels"
