"""Takes one job through its stages: the cache look-up, preparation, the attempts and teardown."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy

from msgspec import Struct
from msgspec.structs import replace

from lanes import text
from lanes.config.model.job import Job
from lanes.engine.attempts import Attempts
from lanes.engine.cancellation import Stopped, TimedOut
from lanes.engine.executor_protocol import Executor
from lanes.engine.exit_status import STOPPED
from lanes.engine.job_context import JobContext
from lanes.engine.job_errors import describe_exception, override_outcome, record_problem
from lanes.engine.journal import JOB_FACTS_FORMAT, JobFacts, Journal, TestsSaved
from lanes.engine.plugin_supervision import PluginSupervision
from lanes.engine.protocols import JobTeardown, Runner
from lanes.engine.scratch_dir import ScratchDir
from lanes.engine.supervisor import Supervisor
from lanes.engine.supervisor_factory import create_attempts, create_supervisor, receive_artifacts
from lanes.engine.workspace_protocol import Workspace
from lanes.outcome import AttemptReport, FindingKind
from lanes.plugins import supervise_plugins
from lanes.results import LOG, JobResult
from lanes.secrets.fingerprint import fingerprint
from lanes.secrets.mask_fields import mask_fields

_FIRST_RUN = "observed-run"  # This folder keeps the evidence of a run that was repeated without the observer.


class OpenJob(Struct):
    """The parts of a running job that exist so far, such as its executor and workspace. Teardown closes them."""

    scratch: ScratchDir
    job_facts: JobFacts
    executor: Executor | None = None
    workspace: Workspace | None = None
    supervisor: Supervisor | None = None
    attempts: Attempts | None = None  # This is set last, so it shows that the job is fully prepared.


class Factories(Struct, frozen=True, kw_only=True):
    """The functions through which the engine creates a job's components, without importing any of them.

    Each must be defined at the top level of a module, because a spawned slot receives it by its import path.
    """

    inheritable_variables: Callable[[Job], Sequence[str] | None]  # Returns names and globs, or None for all variables.
    workspace: Callable[[JobContext], Workspace]
    executor: Callable[[JobContext], Executor]
    runner: Callable[[JobContext], Runner]
    cached: Callable[[JobContext, Callable[[], JobResult]], JobResult]  # Returns a cached pass, or runs the job.
    teardown: Callable[[JobContext, OpenJob], JobTeardown]


class JobLifecycle:
    """Runs one job in a slot. The job is torn down however far its preparation got."""

    def __init__(self, ctx: JobContext, factories: Factories) -> None:
        self._ctx = ctx
        self._factories = factories
        self._job = OpenJob(ScratchDir(ctx.paths, ctx.resources, ctx.run.spares), _describe_for_teardown(ctx))
        self._teardown = factories.teardown(ctx, self._job)
        self._result_before_run: JobResult | None = None  # This is set once a cached job has begun to run.
        self._time_limit = None if ctx.run.plan.request.hold else ctx.job.definition.timeout

    def run(self) -> JobResult:
        """Run the job or restore it from the cache, tear it down, and return its result."""
        ctx = self._ctx
        began = time.monotonic()
        plugins = PluginSupervision(ctx.output, ctx.cancellation, self._time_limit)
        supervise_plugins(plugins)
        with self._errors_as_outcome():
            self._job.scratch.make()
            ctx.output.result = self._factories.cached(ctx, self._run_and_save_evidence)
        self._teardown.close()
        self._report_log_error()
        supervise_plugins(None)
        if self._job.executor and not self._job.executor.sees_host_files:  # The host's executor ends them by itself.
            plugins.kill_processes(keep=ctx.job.definition.keep_processes)
        ctx.output.log.close()
        ctx.output.result.seconds = round(time.monotonic() - began, 3)
        return ctx.output.result

    def _run_and_save_evidence(self) -> JobResult:
        """Prepare and run the job, save its evidence, and return its result. A cache hit skips all of this.

        The secrets in the result are masked, because the result cache stores it. The cache calls this a second time if
        observing the job may have decided its result.
        """
        ctx = self._ctx
        if self._result_before_run:
            self._start_over(self._result_before_run)
        elif ctx.job.definition.is_cached:
            self._result_before_run = deepcopy(ctx.output.result)
        with self._errors_as_outcome():
            with ctx.cancellation.interruptible(self._time_limit):
                attempts = self._prepare()
            attempts.run()
        if ctx.job.definition.budget:
            from lanes.engine.budget import enforce_budget

            enforce_budget(ctx.job, ctx.output)
        if ctx.run.plan.request.hold:
            self._hold()
        self._teardown.save_evidence()
        self._report_log_error()
        ctx.output.result = mask_fields(ctx.output.result, ctx.output.masker)
        return ctx.output.result

    def _start_over(self, result_before_run: JobResult) -> None:
        """Remove what the job's first run has set up, and move the evidence of that run to a folder of its own."""
        ctx = self._ctx
        self._teardown.release()
        # A fault of Lanes' own, such as a container that it could not remove, is not undone by a second run.
        ctx.output.result = replace(result_before_run, problems=ctx.output.result.problems)
        evidence = [path for path in ctx.paths.folder.iterdir() if path.name != LOG]
        target = ctx.paths.folder / _FIRST_RUN
        target.mkdir()
        for path in evidence:
            path.rename(target / path.name)
        self._job = OpenJob(ScratchDir(ctx.paths, ctx.resources, ctx.run.spares), _describe_for_teardown(ctx))
        self._teardown = self._factories.teardown(ctx, self._job)
        self._job.scratch.make()

    def _prepare(self) -> Attempts:
        """Create the job's components. Each is stored before it is opened, so teardown also finds a half-open one."""
        ctx = self._ctx
        job = self._job
        job.executor = self._factories.executor(ctx)
        job.executor.begin_opening()
        job.workspace = self._factories.workspace(ctx)
        receive_artifacts(ctx)
        job.workspace.open()
        self._record_in_journal(job.workspace, job.executor)
        job.supervisor = create_supervisor(ctx, job.workspace, job.executor)
        job.executor.open(job.workspace)
        if ctx.job.python and ctx.job.definition.container:
            from lanes.engine.container_python import check_container_python

            check_container_python(job.supervisor)
        self._teardown.watch(job.supervisor)
        runner = _JournaledRunner(self._factories.runner(ctx), ctx.run.journal)
        job.attempts = create_attempts(ctx, job.supervisor, runner)
        return job.attempts

    def _record_in_journal(self, workspace: Workspace, executor: Executor) -> None:
        """Write down what crash recovery needs in order to tear the job down. No command of the job has run yet."""
        self._job.job_facts = replace(
            self._job.job_facts,
            workspace=str(workspace.root),
            project=str(workspace.root.relative_to(workspace.top)),
            since=time.time(),
            works_on_copy=executor.works_on_copy,
        )
        self._ctx.run.journal.write(self._job.job_facts)

    def _hold(self) -> None:
        """Under `--hold`, wait for Ctrl-C before the teardown, if the job has a container or a service to inspect."""
        output = self._ctx.output
        supervisor = self._job.supervisor
        if supervisor and self._job.attempts and supervisor.executor.supports_hold:
            output.progress(f"{output.result.outcome}; held until Ctrl-C", lasting=True)
            supervisor.hold()

    def _report_log_error(self) -> None:
        """If a write to the job's log has failed, record that error in the job's result, and then clear it."""
        output = self._ctx.output
        if error := output.log.write_error:
            output.log.write_error = None
            record_problem(output, describe_exception(output, error))

    @contextmanager
    def _errors_as_outcome(self) -> Iterator[None]:
        """Catch a stop, a timeout or an error in the block, and make it the job's outcome."""
        output = self._ctx.output
        try:
            yield
        except Stopped:
            override_outcome(output, FindingKind.STOPPED, STOPPED)
        except TimedOut as timeout:
            limit = text.duration(self._ctx.job.definition.timeout)
            activity = str(timeout) or "while it was being prepared"
            override_outcome(output, FindingKind.CUT_SHORT, f"timed out after {limit}, {activity}")
        except Exception as error:
            override_outcome(output, FindingKind.UNTRUSTWORTHY, describe_exception(output, error))


class _JournaledRunner:
    """Wraps a runner, and records in the journal when an attempt's tests are in `junit.xml`.

    Crash recovery then uses that file, and not a report that a later command may have written.
    """

    def __init__(self, runner: Runner, journal: Journal) -> None:
        self._runner = runner
        self._journal = journal

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        report = self._runner.attempt(supervisor)
        if report.tests.total:
            self._journal.try_write(TestsSaved(supervisor.job.execution_id, supervisor.attempt))
        return report


def _describe_for_teardown(ctx: JobContext) -> JobFacts:
    """Return what a teardown must know about the job. The facts about its workspace and executor are added later."""
    job = ctx.job.definition
    run = ctx.run
    declared = {str(secret.name) for secret in job.secrets} & run.secrets.keys()
    inherited = set(run.masker.variables.values()) & ctx.env.keys() & run.inherited.keys()
    return JobFacts(
        format=JOB_FACTS_FORMAT,
        job=ctx.job.execution_id,
        label=ctx.job.label,
        workspace="",
        cwd=job.cwd,
        has_suite=bool(job.suite),
        has_teardown=bool(job.teardown),
        artifacts=job.artifacts.paths,
        unchanged=job.artifacts.unchanged,
        junit=job.junit,
        keep_processes=job.keep_processes,
        secrets={name: fingerprint(run.id, run.secrets[name]) for name in sorted(declared)},
        credentials={name: fingerprint(run.id, run.inherited[name]) for name in sorted(inherited)},
        is_published=run.plan.on_ci or run.plan.settings.publish is not None,
        trust_archives=job.trust_archives,
    )
