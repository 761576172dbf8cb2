"""Offers the maintenance commands of Lanes as Invoke tasks. Each task runs the `lanes` command of the same name.

A project gets them with this line in its `tasks.py`:

    from lanes.tasks import namespace

That file is also imported inside containers, so this module imports only Invoke and the standard library at first.
"""

import re
import sys
from itertools import pairwise
from pathlib import Path

from invoke.collection import Collection
from invoke.context import Context
from invoke.exceptions import Exit
from invoke.tasks import task

_RUN_HELP = {"run": "A run folder or a run id (default: the latest run)."}


def _positional_arguments(task_name: str) -> list[str]:
    """Return the names of the task's positional parameters: ["run"] if `sys.argv` names a run after it, or else [].

    Invoke has no optional positional arguments: https://github.com/pyinvoke/invoke/issues/159
    If `run` were always positional, the task would take the name of the next task for its argument.
    """
    for word, next_word in pairwise(sys.argv):
        is_task = word.rpartition(".")[2] == task_name  # The task may be in a collection, as in `lanes.publish`.
        if is_task and _names_a_run(next_word):
            return ["run"]
    return []


def _names_a_run(word: str) -> bool:
    """Return whether the word is a path, a run id, `latest`, or the name of a run folder in the current folder."""
    if re.match(r"(?!-).*/|\d{8}-|latest$", word):
        return True
    return Path(word, "result.json").exists() or Path(word, "journal.ndjson").exists()


def _lanes(command: str, *arguments: str | None) -> None:
    """Run a `lanes` command in this process, and fail the task if it fails. Arguments that are None are dropped."""
    from lanes.cli import main

    if code := main([command, *filter(None, arguments)]):
        raise Exit(code=code)


@task(help={"job": "A job, or one cell of it."})
def shell(_context: Context, job: str) -> None:
    """Open a shell in a job's workspace or container."""
    _lanes("shell", job)


@task(help={"path": "A file or folder inside the project."})
def fix_permissions(_context: Context, path: str) -> None:
    """Take back files that containers left owned by root."""
    _lanes("fix-permissions", path)


@task(help=_RUN_HELP, positional=_positional_arguments("publish"))
def publish(_context: Context, run: str | None = None) -> None:
    """Upload a run's artifacts and reports."""
    _lanes("publish", run)


@task(help=_RUN_HELP, positional=_positional_arguments("teardown"))
def teardown(_context: Context, run: str | None = None) -> None:
    """Finish the teardown of a run that was killed."""
    _lanes("teardown", run)


@task
def sweep(_context: Context) -> None:
    """Remove what killed runs left behind."""
    _lanes("sweep")


@task(iterable=["lane"], help={"lane": "A lane or a job; may be repeated (default: every lane)."})
def doctor(_context: Context, lane: list[str]) -> None:
    """Check that this machine can run the lanes."""
    _lanes("doctor", *lane)


namespace = Collection(shell, fix_permissions, publish, teardown, sweep, doctor)
