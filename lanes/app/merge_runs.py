"""`lanes merge`, from its paths to its reports."""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from lanes import run_dir
from lanes.app import choose_reporters
from lanes.audit.runs import Wanted, differing_files, skipped_everywhere
from lanes.config.locate import find_root
from lanes.engine.event_bus import EventBus
from lanes.errors import UsageError
from lanes.events import JobFinished, Reporter, RunFinished, RunStarted
from lanes.merge import discover, plain_junit
from lanes.merge.merged_run import MergedRun
from lanes.plan.build import is_ci
from lanes.plan.request import Request
from lanes.preflight.ignore_rules import add_ignore_rules
from lanes.report.write_reports import write_reports
from lanes.results import RunResult
from lanes.secrets.masker import Masker
from lanes.text import list_briefly


def merge(
    paths: Sequence[Path],
    out: Path,
    request: Request,
    *,
    lanes: Sequence[Wanted],
    finish: bool,
    save_timings: bool,
    min_tests: int | None = None,
) -> RunResult:
    found = discover.find(paths, out)
    if min_tests is not None and not found.files:
        raise UsageError("--min-tests is for plain JUnit files, and none was given. Give the job 'min_tests'.")
    whole = MergedRun(found, lanes, 1 if min_tests is None else min_tests)
    masker = Masker.for_environment(os.environ, ())
    if save_timings:
        _save_timings(whole)
    if whole.waiting and finish and not whole.problems:
        return _finish(whole, replace(request, out=out), masker)
    if whole.waiting:
        remedy = "because the audit failed" if finish else "because they wait for `lanes merge --finish`"
        whole.problems.append(f"These jobs have not run, {remedy}: {list_briefly(whole.waiting)}.")
    add_ignore_rules(Path.cwd(), out, is_ci(request.ci, os.environ), uses_state=False)
    return _report(whole, out.resolve(), choose_reporters.reporters(request, os.environ, sys.stdout, ()), masker)


def _save_timings(whole: MergedRun) -> None:
    root = find_root(Path.cwd())
    if whole.problems or not whole.parts:
        whole.notes.append("No timings were saved: they come only from run folders that pass the audit.")
    else:
        whole.notes.append(f"The timings are in {whole.save_timings(root)}. Commit that file.")


def _report(whole: MergedRun, folder: Path, reporters: Sequence[Reporter], masker: Masker) -> RunResult:
    lock = run_dir.claim(folder)
    try:
        result = RunResult(id=run_dir.new_run_id(), started=round(time.time(), 3))
        with run_dir.staging(folder) as staged:
            whole.fill(result, staged, masker.mask_text if masker else None)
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
        run_dir.record_contents(folder, [plain_junit.FOLDER, *(job.result.dir for job in whole.jobs)])
        os.close(lock)
    return result


def _finish(whole: MergedRun, request: Request, masker: Masker) -> RunResult:
    from lanes.app.checkout_changes import uncommitted_changes
    from lanes.app.planning import plan_for
    from lanes.app.run_lanes import Run
    from lanes.merge.deferred_jobs import as_ended, finishing
    from lanes.preflight.checks import preflight
    from lanes.system.working_tree import read_working_tree

    scope = whole.scope()
    # No other lane is planned: its `{from: COMMAND}` may need a machine of its own.
    lanes = [lane for part in whole.parts if part.scope.deferred for lane in part.lanes or scope.lanes]
    plan = plan_for(replace(request, targets=tuple(dict.fromkeys(lanes))))
    tree = read_working_tree(plan.root)
    if tree.commit != scope.commit:
        raise UsageError(f"--finish runs jobs here, and {plan.root} is at another commit. Check out {scope.commit}.")
    if plan.scope.config != scope.config:
        raise UsageError(f"--finish runs jobs here, and {plan.root} has another config than the shards had.")
    if names := differing_files([uncommitted_changes(tree, masker.clean), scope.uncommitted]):
        raise UsageError(
            f"--finish runs jobs here, and {plan.root} has other uncommitted changes than the shards started with: "
            f"{list_briefly(names)}. Make these files the same."
        )
    plan = preflight(finishing(plan, whole.jobs, whole.waiting))
    whole.problems += skipped_everywhere(filter(None, (plan.jobs[id].settled for id in whole.waiting)))
    run = Run(plan)
    waiting = [job for job in run.result.jobs if job.id in whole.waiting]
    with run_dir.staging(run.folder) as staged:
        whole.fill(run.result, staged, masker.mask_text if masker else None)
    plan.jobs.update({job.id: as_ended(job) for job in run.result.jobs if job.id not in plan.jobs})  # plain files
    run.result.jobs += waiting
    return run.execute()
