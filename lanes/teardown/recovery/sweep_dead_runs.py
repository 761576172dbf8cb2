"""Removes what a project's dead runs have left."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from lanes import run_dir
from lanes.errors import LanesError
from lanes.teardown.private_run_dir import private_runs
from lanes.teardown.recovery.finish_dead_run import StillLive, finish


def sweep(root: Path, say: Callable[[str], None]) -> list[str]:
    """Returns what went wrong."""
    problems, over, live = [], set(), set()
    folders = [*run_dir.known_runs(root / ".lanes"), *sorted(private_runs(root).glob("*"))]
    # A run whose folder was deleted may be live all the same.
    for entry in filter(Path.is_dir, folders):
        try:
            if remains := finish(entry.resolve()):
                say("\n  ".join([f"Took up the teardown of {remains.id}.", *remains.remarks]))
                problems += remains.problems
            over.add(entry.name)
        except StillLive:
            say(f"Left {entry.name} alone: it is still live.")
            live.add(entry.name)
        except (LanesError, OSError) as error:
            problems.append(str(error))
    return problems + _sweep_docker(root, over, live, say)


def _sweep_docker(root: Path, over: set[str], live: set[str], say: Callable[[str], None]) -> list[str]:
    """What is in no journal: made after its run had ended, or by a run whose folder was deleted."""
    from lanes.executors.docker.crash_cleanup import remove_run, runs_with_objects

    try:
        found = runs_with_objects(root)
    except LanesError:
        return []  # no daemon; a run that has anything on record there has already said so
    problems = []
    for run_id in sorted(id for id, abandoned in found.items() if id in over or (abandoned and id not in live)):
        try:
            with tempfile.TemporaryDirectory() as unwanted_dumps:
                for name in remove_run(run_id, Path(unwanted_dumps)):
                    say(f"Removed the {name}, of {run_id}.")
        except LanesError as error:
            problems.append(str(error))
    return problems
