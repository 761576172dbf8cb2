"""CI lanes on Nox and Invoke, where a green run is a proven run.

What this file imports must run on any Python that Nox does, with the standard library alone: a noxfile imports it
inside containers, where Lanes is not installed.
"""

from lanes.job_decorator import job
from lanes.nox_sessions import register

__all__ = ["__version__", "job", "register"]
__version__ = "0.1.0"
