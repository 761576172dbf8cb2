"""The inventory of a runner other than pytest, and how a worker is handed its part."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lanes.config.model.suite import Suite
from lanes.engine.exit_status import judge_exit
from lanes.engine.protocols import ProcessSpec
from lanes.errors import JobError
from lanes.globs import require
from lanes.outcome import Finding, FindingKind
from lanes.runners.suites.results_by_test import Inventory
from lanes.text import count

if TYPE_CHECKING:
    from lanes.engine.supervisor import Supervisor

# Linux takes 128 KiB in one argument. macOS takes 1 MiB in all, which the environment has to fit in too.
_MAX_ARGUMENT_LENGTH = 128 * 1024
_MAX_COMMAND_LENGTH = 768 * 1024
_ARGUMENT_OVERHEAD = 9  # a pointer and a NUL


def take_inventory(supervisor: Supervisor, suite: Suite) -> Inventory | Finding:
    """Return the inventory, or the reason why there is none."""
    if suite.list is None:
        return Inventory(tests=sorted(require(supervisor.workspace.root, suite.files, "the suite's 'files'")))
    output = supervisor.paths.scratch / f"inventory-{supervisor.attempt}.txt"
    [exit] = supervisor.execute(ProcessSpec(command=suite.list, stdout=output))
    if failure := judge_exit(exit, supervisor.job.definition.timeout, isinstance(suite.list, str)):
        kind = FindingKind.UNTRUSTWORTHY if failure.kind == FindingKind.COMMAND_FAILED else failure.kind
        return Finding(kind, f"the suite's 'list' command failed: {failure.reason}")
    tests = {line for line in output.read_text("utf-8-sig", "replace").split("\n") if line.strip()}
    if not tests:
        return Finding(FindingKind.NO_TESTS, "the suite has no tests: its 'list' command printed nothing.")
    return Inventory(tests=sorted(tests))


def as_arguments(tests: Sequence[str], suite: Suite, cwd: str) -> list[str]:
    """A file is named from the job's `cwd`, and never so that it looks like an option."""
    if not suite.files:
        return list(tests)
    paths = (os.path.relpath(test, cwd) if cwd != "." else test for test in tests)
    return [f"./{path}" if path.startswith("-") else path for path in paths]


def check_length(launch: ProcessSpec, tests: int) -> None:
    sizes = [] if isinstance(launch.command, str) else [len(item.encode(errors="replace")) for item in launch.command]
    if (
        max(sizes, default=0) >= _MAX_ARGUMENT_LENGTH
        or sum(sizes) + _ARGUMENT_OVERHEAD * len(sizes) > _MAX_COMMAND_LENGTH
    ):
        raise JobError(
            f"its share of {count(tests, 'test')} is too long for a command line. "
            "Read it from the file $LANES_TESTS_FILE instead of ${{ tests }}, or use more workers or shards."
        )
