"""Implements `lanes sweep`, which removes what all of a project's dead runs have left behind."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from lanes import run_dir
from lanes.errors import LanesError
from lanes.teardown.private_run_dir import private_runs
from lanes.teardown.recovery.finish_dead_run import RunStillLiveError, finish_dead_run


def sweep(root: Path, show: Callable[[str], None]) -> list[str]:
    """Finish the teardown of each dead run, and return a message for each failure. `show` receives the progress."""
    problems = []
    ended = set()
    live = set()
    folders = [*run_dir.known_runs(root / ".lanes"), *sorted(private_runs(root).glob("*"))]
    # A run whose folder was deleted does not count as ended, because it may still be live.
    for entry in filter(Path.is_dir, folders):
        try:
            if recovery := finish_dead_run(entry.resolve()):
                show("\n  ".join([f"Took up the teardown of {recovery.id}.", *recovery.remarks]))
                problems += recovery.problems
            ended.add(entry.name)
        except RunStillLiveError:
            show(f"Left {entry.name} alone: it is still live.")
            live.add(entry.name)
        except (LanesError, OSError) as error:
            problems.append(str(error))
    return problems + _sweep_docker(root, ended, live, show)


def _sweep_docker(root: Path, ended: set[str], live: set[str], show: Callable[[str], None]) -> list[str]:
    """Remove the Docker objects of dead runs that no journal lists, and return a message for each failure.

    Such an object was created after its run had ended, or by a run whose folder has been deleted. `ended` and `live`
    are the ids of the runs that still have a folder.
    """
    from lanes.executors.docker.crash_cleanup import remove_run, runs_with_objects

    try:
        is_abandoned_by_run = runs_with_objects(root)
    except LanesError:
        return []  # Docker is unreachable. Any run that has Docker objects in its journal has reported that.
    problems = []
    for run_id, is_abandoned in sorted(is_abandoned_by_run.items()):
        is_dead = run_id in ended or (is_abandoned and run_id not in live)
        if not is_dead:
            continue
        try:
            with tempfile.TemporaryDirectory() as unwanted_dumps:
                for name in remove_run(run_id, Path(unwanted_dumps)):
                    show(f"Removed the {name}, of {run_id}.")
        except LanesError as error:
            problems.append(str(error))
    return problems
