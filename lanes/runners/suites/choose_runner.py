"""The driver for each kind of suite. Each is imported only where it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanes.engine.protocols import Launcher, Runner
from lanes.runners.suites.selection import suite_of

if TYPE_CHECKING:
    from lanes.engine.job_context import JobContext


def runner_for(ctx: JobContext, launcher: Launcher) -> Runner:
    _, suite = suite_of(ctx)
    if suite.runner:
        from lanes.runners.pytest.pytest_runner import PytestRunner

        return PytestRunner(ctx, launcher)
    if suite.has_inventory:
        from lanes.runners.generic.generic_runner import GenericRunner

        return GenericRunner(ctx, launcher)
    from lanes.runners.self_selecting_runner import SelfSelectingRunner

    return SelfSelectingRunner(ctx, launcher)
