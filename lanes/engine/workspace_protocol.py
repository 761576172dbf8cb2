"""The interface of a workspace, which holds the files that a job works on."""

from pathlib import Path
from typing import Protocol


class Workspace(Protocol):
    """The folder on the host that a job works in, or that its container gets a copy of."""

    root: Path  # The workspace's equivalent of the folder of lanes.yaml.
    top: Path  # The same as `root`, or the top of the repository if the workspace is a copy of more than `root`.
    env: dict[str, str]  # Variables for the job. They are complete once `open` has returned.
    check_env: dict[str, str]  # Further variables for the commands of the job's `check`.

    def open(self) -> None:
        """Create the workspace and fill it."""

    def reset(self) -> None:
        """Restore the files that the job started with. The checkout itself is left as it is."""

    def verify(self) -> None:
        """Raise `JobError` if the last attempt imported the project from the checkout instead of the job's copy."""

    def close(self) -> None:
        """Remove what `open` created. This is also called when `open` has failed halfway."""
