"""Where a job's files are inside its container."""

from pathlib import Path, PurePosixPath

from msgspec import Struct

TOP = "/lanes"
JOB_FOLDER = f"{TOP}/job"
SCRATCH = f"{TOP}/scratch"
WORK = f"{TOP}/work"
SANDBOX = "/srv/project"  # a name that tells an agent nothing
HOME = f"{TOP}/home"  # for a user who has none in the image
PACKAGE = f"{TOP}/lanes.zip"


class Work(Struct, frozen=True):
    """The workspace inside, and what to keep of it."""

    top: str
    artifacts: tuple[str, ...]
    junit: tuple[str, ...]
    project: str = "."  # below `top`. It is found later than the container's label is written

    @property
    def root(self) -> str:
        return str(PurePosixPath(self.top, self.project))


class Layout:
    def __init__(self, folders: dict[Path, str]) -> None:
        """From host folders to those inside. Of two that hold a path, the deeper one counts."""
        self._folders = sorted(folders.items(), key=lambda pair: -len(pair[0].parts))

    def find(self, host: Path) -> str | None:
        for folder, inside in self._folders:
            if host.is_relative_to(folder):
                return str(PurePosixPath(inside, host.relative_to(folder)))
        return None

    def path(self, host: Path) -> str:
        inside = self.find(host)
        assert inside, f"{host} has no place in the container"
        return inside
