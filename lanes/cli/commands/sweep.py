"""Remove the processes, containers, networks and temporary folders that this project's killed runs left.

Runs in progress, caches and other people's containers are left alone. It is safe to run again.
"""

import argparse
from pathlib import Path

from lanes.config.locate import find_root
from lanes.errors import LanesError
from lanes.teardown.recovery.sweep_dead_runs import sweep

EXAMPLE = "lanes sweep"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add nothing, because this command takes no arguments."""


def execute(args: argparse.Namespace) -> int:
    if problems := sweep(find_root(Path.cwd()), print):
        raise LanesError("\n".join(["Part of the sweep failed:", *dict.fromkeys(problems)]))
    print("No dead run has anything left.")
    return 0
