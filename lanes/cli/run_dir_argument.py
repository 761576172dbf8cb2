"""The RUN argument of `lanes publish` and `lanes teardown`, which names a run by its folder or its id."""

import argparse
from pathlib import Path

from lanes.config.locate import find_root
from lanes.run_dir import known_runs


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run folder or a run id (default: the latest run)")


def find_run_folder(argument: str | None) -> Path | None:
    """Return the folder of the run that the argument names, or None if there is no such run.

    No argument, or the word `latest`, names the project's latest run.
    """
    if argument and Path(argument).is_dir():
        return Path(argument).resolve()
    folders_by_id = {folder.name: folder for folder in known_runs(find_root(Path.cwd()) / ".lanes")}
    run_id = argument
    if not run_id or run_id == "latest":
        run_id = max(folders_by_id, default="")  # Run ids begin with the time at which the run started.
    folder = folders_by_id.get(run_id)
    if folder is None or not folder.is_dir():
        return None
    return folder.resolve()


def describe_missing_run(argument: str | None) -> str:
    """Return "no run", followed by the argument if there is one, for use in a message."""
    return f"no run {argument}" if argument else "no run"
