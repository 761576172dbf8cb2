"""What decides a job's share of its suite."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.config.model.suite import REST, Suite
from lanes.globs import matches
from lanes.injected.partition import SelectionRules
from lanes.plan.timings import COMMITTED, DAMAGED, Timings, read_timings, write_timings
from lanes.runners.suites.suite_record import CallRecord, read_record

if TYPE_CHECKING:
    from lanes.engine.job_context import JobContext


def suite_of(ctx: JobContext) -> tuple[str, Suite]:
    name = ctx.job.definition.suite
    assert name is not None
    return name, ctx.run.plan.settings.suites[name]


def split_rules(suite: Suite, lane: str) -> SelectionRules:
    """Without a split, each lane that has the suite runs all of it."""
    patterns = {name: patterns for name, patterns in suite.split.items() if patterns != REST}
    rest = next((name for name in suite.split if name not in patterns), None) if suite.split else lane
    return SelectionRules(lane, patterns, rest, suite.local_only)


def rules_for(ctx: JobContext) -> SelectionRules:
    plan, workers = ctx.run.plan, ctx.job.definition.workers
    name, suite = suite_of(ctx)
    committed = _committed_seconds(ctx) if plan.request.shard or workers > 1 else {}
    return split_rules(suite, ctx.job.lane)._replace(
        on_ci=plan.on_ci,
        filters=plan.request.filters,
        shard=plan.request.shard or (1, 1),
        shard_seconds=committed if plan.request.shard else {},
        workers=workers,
        worker_seconds=committed | _history(ctx).tests.get(name, {}) if workers > 1 else {},
        failed_before=_failed_before(ctx),
        group_by=ctx.job.definition.group_by,
    )


def share_key(ctx: JobContext) -> str:
    """For the result cache. How the share is dealt to workers is no part of it."""
    _, suite = suite_of(ctx)
    rules = rules_for(ctx)._replace(worker_seconds={})
    return json.dumps([rules, suite.runner, suite.list, list(matches(ctx.paths.project, suite.files))])


def remember_times(ctx: JobContext, seconds: Mapping[str, float]) -> None:
    """This machine's history balances its workers. Shards never see it."""
    history = _history(ctx)
    history.tests.setdefault(suite_of(ctx)[0], {}).update(seconds)
    _history_file(ctx).parent.mkdir(parents=True, exist_ok=True)
    write_timings(_history_file(ctx), history)


def _history_file(ctx: JobContext) -> Path:
    return ctx.paths.state / "test-times" / f"{ctx.job.folder}.json"


def _history(ctx: JobContext) -> Timings:
    return read_timings(_history_file(ctx)) or Timings()


def _committed_seconds(ctx: JobContext) -> dict[str, float]:
    timings = read_timings(ctx.paths.project / COMMITTED)
    if timings is not None:
        return timings.tests.get(suite_of(ctx)[0], {})
    ctx.output.note(DAMAGED)
    return {}


def tests_that_failed_before(ctx: JobContext) -> dict[int, list[str]]:
    """Return the tests that failed in the run that `--failed` repeats, by the number of the call."""
    return {number: call.failed for number, call in enumerate(_earlier_calls(ctx), 1)}


def _failed_before(ctx: JobContext) -> dict[str, list[str]]:
    """A job that failed for any other reason than its tests runs all of them again."""
    calls = _earlier_calls(ctx)
    if not any(call.unproven for call in calls):
        return {}
    return {str(number): call.unproven for number, call in enumerate(calls, 1) if call.unproven is not None}


def _earlier_calls(ctx: JobContext) -> list[CallRecord]:
    earlier = ctx.run.plan.request.failed_in
    record = earlier and read_record(earlier / "jobs" / ctx.job.folder)
    return record.calls if record else []
