"""The RUN that `publish` and `teardown` take."""

import argparse
from pathlib import Path

from lanes.config.locate import find_root
from lanes.run_dir import known_runs


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run folder or a run id (default: the latest run)")


def run_folder(given: str | None) -> Path | None:
    """None if there is no such run."""
    if given and Path(given).is_dir():
        return Path(given).resolve()
    known = {entry.name: entry for entry in known_runs(find_root(Path.cwd()) / ".lanes")}
    found = known.get(given if given and given != "latest" else max(known, default=""))
    return found.resolve() if found and found.is_dir() else None
