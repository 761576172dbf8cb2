"""Runs git so that it takes no optional locks, starts no file monitor, and ignores a hook's `GIT_DIR`."""

import os
import subprocess
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path

from lanes.errors import JobError
from lanes.system.inherited_variables import GIT_REDIRECTS

# These options let git read a repository that belongs to another user, as a CI checkout often does.
ANY_OWNER = ("-c", "safe.directory=*")

# With these variables git works on plain files: it sees no repository, and no setting that converts line ends or
# changes the format of a diff.
PLAIN = {
    "GIT_DIR": os.devnull,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
}

# This lets git read the .gitignore files of any folder. A temporary one would be left behind if Lanes were killed.
_EMPTY_REPOSITORY = Path(__file__).with_name("empty_repository")


class GitError(JobError):
    """A git command has failed. `stderr` is its error output, on one line."""

    def __init__(self, folder: Path, stderr: str) -> None:
        super().__init__(f"git failed in {folder}: {stderr}")
        self.stderr = stderr


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    ok: Container[int] = (0,),
    while_waiting: Callable[[], object] | None = None,
) -> str:
    """Run git in `folder` and return its output. Raise `GitError` unless its exit code is in `ok`.

    The output is decoded as file names are, so `os.fsencode` restores its bytes. `env` is added to the environment.
    `while_waiting` is called once git has started, so that the caller can do other work at the same time.
    """
    inherited = {name: value for name, value in os.environ.items() if name not in GIT_REDIRECTS}
    try:
        process = subprocess.Popen(
            ["git", "-C", folder, "--no-optional-locks", "-c", "core.fsmonitor=", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**inherited, "LC_ALL": "C", **(env or {})},
        )
    except FileNotFoundError:
        raise JobError("this needs git, which is not on the PATH. Install it.") from None
    with process:
        try:
            if while_waiting:
                while_waiting()
            stdout, stderr = process.communicate(stdin)
        except BaseException:
            process.kill()
            raise
    if process.returncode not in ok:
        raise GitError(folder, " ".join(stderr.decode(errors="replace").split()))
    return os.fsdecode(stdout)


def records(output: str) -> list[str]:
    """Split the output of a git command that was given `-z` into its records."""
    return output.split("\0")[:-1]


def list_files(folder: Path, versioned: bool, options: Sequence[str]) -> list[str]:
    """Return the paths that `git ls-files` prints for `folder` with these options.

    Pass `versioned=False` for a folder outside any repository. Git then runs with an empty one.
    """
    if versioned:
        return records(git(folder, "ls-files", "-z", *options))
    return records(git(folder, f"--git-dir={_EMPTY_REPOSITORY}", "--work-tree=.", "ls-files", "-z", *options))


def repository_top(folder: Path) -> Path | None:
    """Return the top of the repository that holds `folder`.

    Return None if the folder is in no repository, or in one that ignores all of it.
    """
    try:
        top = Path(git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))
    except GitError as error:
        if "not a git repository (or any" in error.stderr:
            return None
        raise
    if top.samefile(folder) or git(folder, "ls-files", "--cached", "--others", "--exclude-standard"):
        return top
    return None
