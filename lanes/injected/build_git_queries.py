"""Records the git commands that a build runs, with their answers, so that Lanes can ask git the same again later."""

from __future__ import annotations

import os
import re
from hashlib import sha256

TYPE_CHECKING = False  # Every build loads this file, so it avoids importing `typing`.
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    Answer = tuple[str, Sequence[str], str, str]  # A folder, a command, its input and the digest of its answer.

# These commands change nothing, so they may be repeated.
_QUERIES = frozenset(
    {"--version", "version", "describe", "rev-parse", "rev-list", "status", "log", "show", "diff", "diff-index"}
    | {"ls-files", "ls-tree", "show-ref", "for-each-ref", "merge-base", "name-rev", "check-ignore", "check-attr"}
)
_OPTIONS_WITH_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree")
_LISTING_OPTIONS = frozenset({"--list", "-l", "--get", "--show-current", "--points-at", "--contains", "--merged"})
# Poetry lists all ignored files. Those that Lanes and Python leave behind differ in every run, and are never packed.
_LEFTOVER_LINES = rb"(?m)^(.*/)?(\.nox|\.lanes|\.tox|\.\w+_cache|__pycache__)/.*\n"


class GitQueries:
    """The git commands of the current process that only read."""

    def __init__(self) -> None:
        self.answers: list[Answer] = []
        self._unanswered: dict[tuple[str, ...], str] = {}  # The folder of each command whose output was not seen.
        self._is_watching = False

    def expect(self, argv: tuple[str, ...], folder: str) -> None:
        """Record the answer to a query that is about to start."""
        self._unanswered[argv] = folder
        if not self._is_watching:
            self._is_watching = True
            self._watch_communicate()

    def finish(self) -> bool:
        """Repeat the queries whose output the build has discarded or streamed. Return whether all are answered."""
        unanswered, self._unanswered = self._unanswered, {}
        for argv, folder in unanswered.items():
            if "--stdin" in argv:
                return False
            self.answers.append((folder, argv, "", ask(folder, argv, "", None)))
        return True

    def _watch_communicate(self) -> None:
        from subprocess import Popen

        communicate = Popen.communicate

        def watched(process: Any, input: Any = None, timeout: Any = None) -> Any:
            output, errors = communicate(process, input, timeout)
            argv = tuple(map(os.fsdecode, process.args)) if isinstance(process.args, (list, tuple)) else ()
            if output is not None and argv in self._unanswered and (input is not None or "--stdin" not in argv):
                answer = _digest(argv, process.returncode, os.fsencode(output))
                self.answers.append((self._unanswered.pop(argv), argv, os.fsdecode(input or ""), answer))
            return output, errors

        Popen.communicate = watched  # type: ignore[method-assign, assignment]


def ask(folder: str, argv: Sequence[str], stdin: str, env: Mapping[str, str] | None) -> str:
    """Run a command that only reads, and return the digest of its answer, which is empty if it cannot be started."""
    from subprocess import DEVNULL, PIPE, Popen

    try:
        process = Popen(argv, cwd=folder, env=env, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    except OSError:
        return ""
    with process:
        output = process.communicate(os.fsencode(stdin))[0]
    return _digest(argv, process.returncode, output)


def _digest(argv: Sequence[str], exit_code: int, output: bytes) -> str:
    if "--others" in argv:
        output = re.sub(_LEFTOVER_LINES, b"", output)
    return f"{exit_code} {sha256(output).hexdigest()}"


def is_query(argv: Sequence[str]) -> bool:
    """Return whether a git command only reads."""
    words = list(argv[1:])
    while words and words[0].startswith("-") and words[0] != "--version":
        del words[: 2 if words[0] in _OPTIONS_WITH_A_VALUE else 1]
    if not words or any(word.startswith("--output") for word in words):
        return False
    command, *arguments = words
    if command in ("tag", "branch", "config"):
        return not _LISTING_OPTIONS.isdisjoint(arguments)
    if command == "symbolic-ref":
        return set(arguments) <= {"HEAD", "--short", "--quiet", "-q"}
    if command == "archive":
        return not any(word.startswith(("-o", "--remote")) for word in arguments)
    return command in _QUERIES
