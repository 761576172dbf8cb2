"""The driver for each kind of suite. Each is imported only where it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanes.engine.protocols import Driver, Launcher
from lanes.suites.rules import suite_of

if TYPE_CHECKING:
    from lanes.engine.context import JobContext


def driver_for(ctx: JobContext, launcher: Launcher) -> Driver:
    _, suite = suite_of(ctx)
    if suite.runner:
        from lanes.suites.pytest_driver import PytestDriver

        return PytestDriver(ctx, launcher)
    if suite.has_inventory:
        from lanes.suites.listed_driver import ListedDriver

        return ListedDriver(ctx, launcher)
    from lanes.suites.unlisted_driver import UnlistedDriver

    return UnlistedDriver(ctx, launcher)
