"""Builds the `NormalTeardown` with which a slot tears down its own job, from the job's `JobContext`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from lanes.combined_coverage.job_part import part_of
from lanes.engine.executor_protocol import JobFiles
from lanes.engine.job_context import JobContext
from lanes.engine.job_errors import describe_exception, record_problem
from lanes.engine.job_lifecycle import OpenJob
from lanes.engine.supervisor import Supervisor
from lanes.plan.sharing.coverage_files import configured_data_file
from lanes.plan.sharing.footprints import Footprints
from lanes.results import PASSING
from lanes.teardown.normal_end import NormalTeardown
from lanes.teardown.steps import ArtifactMatches

if TYPE_CHECKING:
    from lanes.combined_coverage.job_coverage import JobCoverage


def create_teardown(ctx: JobContext, open_job: OpenJob) -> NormalTeardown:
    """Return the job's teardown. It closes the workspace and executor that are later stored in `open_job`."""
    return NormalTeardown(
        open_job,
        ctx.paths,
        ctx.output,
        ctx.resources,
        ctx.cancellation,
        run_id=ctx.run.id,
        publish_target=None if ctx.job.trial_count else ctx.run.plan.settings.publish,  # One zip has all trials.
        check_artifacts=partial(_check_artifacts, ctx),
        create_coverage=partial(_create_coverage, ctx),
        record_problem=partial(record_problem, ctx.output),
        describe_exception=partial(describe_exception, ctx.output),
    )


def _check_artifacts(ctx: JobContext, files: JobFiles, matches: ArtifactMatches) -> None:
    """Record which files the job wrote. If it passed and a job waits for it, check that its artifacts are complete."""
    from lanes.teardown.partial_builds import PartialBuildCheck

    plan = ctx.run.plan
    check = PartialBuildCheck(ctx.job, ctx.paths, plan.defined_jobs, plan.declared_outputs)
    check.record_outputs(matches)
    if ctx.job.is_awaited and ctx.output.result.outcome in PASSING:
        check.refuse_partial_build(files, matches)


def _create_coverage(ctx: JobContext, supervisor: Supervisor) -> JobCoverage | None:
    """Return the job's coverage, or None if Lanes has nothing to collect or to judge.

    Without the `coverage` key, that is so unless the job runs a part of its tests and may use coverage.py.
    """
    plan = ctx.run.plan
    part = part_of(plan, ctx.job)
    is_collected = plan.scope.coverage_threshold is not None
    if plan.request.list_tests or (part.is_whole and not is_collected):
        return None
    use = Footprints.of(plan).coverage_use(ctx.job)
    shows_use = use is not None and bool(use.globs)
    if not (is_collected or shows_use or configured_data_file(plan.root / ctx.job.definition.cwd)):
        return None
    from lanes.combined_coverage.job_coverage import JobCoverage

    return JobCoverage(supervisor, part, plan.scope.coverage_threshold, use)
