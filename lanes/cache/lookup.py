"""Runs a job, unless it has passed before with the same key."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from lanes.cache.checkout_state import ENVIRONMENTS
from lanes.cache.dependencies import Dependencies
from lanes.cache.input_files import walk_globs
from lanes.cache.key import changes
from lanes.cache.output_files import WriteRecorder, folders_of_lanes
from lanes.cache.source_tree import Uncacheable
from lanes.cache.store import EXTRAS, KEY_FILE, Pass, Store, store_in
from lanes.cache.stored_coverage import CoverageFiles
from lanes.engine.cancellation import Stopped
from lanes.engine.job_context import JobContext
from lanes.errors import JobError
from lanes.results import LOG, PASSING, JobResult
from lanes.text import list_briefly

MISS = "cache miss: "

# The package index is not in the key, so a job that installs from it must not stay green for long unrun.
INSTALLED_PASS_SECONDS = 24 * 60 * 60

# Reading a large environment for the first time must not make a job with a short `timeout` inconclusive.
_MIN_SECONDS_FOR_KEY = 120


def cached(ctx: JobContext, run: Callable[[], JobResult]) -> JobResult:
    """Return the result of a cached job, or of one that a cached job waits for."""
    job, request = ctx.job.definition, ctx.run.plan.request
    if not job.is_cached:
        return _run_recorded(ctx, run)[0]
    if request.no_cache or request.hold:
        with ctx.cancellation.interruptible(job.timeout):  # A glob that matches nothing is an error in every run.
            walk_globs(ctx.paths.project, job.inputs, job.inputs, folders_of_lanes(ctx.run))
        return _run_recorded(ctx, run)[0]

    # Until its inputs are known to have stayed as they were, the key does not say what its work was made from.
    _tell_later_jobs(ctx, None)
    store = store_in(ctx.paths.state)
    try:
        with ctx.cancellation.interruptible(max(job.timeout, _MIN_SECONDS_FOR_KEY)):
            before = Dependencies(ctx)
    except (Uncacheable, OSError) as error:
        ctx.output.note(f"not cached: {error}")
        return _run_recorded(ctx, run)[0]
    if not (request.force or request.keep) and (result := _look_up(ctx, store, before)):
        _tell_later_jobs(ctx, before.key.digest)
        return result
    # Should it fail now, the earlier pass must not make the next run green.
    store.forget(ctx.job.folder, before.key)
    return _run_and_keep(ctx, run, store, before)


def _tell_later_jobs(ctx: JobContext, key: str | None) -> None:
    """Leave the job's key for the jobs that wait for it. Without a key, each of them misses."""
    (ctx.paths.folder / KEY_FILE).write_text(f"{key or f'unknown in run {ctx.run.id}'}\n")


def _look_up(ctx: JobContext, store: Store, now: Dependencies) -> JobResult | None:
    aside = ctx.paths.scratch / "cached"
    try:
        found = store.restore(ctx.job.folder, now.key, ctx.paths.folder, aside, partial(_check_still_holds, ctx, now))
    except Uncacheable as error:
        ctx.output.note(f"{MISS}{error}")
        return None
    if found is None:
        latest = store.latest_key(ctx.job.folder)
        differences = changes(latest.parts, now.key.parts) if latest else []
        ctx.output.note(f"{MISS}{list_briefly(differences) or 'no earlier pass'}")
        return None
    if _may_be_read_later(ctx):
        CoverageFiles(ctx).restore([aside / EXTRAS / name for name in found.extras])
    if (aside / LOG).exists():
        with (aside / LOG).open("rb") as output:
            while block := output.read(1 << 20):
                ctx.output.log.write(block)
    current = ctx.output.result
    return replace(
        found.result,
        outcome="cached",
        reason=f"passed in run {found.run}",
        attempts=0,
        started=current.started,
        dir=current.dir,
        rerun=current.rerun,
        problems=current.problems,
    )


def _check_still_holds(ctx: JobContext, now: Dependencies, found: Pass) -> None:
    """Raise `Uncacheable` unless a hit would leave the checkout as a real run did."""
    if found.expires is not None and time.time() > found.expires:
        raise Uncacheable("it installs packages as it runs, and its pass is more than a day old")
    try:
        state = now.checkout.read([artifact.path for artifact in found.result.artifacts])
        # An environment that is not there would be built anew, so only one that has changed matters.
        built = state[ENVIRONMENTS]
        state[ENVIRONMENTS] = {name: built.get(name, old) for name, old in found.checkout[ENVIRONMENTS].items()}
        differences = changes(found.checkout, state)
        if not differences and _may_be_read_later(ctx):
            differences = changes(found.outputs, now.checkout.outputs())
    except OSError as error:
        raise Uncacheable(f"the checkout cannot be compared with what the job left: {error}") from error
    if differences:
        raise Uncacheable(list_briefly(differences))


def _may_be_read_later(ctx: JobContext) -> bool:
    """Return whether a job of the run waits for this one, as a `serial` job does for all that are not."""
    others = (job for job in ctx.run.plan.jobs.values() if job is not ctx.job)
    return any(job.definition.serial or ctx.job.id in (*job.needs, *job.after) for job in others)


def _run_recorded(ctx: JobContext, run: Callable[[], JobResult]) -> tuple[JobResult, bool]:
    """Run the job, and record what it writes in the checkout. Return its result, and whether the record is complete."""
    if ctx.job.definition.workspace_kind != "checkout":
        return run(), True
    try:
        with ctx.cancellation.interruptible(None):
            recorder = WriteRecorder(ctx)
    except (Uncacheable, OSError) as error:
        _give_up_recording(ctx, error)
        return run(), False
    result = run()
    try:
        with suppress(Stopped), ctx.cancellation.interruptible(None):  # Nothing is stored after a stop.
            recorder.record()
    except OSError as error:
        _give_up_recording(ctx, error)
        return result, False
    return result, True


def _give_up_recording(ctx: JobContext, error: Exception) -> None:
    ctx.output.note(f"not cached: what it writes cannot be recorded: {error}")
    _tell_later_jobs(ctx, None)


def _run_and_keep(ctx: JobContext, run: Callable[[], JobResult], store: Store, before: Dependencies) -> JobResult:
    from lanes.cache.input_watch import watching

    with watching(ctx, before) as check_unchanged:
        coverage = CoverageFiles(ctx)
        result, is_recorded = _run_recorded(ctx, run)
        if result.outcome not in PASSING or result.problems or not is_recorded:
            return result
        try:
            with ctx.cancellation.interruptible(None):
                after = Dependencies(ctx)
                check_unchanged(after)
                _tell_later_jobs(ctx, after.key.digest)
                if result.outcome == "passed" and not result.tests.flaky:
                    store.keep(
                        ctx.job.folder, after.key, _pass_of(ctx, result, after), ctx.paths.folder, coverage.made()
                    )
        except (Uncacheable, JobError, OSError, UnicodeError) as error:
            ctx.output.note(f"not cached: {error}")
        except Stopped:
            ctx.output.note("not cached: the run was stopped")
    return result


def _pass_of(ctx: JobContext, result: JobResult, after: Dependencies) -> Pass:
    """Return what to store, or raise `Uncacheable` for a pass that depends on more than its key."""
    if masked := [artifact.path for artifact in result.artifacts if artifact.masked]:
        raise Uncacheable(f"a secret was masked in {list_briefly(masked)}")
    if after.selects_by_earlier_results(result):
        raise Uncacheable("an earlier run's results have selected its tests")
    return Pass(
        key=after.key.digest,
        run=ctx.run.id,
        result=replace(result, notes=[note for note in result.notes if not note.startswith(MISS)]),
        checkout=after.checkout.read([artifact.path for artifact in result.artifacts]),
        outputs=after.checkout.outputs(),
        expires=time.time() + INSTALLED_PASS_SECONDS if after.installs_packages() else None,
    )
