"""`workspace: sandbox`: only the job's `files`, with nothing that leads back to the checkout."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from lanes.errors import JobError
from lanes.globs import matches


def neutral_ground(root: Path) -> Path:
    """A folder for temporary files from which no tool finds the project, or a repository, by looking upward."""
    for candidate in (tempfile.gettempdir(), "/tmp", "/var/tmp"):
        folder = Path(candidate).resolve()
        in_repository = any((parent / ".git").exists() for parent in (folder, *folder.parents))
        if not in_repository and not folder.is_relative_to(root.resolve()):
            return folder
    raise JobError("every temporary folder is inside the project or a git repository. Set TMPDIR to one that is not.")


def fill_sandbox(root: Path, globs: Sequence[str], target: Path) -> list[str]:
    """Returns the originals' paths. Each keeps its place below the project; a link is replaced by what it leads to."""
    target.mkdir()
    copied: list[str] = []
    for glob in globs:
        if not (names := matches(root, [glob])):
            raise JobError(f"'files' has {glob!r}, which matches no file in {root}. Correct it or remove it.")
        for name in names:
            copied += _copy_content(root.resolve(), root / name, target / name)
    return copied


def _copy_content(root: Path, source: Path, target: Path, inside: tuple[Path, ...] = ()) -> Iterator[str]:
    real = source.resolve()
    if not real.is_relative_to(root) or not real.exists() or real in inside:
        raise JobError(f"'files' matches {source}, a link that leads to no file of the project. Leave it out.")
    if real.is_dir():
        for name in matches(real, ["**"]):
            yield from _copy_content(root, real / name, target / name, (*inside, real))
    elif real.is_file() and real.name != ".git" and not target.exists():  # a .git file names its repository
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(real, target)
        yield str(real)
