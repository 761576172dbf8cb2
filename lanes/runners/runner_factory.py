"""Builds a job's launcher and runner. Each kind is imported only when a job needs it, to keep start-up fast."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanes.engine.job_context import JobContext
from lanes.engine.protocols import Launcher, Runner
from lanes.plan.sharing.job_commands import JobCommands
from lanes.runners.command_launcher import CommandLauncher
from lanes.runners.plain_runner import PlainRunner

if TYPE_CHECKING:
    from lanes.runners.pytest.record_keeper import RecordKeeper
    from lanes.runners.suite_runner import SuiteRunner
    from lanes.runners.suites.suite_selection import SuiteSelection


def create_launcher(ctx: JobContext) -> Launcher | None:
    """Return the launcher for the job's `run`, `nox` or `tox`, or None if the job has none of them."""
    definition = ctx.job.definition
    if definition.nox is not None:
        from lanes.runners.nox_environments import NoxEnvironments
        from lanes.runners.nox_launcher import NoxLauncher

        plan = ctx.run.plan
        environments = NoxEnvironments(fresh=plan.request.fresh, on_ci=plan.on_ci)
        return NoxLauncher(definition.nox, environments, ctx.run.spares)
    if definition.tox is not None:
        from lanes.runners.tox_launcher import ToxLauncher

        return ToxLauncher(definition.tox, fresh=ctx.run.plan.request.fresh)
    if definition.run is None:
        return None
    launcher = CommandLauncher(definition.run)
    if JobCommands(ctx.job, ctx.run.plan.root).starts_tox_or_hatch:
        from lanes.runners.tool_hooks import LauncherWithHooks

        return LauncherWithHooks(launcher)
    return launcher


def create_runner(ctx: JobContext, launcher: Launcher, records: RecordKeeper | None) -> Runner:
    """Return the runner for a job that has a command and no assertions."""
    if ctx.job.definition.suite is None:
        return PlainRunner(launcher)
    selection = _create_selection(ctx)
    if selection.suite.has_inventory:
        return _create_inventory_runner(ctx, launcher, selection, records)
    from lanes.runners.self_selecting_runner import SelfSelectingRunner

    return SelfSelectingRunner(launcher, selection.split_rules())


def share_key(ctx: JobContext) -> str:
    """Return a text for the job's cache key that changes with the rules that select its tests from the suite."""
    return _create_selection(ctx).cache_key()


def _create_selection(ctx: JobContext) -> SuiteSelection:
    from lanes.runners.suites.suite_selection import SuiteSelection

    plan = ctx.run.plan
    name = ctx.job.definition.suite
    assert name is not None
    return SuiteSelection(
        suite_name=name,
        suite=plan.settings.suites[name],
        job=ctx.job,
        paths=ctx.paths,
        note=ctx.output.note,
        on_ci=plan.on_ci,
        filters=plan.request.filters,
        shard=plan.request.shard,
        failed_in=plan.request.failed_in,
        list_only=plan.request.list_tests,
        changed=plan.request.changed,
    )


def _create_inventory_runner(
    ctx: JobContext, launcher: Launcher, selection: SuiteSelection, records: RecordKeeper | None
) -> Runner:
    from lanes.plan.sharing.footprints import Footprints
    from lanes.plugins import find_plugin
    from lanes.runners.suites.suite_results import SuiteResults
    from lanes.runners.suites.worker_environment import WorkerEnvironment

    suite = selection.suite
    footprints = Footprints.of(ctx.run.plan)
    results = SuiteResults(selection, ctx.output)
    environment = WorkerEnvironment(
        shard=selection.shard,
        has_split=bool(suite.split),
        coverage=footprints.by_job[ctx.job.id].coverage,
        is_combined_later=ctx.job.has_workers and _is_coverage_combined_later(ctx),
        planned_at=footprints.read_at,
    )
    tool: SuiteRunner
    if suite.runner is None:
        from lanes.runners.generic.listed_suite import ListedSuite

        tool = ListedSuite(suite)
    else:
        plugin = find_plugin("runner", suite.runner)
        if suite.runner == "pytest":
            # Only this built-in runner makes its own report. The results of any other are audited by `GenericRunner`.
            runner: Runner = plugin.load()(launcher, results, environment, ctx.job, ctx.output, records)
            return runner
        from lanes.runners.generic.checked_plugin import CheckedPlugin

        tool = CheckedPlugin(plugin)
    from lanes.runners.generic.generic_runner import GenericRunner

    return GenericRunner(tool, launcher, results, environment)


def _is_coverage_combined_later(ctx: JobContext) -> bool:
    """Return whether `coverage combine` is among the commands of another job, or of this job's `check`."""
    from lanes.plan.sharing.footprints import Footprints

    for job_id, footprint in Footprints.of(ctx.run.plan).by_job.items():
        is_later = job_id != ctx.job.id or "combine" in str(ctx.job.definition.check)
        if is_later and footprint.coverage and footprint.coverage.combines:
            return True
    return False
