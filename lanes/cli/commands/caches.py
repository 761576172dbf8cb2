"""List or clear what jobs keep from run to run: cache folders and volumes, Python environments and wheels.

On CI, `restore DIR` and `save DIR` carry those, and cached results too, in a folder that the server caches.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from lanes import text
from lanes.config.load import Project, load
from lanes.config.locate import find_root
from lanes.environments import pruning
from lanes.errors import LanesError, UsageError, suggest
from lanes.preflight.machine_requirements import format_size
from lanes.report.sanitize import one_line
from lanes.secrets.masker import Masker
from lanes.workspace import cache_dirs

if TYPE_CHECKING:
    from lanes.executors.docker.cache_volumes import CacheVolume

    Cache = cache_dirs.CacheFolder | CacheVolume

EXAMPLE = """
lanes caches
lanes caches clear compat/click
lanes caches restore /tmp/lanes-cache
lanes caches save /tmp/lanes-cache --run .lanes/latest
"""

_NO_JOB = "(shared)"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("list", "clear", "restore", "save"),
        default="list",
        help="what to do (default: list)",
    )
    parser.add_argument(
        "targets",
        nargs="*",
        metavar="LANE[/JOB]",
        help="the lanes, jobs or matrix cells to list or clear, or for restore and save, the folder DIR",
    )
    parser.add_argument("--json", action="store_true", help="print the list as JSON")
    parser.add_argument("--run", type=Path, metavar="RUN_FOLDER", help="with save: the run that has just ended")
    parser.add_argument(
        "--private", action="store_true", help="with save: keep only durations, as the machine's setup had secrets"
    )


def execute(args: argparse.Namespace) -> int:
    """Carry out the action."""
    if args.action != "save" and (args.run or args.private):
        raise UsageError("--run and --private belong to `lanes caches save`.")
    if args.action in ("restore", "save"):
        _restore_or_save(args)
    else:
        _list_or_clear(args)
    return 0


def _restore_or_save(args: argparse.Namespace) -> None:
    if len(args.targets) != 1 or not args.targets[0] or args.json:
        raise UsageError(f"`lanes caches {args.action}` takes one folder, and no --json.")
    project = find_root(Path.cwd())
    folder = Path(args.targets[0])
    if args.action == "restore":
        from lanes.carry.restore import restore

        restore(project, folder, _say)
    elif args.run:
        from lanes.carry.save import save

        save(project, folder, args.run, args.private, _say)
    else:
        raise UsageError("`lanes caches save` needs --run, with the folder of the run that has just ended.")


def _say(sentence: str) -> None:
    print(one_line(Masker.for_process().mask_text(sentence)))


def _list_or_clear(args: argparse.Namespace) -> None:
    """List or clear the selected caches. If one cannot be cleared, clear the others and then fail."""
    project = load(Path.cwd())
    problems: list[str] = []
    clear_functions = _find_caches(project, problems)
    caches = _select(list(clear_functions), args.targets, project)
    if args.action == "clear":
        cleared = []
        for cache in caches:
            try:
                clear_functions[cache]()
            except LanesError as error:
                problems.append(str(error))
            else:
                cleared.append(cache)
        caches = cleared
    if args.json:
        print(msgspec.json.format(msgspec.json.encode(caches)).decode())
    else:
        _print_table(caches)
        total = text.count(len(caches), "cache")
        print(f"{total} cleared" if args.action == "clear" else total)
    if problems:
        raise LanesError("\n".join(problems))


def _find_caches(project: Project, problems: list[str]) -> dict[Cache, Callable[[], None]]:
    """Return each cache of the project, with the function that clears it.

    Docker is contacted only if the project has containers. If that fails, the error is added to `problems`.
    """
    clear_functions: dict[Cache, Callable[[], None]] = {}
    for folder in cache_dirs.caches(project.root / ".lanes"):
        clear_functions[folder] = partial(cache_dirs.clear, folder)
    for entry in pruning.entries(project.root):
        if entry.path.is_dir():
            job = entry.owner if entry.kind == "environment" else ""
            path = str(entry.path.relative_to(project.root))
            folder = cache_dirs.CacheFolder(str(entry.path), job, path, cache_dirs.size_of(entry.path), entry.kind)
            clear_functions[folder] = partial(_clear_entry, entry, folder)
    if _has_containers(project):
        from lanes.executors.docker import cache_volumes

        try:
            for volume in cache_volumes.caches(project.root):
                clear_functions[volume] = partial(cache_volumes.clear, volume)
        except LanesError as error:
            problems.append(str(error))
    return clear_functions


def _clear_entry(entry: pruning.Entry, cache: cache_dirs.CacheFolder) -> None:
    try:
        is_removed = pruning.remove(entry)
    except OSError as error:
        raise LanesError(f"The {entry.kind} in {cache.path} cannot be removed: {error}") from None
    if not is_removed:
        user = cache.job or "A job"
        raise LanesError(
            f"{user} is running and uses the {entry.kind} in {cache.path}. Clear it when the job has ended."
        )


def _has_containers(project: Project) -> bool:
    for job in project.jobs.values():
        for keys in job.layers:
            if "container" in keys:
                return True
    return False


def _select(caches: list[Cache], targets: Sequence[str], project: Project) -> list[Cache]:
    """Return the caches of the named lanes, jobs and matrix cells, or all caches if there are no targets.

    A target may also name a job that has been removed from the config but still has a cache. Wheels and build
    environments belong to no job.
    """
    if not targets:
        return caches
    family_by_job = {job.id: f"{job.lane}/{job.family}" for job in project.jobs.values()}
    known_names = {*project.lanes, *family_by_job, *family_by_job.values()}
    selected = []
    for cache in caches:
        if not cache.job:
            continue
        job = cache.job.partition("[")[0]
        lane = job.partition("/")[0]
        names = {cache.job, job, family_by_job.get(job, job), lane}
        known_names |= names
        if names.intersection(targets):
            selected.append(cache)
    for target in targets:
        if target not in known_names:
            raise UsageError(f"There is no lane, job or cached cell {target!r}. {suggest(target, known_names)}")
    return selected


def _print_table(caches: Sequence[Cache]) -> None:
    job_width = max((len(one_line(cache.job or _NO_JOB)) for cache in caches), default=0)
    path_width = max((len(one_line(cache.path)) for cache in caches), default=0)
    for cache in caches:
        size = "a Docker volume" if cache.size is None else format_size(cache.size)
        print(f"{one_line(cache.job or _NO_JOB):<{job_width}}  {one_line(cache.path):<{path_width}}  {size}")
