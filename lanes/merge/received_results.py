"""Reads the results that a machine of a pipeline receives from the machines that it waits for."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from lanes.audit.input_run import InputRun
from lanes.audit.machines import describe_foreign_run
from lanes.audit.runs import audit_runs
from lanes.audit.suites import audit_suites
from lanes.errors import LanesError, UsageError
from lanes.merge.combine import CombinedJob, combine_jobs, judge_sharded_thresholds
from lanes.merge.copy_outputs import copy_job_outputs
from lanes.merge.discover import find_inputs
from lanes.pipeline.layout import Layout, Machine
from lanes.results import JobResult
from lanes.system.filesystem import remove_tree
from lanes.text import list_briefly

_COMBINED = "_combined"  # No machine has this id.


def read_source_runs(machine: Machine, layout: Layout, folder: Path | None, commit: str, config: str) -> list[InputRun]:
    """Return the runs of the machine's sources, each from the subfolder that has its machine's id as its name.

    Raise `LanesError` unless all are there and pass the audit. No job may start on results that a merge would refuse.
    """
    if not machine.sources:
        return []
    if folder is None:
        raise UsageError(
            f"{machine.name} waits for {list_briefly(machine.sources)}. Run each of those with --out DIR/ID, "
            "where ID is its id, and then give this machine --received DIR."
        )
    present = [source for source in machine.sources if (folder / source / "result.json").exists()]
    if missing := [layout.machines[source].name for source in machine.sources if source not in present]:
        raise LanesError(f"{machine.name} cannot start, because there is no result from {list_briefly(missing, 10)}.")
    inputs = find_inputs([folder / source for source in present], out=folder / _COMBINED)
    problems = [*inputs.problems, *audit_runs(inputs.runs, required=())]
    for run in inputs.runs:
        if problem := describe_foreign_run(run, layout, commit, config):
            problems.append(problem)
        elif run.scope.machine != run.folder.name:
            problems.append(f"{run.folder} holds the run of another machine, {run.scope.machine}.")
    _refuse(problems)
    return inputs.runs


def combine_received(runs: list[InputRun], job_ids: Collection[str], folder: Path) -> list[CombinedJob]:
    """Return the results of these jobs, each with the absolute path of a folder that has all its shards' files."""
    jobs = [job for job in combine_jobs(runs, deferred=()) if job.shards[0].job.id in job_ids]
    judge_sharded_thresholds(jobs)
    combined = (folder / _COMBINED).absolute()
    remove_tree(combined)
    problems = []
    divided_by_system: defaultdict[str, list[tuple[JobResult, Path]]] = defaultdict(list)
    for job in jobs:
        problems += copy_job_outputs(job, combined)
        job.result.dir = str(combined / job.result.dir)
        if len(job.shards) > 1 and job.result.outcome != "skipped":
            divided_by_system[job.shards[0].run.scope.os] += [(shard.job, shard.folder) for shard in job.shards]
    for job_folders in divided_by_system.values():
        problems += audit_suites(job_folders, every_lane=False)[1]
    _refuse(problems)
    return jobs


def _refuse(problems: list[str]) -> None:
    if problems:
        raise LanesError("\n".join(["The results of the earlier machines cannot be used:", *problems]))
