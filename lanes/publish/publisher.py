"""The interface that a publisher implements. `lanes.api` exports the two classes."""

from abc import abstractmethod
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from lanes.errors import LanesError

# These mean that a file could not be stored. Any other exception from a built-in publisher is a bug in Lanes.
UPLOAD_ERRORS = (LanesError, OSError, ValueError)


class PublishTarget(Struct, frozen=True, kw_only=True):
    """The settings that Lanes passes to a plugin's `lanes.publishers` entry point to create a `Publisher`."""

    url: str  # The config's `publish.to`. Its scheme is the name of the entry point.
    root: Path  # The project's folder, which a relative path starts from.
    token: str  # The value of the variable that `publish.token` names, or "".
    seconds: float  # The time limit for uploading all files. It is infinite unless the run was stopped.
    parallel: int = 1  # The config's `publish.parallel`: the most requests to have under way at once.
    may_be_anonymous: bool = False  # The config has `if_missing: run`, so missing credentials are no error.

    def __repr__(self) -> str:
        """Show where the files go, but not the token."""
        return f"PublishTarget(url={self.url!r}, root={self.root!r}, seconds={self.seconds!r})"


class Publisher(Protocol):
    """A connection to the place where a run's files are stored.

    Lanes creates one for each job and one for the run's reports. Several may exist at once, in different processes.
    A plugin's `put` is called for one file at a time, so it need not be thread-safe.
    """

    @abstractmethod
    def put(self, name: str, file: Path) -> None:
        """Store the file's content under `name`, which is a relative path with `/`, or raise an exception.

        `lanes publish` and crash recovery may send a name again, and that must succeed.
        """

    def close(self) -> None:
        """Finish storing and release the connection. This is optional, and is called even after `put` has failed."""
