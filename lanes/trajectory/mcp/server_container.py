"""Runs an MCP server in a container. As with a job's container, the fixture is copied in and out, not mounted."""

import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from lanes.config.locate import find_root
from lanes.errors import UsageError
from lanes.system.filesystem import remove_tree

FIXTURE = "/fixture"  # The path of the fixture's copy inside the container.


class ServerContainer:
    """The container of one live check's server. `seconds` limits the time for pulling its image."""

    def __init__(self, seconds: float) -> None:
        # This imports the Docker SDK, which a check of a server on the host should not wait for.
        from lanes.executors.docker.stdio_container import StdioContainer

        self._container = StdioContainer("lanes-mcp")
        self._seconds = seconds

    def create(self, image: str, argv: Sequence[str], env: Mapping[str, str], fixture: Path | None) -> list[str]:
        """Create the container with a copy of the fixture, and return the command that starts the server in it."""
        self._container.create(image, argv, env, _cleanup_labels(), self._seconds)
        if fixture:
            self._container.copy_in(fixture, FIXTURE)
        return self._container.start_command

    def fetch(self, fixture: Path) -> None:
        """Replace the folder `fixture` on the host with the present content of the container's copy."""
        remove_tree(fixture)
        self._container.copy_out(FIXTURE, fixture)

    def remove(self) -> None:
        """Remove the container, if it exists."""
        self._container.remove()


def _cleanup_labels() -> dict[str, str]:
    """Return the Docker labels by which the container is found and removed if this process is killed.

    Inside a run, the job's teardown or crash recovery removes it. Outside a run, `lanes sweep` does.
    """
    from lanes.executors.docker import labels
    from lanes.executors.docker.resources import labels_for

    if run_id := os.environ.get("LANES_RUN_ID"):
        run_labels = {labels.RUN: run_id}
        if job_id := os.environ.get("LANES_JOB"):
            run_labels[labels.JOB] = job_id
        return run_labels
    try:
        project = find_root(Path.cwd())
    except UsageError:  # `lanes assert` also works outside a project.
        project = Path.cwd()
    return labels_for(f"assert-{uuid.uuid4().hex[:12]}", project)
