"""The inventory of a runner other than pytest, and how a worker is handed its part."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lanes.config.model.suite import Suite
from lanes.engine.exit_status import judge_exit
from lanes.engine.protocols import Launch
from lanes.errors import JobError
from lanes.globs import require
from lanes.outcome import Finding, Kind
from lanes.runners.suites.results_by_test import Inventory
from lanes.text import count

if TYPE_CHECKING:
    from lanes.engine.supervisor import Session

# Linux takes 128 KiB in one argument. macOS takes 1 MiB in all, which the environment has to fit in too.
_LONGEST_ARGUMENT = 128 * 1024
_LONGEST_COMMAND = 768 * 1024
_ARGUMENT_OVERHEAD = 9  # a pointer and a NUL


def take_inventory(session: Session, suite: Suite) -> Inventory | Finding:
    """Return the inventory, or the reason why there is none."""
    if suite.list is None:
        return Inventory(tests=sorted(require(session.workspace.root, suite.files, "the suite's 'files'")))
    output = session.ctx.scratch / f"inventory-{session.attempt}.txt"
    [exit] = session.execute(Launch(command=suite.list, stdout=output))
    if failure := judge_exit(exit, session.ctx.job.definition.timeout, isinstance(suite.list, str)):
        kind = Kind.UNTRUSTWORTHY if failure.kind == Kind.COMMAND_FAILED else failure.kind
        return Finding(kind, f"the suite's 'list' command failed: {failure.reason}")
    tests = {line for line in output.read_text("utf-8-sig", "replace").split("\n") if line.strip()}
    if not tests:
        return Finding(Kind.NO_TESTS, "the suite has no tests: its 'list' command printed nothing.")
    return Inventory(tests=sorted(tests))


def as_arguments(tests: Sequence[str], suite: Suite, cwd: str) -> list[str]:
    """A file is named from the job's `cwd`, and never so that it looks like an option."""
    if not suite.files:
        return list(tests)
    paths = (os.path.relpath(test, cwd) if cwd != "." else test for test in tests)
    return [f"./{path}" if path.startswith("-") else path for path in paths]


def check_length(launch: Launch, tests: int) -> None:
    sizes = [] if isinstance(launch.command, str) else [len(item.encode(errors="replace")) for item in launch.command]
    if max(sizes, default=0) >= _LONGEST_ARGUMENT or sum(sizes) + _ARGUMENT_OVERHEAD * len(sizes) > _LONGEST_COMMAND:
        raise JobError(
            f"its share of {count(tests, 'test')} is too long for a command line. "
            "Read it from the file $LANES_TESTS_FILE instead of ${{ tests }}, or use more workers or shards."
        )
