"""Git, as a reader of the checkout that never writes to it."""

import os
import subprocess
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from lanes.errors import JobError
from lanes.system.inherited_variables import GIT_REDIRECTS

# Lets git read a repository of another user. On CI, the checkout often belongs to one.
ANY_OWNER = ("-c", "safe.directory=*")

# For work on plain files: no repository, and no setting that converts line ends or reshapes a diff.
PLAIN = {
    "GIT_DIR": os.devnull,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
}


class GitError(JobError):
    def __init__(self, folder: Path, said: str) -> None:
        super().__init__(f"git failed in {folder}: {said}")
        self.said = said


def git(
    folder: Path, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, ok: Container[int] = (0,)
) -> str:
    """Its output, which `os.fsencode` turns back into the same bytes."""
    inherited = {name: value for name, value in os.environ.items() if name not in GIT_REDIRECTS}
    try:
        done = subprocess.run(
            ["git", "-C", folder, "--no-optional-locks", "-c", "core.fsmonitor=", *arguments],
            input=stdin,
            capture_output=True,
            env={**inherited, "LC_ALL": "C", **(env or {})},
        )
    except FileNotFoundError:
        raise JobError("this needs git, which is not on the PATH. Install it.") from None
    if done.returncode not in ok:
        raise GitError(folder, " ".join(done.stderr.decode(errors="replace").split()))
    return os.fsdecode(done.stdout)


def records(output: str) -> list[str]:
    """Of a command that was given `-z`."""
    return output.split("\0")[:-1]


def list_files(folder: Path, versioned: bool, options: Sequence[str]) -> list[str]:
    """Return what `git ls-files` lists with these options, in a repository or in a plain folder."""
    if versioned:
        return records(git(folder, "ls-files", "-z", *options))
    import tempfile

    # An empty repository elsewhere lets git read the folder's .gitignore files.
    with tempfile.TemporaryDirectory() as empty:
        git(Path(empty), "init", "--quiet", "--bare", "--template=")
        return records(git(folder, f"--git-dir={empty}", "--work-tree=.", "ls-files", "-z", *options))


def repository_top(folder: Path) -> Path | None:
    """None when the folder is in no repository, or in one that ignores all of it."""
    try:
        top = Path(git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))
    except GitError as error:
        if "not a git repository (or any" in error.said:
            return None
        raise
    if top.samefile(folder) or git(folder, "ls-files", "--cached", "--others", "--exclude-standard"):
        return top
    return None
