"""The interface that a publisher implements. `lanes.api` exports these names."""

from abc import abstractmethod
from pathlib import Path
from typing import Protocol

from msgspec import Struct


class PublishTarget(Struct, frozen=True, kw_only=True):
    """The settings that Lanes passes to a plugin's `lanes.publishers` entry point to create a `Publisher`."""

    url: str  # The config's `publish.to`. Its scheme is the name of the entry point.
    root: Path  # The project's folder, which a relative path starts from.
    token: str  # The value of the variable that `publish.token` names, or "".
    seconds: float  # The time limit for uploading all files. It is infinite unless the run was stopped.

    def __repr__(self) -> str:
        """Show every field but the token."""
        return f"PublishTarget(url={self.url!r}, root={self.root!r}, seconds={self.seconds!r})"


class Publisher(Protocol):
    """A connection to the place where a run's files are stored.

    Lanes creates one for each job and one for the run's reports. Several may exist at once, in different processes.
    """

    @abstractmethod
    def put(self, name: str, file: Path) -> None:
        """Store the file's content under `name`, which is a relative path with `/`, or raise an exception.

        `lanes publish` and crash recovery may send a name again, and that must succeed.
        """

    def close(self) -> None:
        """Finish storing and release the connection. This is optional, and is called even after `put` has failed."""
