"""Defines where a job's files are inside its container."""

from pathlib import Path, PurePosixPath

from msgspec import Struct

from lanes.config.model.job import Job

TOP = "/lanes"
JOB_FOLDER = f"{TOP}/job"
SCRATCH = f"{TOP}/scratch"
WORK = f"{TOP}/work"
HOME = f"{TOP}/home"  # This is the home of a user who has none in the image.
PACKAGE = f"{TOP}/lanes.zip"  # This holds the source of Lanes, for a noxfile that imports it.

# These paths are neutral, so that a coding agent cannot tell that it is being tested.
SANDBOX = "/srv/project"
AGENT_SCRATCH = "/srv/session"
AGENT_HOME = "/srv/home"


class ContainerWorkspace(Struct, frozen=True):
    """Where the workspace is inside a container, and the globs of the files to keep.

    It is stored in a label of the container, for crash recovery. The label's `project` is only a guess, so recovery
    takes that from the journal.
    """

    top: str
    artifacts: tuple[str, ...]
    junit: tuple[str, ...]
    project: str = "."  # The path from `top` to the folder of lanes.yaml.
    scratch: str = SCRATCH
    spare_home: str = HOME

    @property
    def root(self) -> str:
        return str(PurePosixPath(self.top, self.project))

    @property
    def lanes_folders(self) -> tuple[str, ...]:
        """The folders that Lanes creates beside the workspace."""
        return TOP, JOB_FOLDER, self.scratch, self.spare_home


def workspace_for(job: Job) -> ContainerWorkspace:
    """Return where the job's files will be in its container."""
    top = SANDBOX if job.workspace == "sandbox" else WORK
    if job.workspace == "sandbox" and job.agent:
        return ContainerWorkspace(top, job.artifacts.paths, job.junit, scratch=AGENT_SCRATCH, spare_home=AGENT_HOME)
    return ContainerWorkspace(top, job.artifacts.paths, job.junit)


class PathMap:
    """Translates paths on the host into paths in the container."""

    def __init__(self, folders: dict[Path, str]) -> None:
        """Take a map from host folders to container folders. If several contain a path, the deepest one is used."""
        self._folders = sorted(folders.items(), key=lambda pair: -len(pair[0].parts))

    def find(self, host: Path) -> str | None:
        """Return the path in the container, or None if `host` is in none of the folders."""
        for folder, inside in self._folders:
            if host.is_relative_to(folder):
                return str(PurePosixPath(inside, host.relative_to(folder)))
        return None

    def path(self, host: Path) -> str:
        """Return the container's path for `host`. Unlike `find`, this fails if `host` is in none of the folders."""
        inside = self.find(host)
        assert inside, f"{host} has no path in the container"
        return inside
