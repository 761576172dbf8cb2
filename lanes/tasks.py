"""The Invoke tasks. Each runs the `lanes` command of its name.

    from lanes.tasks import namespace

A `tasks.py` is also imported inside containers, so importing this takes only Invoke and the standard library.
"""

import re
import sys
from itertools import pairwise
from pathlib import Path

from invoke.collection import Collection
from invoke.context import Context
from invoke.exceptions import Exit
from invoke.tasks import task

_RUN = {"run": "A run folder or a run id (default: the latest run)."}


def _run_after(task_name: str) -> list[str]:
    """Invoke has no optional positional argument, so RUN is one only where the command line has it.

    Any other word there is the next task, which must not be swallowed.
    """
    typed = (word for before, word in pairwise(sys.argv) if before.rpartition(".")[2] == task_name)
    return ["run"] if any(map(_is_run, typed)) else []


def _is_run(word: str) -> bool:
    """A path, a run id, or the bare name of a run's folder."""
    marks = (Path(word, name) for name in ("result.json", "journal.ndjson"))
    return bool(re.match(r"(?!-).*/|\d{8}-|latest$", word)) or any(map(Path.exists, marks))


def _lanes(command: str, *arguments: str | None) -> None:
    from lanes.cli import main

    if code := main([command, *filter(None, arguments)]):
        raise Exit(code=code)


@task(help={"job": "A job with a container, or one cell of it."})
def shell(_context: Context, job: str) -> None:
    """Open a shell in a job's container."""
    _lanes("shell", job)


@task(help={"path": "A file or folder inside the project."})
def fix_permissions(_context: Context, path: str) -> None:
    """Take back files that containers left owned by root."""
    _lanes("fix-permissions", path)


@task(help=_RUN, positional=_run_after("publish"))
def publish(_context: Context, run: str | None = None) -> None:
    """Send a run's artifacts and reports."""
    _lanes("publish", run)


@task(help=_RUN, positional=_run_after("teardown"))
def teardown(_context: Context, run: str | None = None) -> None:
    """Finish one run's teardown."""
    _lanes("teardown", run)


@task
def sweep(_context: Context) -> None:
    """Remove what dead runs left."""
    _lanes("sweep")


@task(iterable=["lane"], help={"lane": "A lane or a job; may be repeated (default: every lane)."})
def doctor(_context: Context, lane: list[str]) -> None:
    """Check that this machine can run the lanes."""
    _lanes("doctor", *lane)


namespace = Collection(shell, fix_permissions, publish, teardown, sweep, doctor)
