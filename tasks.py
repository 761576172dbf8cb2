"""This project's Invoke tasks are those that Lanes gives every project."""

from lanes.tasks import namespace

__all__ = ["namespace"]
