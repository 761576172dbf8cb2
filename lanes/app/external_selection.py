"""Detects when $PYTEST_ADDOPTS or pytest's cache may make a job run only some of its tests.

Such a run is marked as narrowed. This module covers the jobs that lack Lanes' pytest plugin. A job with `suite: pytest`
has the plugin, which asks pytest itself and puts the answer into the job's result.
"""

from pathlib import Path

from lanes.engine.job_environment import job_environment
from lanes.executors.inheritable_variables import inheritable_variables
from lanes.plan.pytest_settings import SELECTING_CACHES
from lanes.plan.request import Plan, PlannedJob

_EMPTY_SIZE = len("null")  # A file of pytest's cache holds `{}`, `[]` or `null` when it has no test to select.


def selections_without_plugin(plan: Plan, inherited: dict[str, str]) -> list[str]:
    """Return what may make a job without Lanes' pytest plugin run only some tests, such as "pytest's --lf cache".

    Call this before the jobs start, because they rewrite pytest's cache.
    """
    jobs = [job for job in plan.jobs.values() if job.settled is None and not plan.has_pytest_plugin(job)]
    selections = []
    addopts = inherited.get("PYTEST_ADDOPTS")
    if addopts and any(_is_narrowed_by_addopts(job, plan.root, inherited) for job in jobs):
        selections.append(f"$PYTEST_ADDOPTS ({addopts})")
    in_checkout = [job for job in jobs if job.definition.workspace_kind == "checkout"]
    folders = {job.definition.cwd for job in in_checkout} | {"."}
    for name, flags in SELECTING_CACHES.items():
        is_filled = any(_has_entries(plan.root / folder / ".pytest_cache/v/cache" / name) for folder in folders)
        if is_filled and any(_has_option(job, plan.root, flags) for job in in_checkout):
            selections.append(f"pytest's {flags[0]} cache")
    return selections


def _is_narrowed_by_addopts(job: PlannedJob, root: Path, inherited: dict[str, str]) -> bool:
    """Return whether the job inherits a $PYTEST_ADDOPTS that may select tests. Its own `env` does not count."""
    from lanes.injected.pytest_options import may_select_tests

    if "PYTEST_ADDOPTS" in job.definition.env:
        return False
    addopts = job_environment(job, inherited, {}, inheritable_variables(job.definition)).get("PYTEST_ADDOPTS", "")
    return may_select_tests(addopts, str(root / job.definition.cwd))


def _has_entries(cache_file: Path) -> bool:
    try:
        return cache_file.stat().st_size > _EMPTY_SIZE
    except OSError:
        return False


def _has_option(job: PlannedJob, root: Path, flags: tuple[str, ...]) -> bool:
    """Return whether one of the job's commands has one of the flags."""
    from lanes.plan.sharing.job_commands import JobCommands

    return any(not set(flags).isdisjoint(words) for words in JobCommands(job, root).all)
