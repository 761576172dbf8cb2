"""Lists or clears the folders that jobs keep from run to run, on the host and in Docker volumes."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from lanes import text
from lanes.config.load import Project, load
from lanes.errors import LanesError, UsageError, suggest
from lanes.preflight.machine_requirements import size
from lanes.report.sanitize import one_line
from lanes.workspace import cache_dirs as folders

if TYPE_CHECKING:
    from lanes.executors.docker.cache_volumes import CacheVolume

    Cache = folders.CacheFolder | CacheVolume

EXAMPLE = """
lanes caches
lanes caches clear compat/click
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "clear"), default="list")
    parser.add_argument(
        "targets", nargs="*", metavar="LANE[/JOB]", help="only the caches of these lanes, jobs or cells"
    )
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def execute(args: argparse.Namespace) -> int:
    project = load(Path.cwd())
    problems: list[str] = []
    found = dict(_found(project, problems))
    chosen = _chosen(list(found), args.targets, project)
    if args.action == "clear":
        chosen = [cache for cache in chosen if _attempt(found[cache], problems)]
    if args.json:
        print(msgspec.json.format(msgspec.json.encode(chosen)).decode())
    else:
        _print_table(chosen)
        print(text.count(len(chosen), "cache") + (" cleared" if args.action == "clear" else ""))
    if problems:
        raise LanesError("\n".join(problems))
    return 0


def _found(project: Project, problems: list[str]) -> Iterator[tuple[Cache, Callable[[], None]]]:
    """Each cache, with the call that clears it. Docker is asked only by a project that has containers."""
    for folder in folders.caches(project.root / ".lanes"):
        yield folder, partial(folders.clear, folder)
    if any("container" in keys for job in project.jobs.values() for keys in job.layers):
        from lanes.executors.docker import cache_volumes

        try:
            yield from ((volume, partial(cache_volumes.clear, volume)) for volume in cache_volumes.caches(project.root))
        except LanesError as error:
            problems.append(str(error))


def _chosen(caches: Sequence[Cache], targets: Sequence[str], project: Project) -> list[Cache]:
    """A cache can still be named after its job has left the config."""
    families = {job.id: f"{job.lane}/{job.family}" for job in project.jobs.values()}
    names = {}
    for cache in caches:
        job = cache.job.partition("[")[0]
        names[cache] = {cache.job, job, families.get(job, job), job.partition("/")[0]}
    known = {*project.lanes, *families, *families.values()}.union(*names.values())
    for target in targets:
        if target not in known:
            raise UsageError(f"There is no lane, job or cached cell {target!r}. {suggest(target, known)}")
    return [cache for cache in caches if not targets or names[cache].intersection(targets)]


def _attempt(clear: Callable[[], None], problems: list[str]) -> bool:
    try:
        clear()
    except LanesError as error:
        problems.append(str(error))
        return False
    return True


def _print_table(caches: Sequence[Cache]) -> None:
    rows = [
        (one_line(cache.job), one_line(cache.path), "a Docker volume" if cache.size is None else size(cache.size))
        for cache in caches
    ]
    jobs, paths = (max((len(row[column]) for row in rows), default=0) for column in (0, 1))
    for job, path, amount in rows:
        print(f"{job:<{jobs}}  {path:<{paths}}  {amount}")
