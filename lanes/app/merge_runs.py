"""Implements `lanes merge`: it combines run folders and JUnit files, audits them, and writes one set of reports."""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from lanes import run_dir
from lanes.app.choose_reporters import choose_reporters
from lanes.audit.runs import RequiredLane, differing_files, skipped_everywhere
from lanes.config.locate import find_root
from lanes.engine.event_bus import EventBus
from lanes.errors import UsageError
from lanes.events import JobFinished, Reporter, RunFinished, RunStarted
from lanes.merge import discover, plain_junit
from lanes.merge.combine import judge_sharded_thresholds
from lanes.merge.merged_run import MergedRun
from lanes.plan.build import is_ci
from lanes.plan.request import Plan, Request
from lanes.preflight.ignore_rules import add_ignore_rules
from lanes.report.baseline import compare_runs
from lanes.report.write_reports import write_reports
from lanes.results import RunResult, Scope
from lanes.secrets.masker import Masker
from lanes.text import list_briefly


def merge(
    paths: Sequence[Path],
    out: Path,
    request: Request,
    *,
    lanes: Sequence[RequiredLane],
    finish: bool,
    save_timings: bool,
    min_tests: int | None = None,
    trigger: str | None = None,
    base: str = "",
) -> RunResult:
    """Merge the run folders and JUnit files in `paths` into the run folder `out`, and return the result.

    `lanes` are the lanes that must be present. With `finish`, the jobs that the shards deferred run here, unless the
    audit has failed. `min_tests` applies only to plain JUnit files. `trigger` and `base` say which lanes of a
    generated pipeline had to run.
    """
    inputs = discover.find_inputs(paths, out)
    if min_tests is not None and not inputs.files:
        raise UsageError("--min-tests is for plain JUnit files, and none was given. Give the job 'min_tests'.")
    min_tests = 1 if min_tests is None else min_tests
    pipeline_plan = None
    if trigger or any(run.scope.machine for run in inputs.runs):
        from lanes.app.pipeline_merge import PipelineMerge

        pipeline = PipelineMerge(trigger, base, lanes)
        if not (pipeline.expected.machines or inputs.runs or inputs.files):
            inputs = discover.Inputs()  # No machine had to run, so an empty folder is no problem.
        pipeline_plan, own_ids = pipeline.plan_own_jobs(replace(request, out=out), inputs.runs)
        merged = MergedRun(inputs, lanes, min_tests, pipeline.expected, own_ids)
    elif base:
        raise UsageError("--base is for the runs of a generated pipeline, and none was given.")
    else:
        merged = MergedRun(inputs, lanes, min_tests)
    judge_sharded_thresholds(merged.jobs)
    masker = Masker.for_environment(os.environ, ())
    if save_timings:
        _save_timings(merged)
    if merged.deferred and finish and not merged.problems:
        return _run_deferred_jobs(merged, replace(request, out=out), pipeline_plan, masker)
    if merged.deferred:
        reason = "because the audit failed" if finish else "because they wait for `lanes merge --finish`"
        merged.problems.append(f"These jobs have not run, {reason}: {list_briefly(list(merged.deferred))}.")
    add_ignore_rules(Path.cwd(), out, is_ci(request.ci, os.environ), uses_state=False)
    # `request.reporters` already includes the config's `reporters`.
    reporters = choose_reporters(request, (), os.environ, sys.stdout, masker)
    return _report(merged, out.resolve(), reporters, masker, request.baseline)


def _combine_coverage(result: RunResult, folder: Path, masker: Masker) -> None:
    """Combine the coverage data of the merged jobs if their config has `coverage`, and apply its threshold."""
    if result.scope.coverage_threshold is None:
        return
    from lanes.combined_coverage.run_total import add_total

    try:
        root = find_root(Path.cwd())
    except UsageError:
        root = Path.cwd()  # The result then says that the sources are missing, unless they are here all the same.
    add_total(result, folder, root, "the merge is incomplete" if result.problems else "", masker)


def _save_timings(merged: MergedRun) -> None:
    """Write the measured durations to `lanes-timings.json` if the audit has passed. A note says whether it did."""
    root = find_root(Path.cwd())
    if merged.problems or not merged.runs:
        merged.notes.append("No timings were saved: they come only from run folders that pass the audit.")
    else:
        merged.notes.append(f"The timings are in {merged.save_timings(root)}. Commit that file.")


def _report(
    merged: MergedRun, folder: Path, reporters: Sequence[Reporter], masker: Masker, baseline: RunResult | None
) -> RunResult:
    """Fill the run folder, write its reports, and send the reporters the events of a finished run."""
    lock = run_dir.lock_and_clear(folder)
    try:
        result = RunResult(id=run_dir.new_run_id(), started=round(time.time(), 3))
        with run_dir.staging(folder) as staged:
            merged.fill(result, staged, masker.mask_text if masker else None)
        _combine_coverage(result, folder, masker)
        if baseline:
            result.baseline = compare_runs(baseline, result)
        write_reports(result, folder)
        output_problems: list[str] = []
        event_bus = EventBus(reporters, output_problems)
        event_bus.handle(RunStarted(result, folder, Path.cwd(), slots=0, runnable=0))
        for job in result.jobs:
            event_bus.handle(JobFinished(job))
        event_bus.handle(RunFinished(result, folder))
        if output_problems:
            result.problems += output_problems
            write_reports(result, folder)
        (folder / run_dir.JOURNAL).unlink()
    finally:
        job_dirs = [job.result.dir for job in merged.jobs]
        run_dir.record_contents(folder, [plain_junit.FOLDER, *job_dirs])
        os.close(lock)
    return result


def _run_deferred_jobs(merged: MergedRun, request: Request, pipeline_plan: Plan | None, masker: Masker) -> RunResult:
    """Run the jobs that were left for `--finish`, in a run that starts with the merged jobs' results.

    `pipeline_plan` has those jobs if the inputs are the machines of a generated pipeline.
    """
    from lanes.app.planning import plan_for
    from lanes.app.run_lanes import Run
    from lanes.merge.deferred_jobs import plan_deferred_jobs
    from lanes.merge.ended_jobs import as_ended, plan_after
    from lanes.merge.restore_artifacts import restore_artifacts
    from lanes.preflight.checks import preflight

    plan = pipeline_plan or plan_for(replace(request, targets=_lanes_to_finish(merged)))
    _require_same_source(plan, merged.scope(), masker)
    if pipeline_plan:
        plan = plan_after(plan, merged.jobs, [plan.jobs[job_id] for job_id in merged.deferred])
    else:
        plan = plan_deferred_jobs(plan, merged.jobs, merged.deferred)
    plan = preflight(plan)
    settled = [plan.jobs[job_id].settled for job_id in merged.deferred]
    merged.problems += skipped_everywhere(filter(None, settled))

    run = Run(plan)
    deferred = [job for job in run.result.jobs if job.id in merged.deferred]
    with run_dir.staging(run.folder) as staged:
        merged.fill(run.result, staged, masker.mask_text if masker else None)
    for job in run.result.jobs:
        # The run reports only planned jobs. No plan has the job of the plain JUnit files, or those of unchanged lanes.
        if job.id not in plan.jobs:
            plan.jobs[job.id] = as_ended(job)
    run.result.jobs += deferred
    if pipeline_plan:
        restore_artifacts(pipeline_plan, merged.deferred, merged.jobs, run.result, run.folder)
    return run.execute()


def _lanes_to_finish(merged: MergedRun) -> tuple[str, ...]:
    """Return the lanes of the input runs that have deferred a job.

    No other lane may be planned, because its matrix may have a `{from: COMMAND}` that works only on its own machine.
    """
    lanes: list[str] = []
    for input_run in merged.runs:
        if input_run.scope.deferred:
            lanes += input_run.lanes or merged.scope().lanes
    return tuple(dict.fromkeys(lanes))


def _require_same_source(plan: Plan, scope: Scope, masker: Masker) -> None:
    """Raise `UsageError` unless this checkout has the commit, config and uncommitted changes that the shards had."""
    from lanes.app.checkout_changes import uncommitted_changes
    from lanes.system.working_tree import read_working_tree

    tree = read_working_tree(plan.root)
    if tree.commit != scope.commit:
        raise UsageError(f"--finish runs jobs here, and {plan.root} is at another commit. Check out {scope.commit}.")
    if plan.scope.config != scope.config:
        raise UsageError(f"--finish runs jobs here, and {plan.root} has another config than the shards had.")
    if names := differing_files(uncommitted_changes(tree, masker.clean), scope.uncommitted):
        raise UsageError(
            f"--finish runs jobs here, and {plan.root} has other uncommitted changes than the shards started with: "
            f"{list_briefly(names)}. Make these files the same."
        )
