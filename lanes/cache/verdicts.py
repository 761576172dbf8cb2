"""Runs a job, unless it has passed before with the same key."""

from collections.abc import Callable

from msgspec.structs import replace

from lanes.cache.inputs import Snapshot
from lanes.cache.key import KEY_FILE, Key, key_for, read_inputs
from lanes.cache.store import Store, Unusable, store_in
from lanes.engine.context import JobContext
from lanes.engine.stops import Stopped
from lanes.errors import JobError
from lanes.results import PASSING, JobResult
from lanes.words import some

MISS = "cache miss: "


def cached(ctx: JobContext, run: Callable[[], JobResult]) -> JobResult:
    request = ctx.run.plan.request
    with ctx.interruptible(ctx.job.definition.timeout):
        inputs = read_inputs(ctx)  # also without the cache: a glob that matches nothing is an error in every run
        key = None if request.no_cache or request.hold else key_for(ctx, inputs)
    if key is None:
        return run()
    store = store_in(ctx.run.state)
    if not (request.force or request.keep) and (result := _look_up(ctx, store, key)):
        _tell_later_jobs(ctx, key.digest)
        return result
    # Until its inputs are known to have stayed as they were, the key does not say what its work was made from.
    _tell_later_jobs(ctx, f"unknown in run {ctx.run.id}")
    # Should it fail now, the earlier pass must not make the next run green.
    store.forget(ctx.job.folder, key)
    return _run_and_keep(ctx, run, store, key, inputs)


def _tell_later_jobs(ctx: JobContext, made_from: str) -> None:
    (ctx.folder / KEY_FILE).write_text(f"{made_from}\n")


def _look_up(ctx: JobContext, store: Store, key: Key) -> JobResult | None:
    log = ctx.scratch / "cached.log"
    try:
        found = store.restore(ctx.job.folder, key, ctx.folder, log)
    except Unusable as error:
        ctx.note(f"{MISS}{error}")
        return None
    if found is None:
        latest = store.latest_key(ctx.job.folder)
        ctx.note(f"{MISS}{(latest and key.changes_since(latest)) or 'no earlier pass'}")
        return None
    if log.exists():
        with log.open("rb") as output:
            while block := output.read(1 << 20):
                ctx.log.write(block)
    earlier = found.result
    return replace(
        ctx.result,
        outcome="cached",
        reason=f"passed in run {found.run}",
        explained_by_tests=earlier.explained_by_tests,
        tests=earlier.tests,
        audit=earlier.audit,
        artifacts=earlier.artifacts,
        received=earlier.received,
        notes=earlier.notes,
    )


def _run_and_keep(ctx: JobContext, run: Callable[[], JobResult], store: Store, key: Key, inputs: Snapshot) -> JobResult:
    from lanes.cache.watch import watching

    with watching(ctx.run.plan.root, inputs) as touched:
        result = run()
        if result.outcome not in PASSING or result.problems:
            return result
        try:
            with ctx.interruptible(None):
                inputs = read_inputs(ctx)
                if names := touched(inputs):
                    raise Unusable(f"{some(names)} changed while the job ran")
                if changes := key_for(ctx, inputs).changes_since(key):
                    raise Unusable(f"while the job ran, {changes}")
                _tell_later_jobs(ctx, key.digest)
                if result.outcome == "passed" and not result.tests.flaky:
                    notes = [note for note in result.notes if not note.startswith(MISS)]
                    store.keep(ctx.job.folder, key, ctx.run.id, replace(result, notes=notes), ctx.folder)
        except (Unusable, JobError, OSError, UnicodeError) as error:
            ctx.note(f"not cached: {error}")
        except Stopped:
            ctx.note("not cached: the run was stopped")
    return result
