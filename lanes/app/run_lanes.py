"""Implements `lanes run`. `run` plans the jobs, and `Run` takes a plan through the stages of a run."""

import os
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from lanes import run_dir
from lanes.app import duration_history
from lanes.app.checkout_changes import name_jobs_that_changed_files, uncommitted_changes
from lanes.app.choose_reporters import choose_reporters
from lanes.app.component_factory import FACTORIES, preload_modules
from lanes.app.external_selection import selections_without_plugin
from lanes.app.planning import plan_for
from lanes.app.report_preloader import ReportPreloader
from lanes.app.terminal_job import with_terminal_job
from lanes.engine.cancellation import MAX_UPLOAD_SECONDS_AFTER_STOP
from lanes.engine.dispatcher import Dispatcher
from lanes.engine.event_bus import EventBus
from lanes.engine.job_context import RunSettings
from lanes.engine.job_environment import inherited_environment
from lanes.engine.job_lifecycle import Factories
from lanes.engine.journal import Journal, Opened, Reported, read_journal
from lanes.engine.protocols import JobSelector
from lanes.engine.scheduler import Scheduler
from lanes.engine.slot import SlotStarter, fork_slot
from lanes.environments import pruning
from lanes.errors import LanesError
from lanes.events import Reporter, RunFinished, RunStarted
from lanes.plan.request import Plan, Request
from lanes.preflight.checks import preflight
from lanes.results import JobResult, RunResult
from lanes.run_outcome import nothing_tested_problem
from lanes.secrets.masker import Masker
from lanes.system.cores import usable_cores
from lanes.system.filesystem import short_temp_folder
from lanes.system.processes import in_background
from lanes.system.working_tree import read_working_tree
from lanes.teardown.normal_end import MIN_SECONDS_TO_USE_DOCKER

_MIN_JOBS_TO_PRUNE_IN_BACKGROUND = 10  # A fork takes longer than the reports of a smaller run.


def run(request: Request) -> RunResult:
    """Plan the requested jobs, check that this machine can run them, run them, and return the result."""
    plan = checked_plan(request)
    selector = None
    if request.bisect:
        from lanes.app.bisect import Bisection

        selector = Bisection(plan, request.bisect)
    return Run(plan, selector=selector).execute()


def checked_plan(request: Request) -> Plan:
    """Plan the requested jobs, and check that this machine can run them."""
    return preflight(with_terminal_job(plan_for(request, will_run=True)))


class Run:
    """One execution of a plan.

    The constructor locks and empties the run folder, and records the state of the checkout. `execute` then opens the
    run, runs the jobs, reviews their results, reports and closes the run. Before calling `execute`, the caller may add
    files to `folder` and jobs to `result`, as `lanes merge --finish` does.

    A `private` run is for Lanes' own use. It has no reporters of its own, is not listed in `.lanes/runs`, adds
    nothing to the history of durations, and is not published.

    `first_jobs` start as early as they can. Without `drains_on_ctrl_c`, the first Ctrl-C stops the running jobs.
    """

    def __init__(
        self,
        plan: Plan,
        *,
        selector: JobSelector | None = None,
        private: bool = False,
        first_jobs: Collection[str] = (),
        drains_on_ctrl_c: bool = True,
    ) -> None:
        if private:
            plan = replace(plan, settings=replace(plan.settings, publish=None))
        self._plan = plan
        self._selector = selector
        self._private = private
        self._first_jobs = first_jobs
        self._drains_on_ctrl_c = drains_on_ctrl_c
        self._slots = plan.request.slots or usable_cores()
        self._settings = _settings_for(plan)
        self._masker = Masker.for_environment(os.environ, plan.secret_names)
        self._reporters: list[Reporter] = []
        if not private:
            # A reporter that cannot be created must stop the run before an earlier run in `--out` is deleted.
            configured = plan.settings.reporters
            self._reporters = choose_reporters(plan.request, configured, os.environ, sys.stdout, self._masker)
        self._reporter_problems: list[str] = []  # The event bus appends to this list.

        self.folder = self._settings.folder
        self._journal = Journal(run_dir.lock_and_clear(self.folder), self._masker)

        self._external_selections = selections_without_plugin(plan, self._settings.inherited)
        self._tree_at_start = read_working_tree(plan.root, while_waiting=lambda: preload_modules(plan))
        uncommitted = uncommitted_changes(self._tree_at_start, self._masker.clean)
        self.result = RunResult(
            id=self._settings.id,
            started=round(time.time(), 3),
            jobs=[job.settled or job.result() for job in plan.reported_jobs()],
            scope=replace(plan.scope, commit=self._tree_at_start.commit, uncommitted=uncommitted),
        )

    def execute(
        self,
        extra_reporters: Sequence[Reporter] = (),
        factories: Factories = FACTORIES,
        start_slot: SlotStarter = fork_slot,
    ) -> RunResult:
        """Run the jobs, write the reports, and return the result."""
        try:
            reporters = [*self._reporters, *extra_reporters, ReportPreloader(self._plan)]
            self._event_bus = EventBus(reporters, self._reporter_problems, self._masker)
            self._dispatcher = self._create_dispatcher(factories, start_slot)
            self._dispatcher.interrupts.drains_on_ctrl_c = self._drains_on_ctrl_c
            with self._dispatcher.supervising(finish=self._recover):
                self._open()
                self._dispatcher.run(self)
                with self._pruning():
                    self._review()
                    self._report()
                    self._close()
        finally:
            os.close(self._journal.descriptor)
        return self.result

    # These are the stages, in the order in which `execute` calls them.

    def _open(self) -> None:
        """Record in the journal what crash recovery needs, list the run in `.lanes`, and tell the reporters."""
        plan = self._plan
        secret_names = sorted(plan.secret_names)
        spares = str(self._settings.spares)
        self._journal.write(
            Opened(self.result, str(plan.root), secret_names, plan.settings.publish, os.getpid(), spares)
        )
        if not self._private:
            run_dir.link_as_latest(self._settings.state, self._settings.id, self.folder)
        runnable = sum(job.settled is None for job in plan.jobs.values())
        self._event_bus.handle(RunStarted(self.result, self.folder, plan.root, self._slots, runnable))

    def _review(self) -> None:
        """Collect the jobs' results, and do the clean-up and the checks that need all jobs to have ended."""
        self._update_result()
        self._restore_removed_folder()
        self._remove_leaked_containers()
        self._audit_suites()
        self._record_external_selections()
        name_jobs_that_changed_files(self._plan, self.result, self._tree_at_start)
        self._combine_coverage()
        if self._plan.request.baseline:
            from lanes.report.baseline import compare_runs

            self.result.baseline = compare_runs(self._plan.request.baseline, self.result)

    def _report(self) -> None:
        """Write the reports, publish them, and give the reporters the final result."""
        self._write_reports()
        self._journal.try_write(Reported())
        self._publish_reports()
        if not run_dir.is_reported(self.folder):
            self.result.problems.append(f"To write the reports from the run's journal: lanes teardown {self.folder}")
        self._event_bus.handle(RunFinished(self.result, self.folder))
        # A reporter's failure or a late signal changes the outcome, so the written reports would be out of date.
        if self._reporter_problems or self.result.signal != self._dispatcher.interrupts.signal:
            self._update_result()
            self._write_reports()

    def _close(self) -> None:
        """Record the folder's contents and the jobs' durations, and delete the journal unless recovery needs it."""
        run_dir.record_contents(self.folder, [job.dir for job in self.result.jobs])
        # Write the durations while the journal exists. After a kill, recovery then removes the half-written file.
        if not (self._private or self._plan.request.repeat):
            duration_history.record_times(self._settings.state, self.result.jobs)
        if not self._needs_recovery():
            (self.folder / run_dir.JOURNAL).unlink(missing_ok=True)

    # The dispatcher calls these four methods while the jobs run.

    def next_jobs(self) -> Collection[str]:
        """Return the ids of the jobs that `--bisect` wants to run next. The dispatcher asks when no job is running."""
        if self._selector is None:
            return ()
        self._update_result()
        return self._selector.advance(self.result)

    def report_early(self) -> None:
        """Write provisional reports for a stopped run, in case it is killed before its teardown ends."""
        self._update_result()
        self._write_reports()

    def tear_down_lost_job(self, result: JobResult) -> JobResult:
        """Tear down a job whose slot has died, and return its result."""
        from lanes.teardown.recovery.recover_run import recover_lost_job

        return recover_lost_job(self.folder, result)

    def gather_trials(self, result: JobResult, trials: Mapping[int, JobResult]) -> None:
        """Complete the folder and the result of a repeated job from those of its trials, and cache them."""
        from lanes.teardown.repeated_job import gather_evidence

        gather_evidence(result, trials, self.folder)
        if self._plan.jobs[result.id].caches_trials:
            from lanes.cache.cached_trials import store_trials

            store_trials(self._settings, result, self._masker)

    # These are the steps that the stages consist of.

    def _create_dispatcher(self, factories: Factories, start_slot: SlotStarter) -> Dispatcher:
        held = self._selector.held if self._selector else ()
        durations = duration_history.read_times(self._settings.state)
        if self._first_jobs:  # The scheduler starts the longest jobs first, together with the jobs that they wait for.
            durations |= dict.fromkeys(self._first_jobs, sum(durations.values()) + 1)
        return Dispatcher(
            self._settings,
            masker=self._masker,
            journal=self._journal,
            factories=factories,
            start_slot=start_slot,
            event_bus=self._event_bus,
            scheduler=Scheduler(self._plan.jobs, self._slots, durations, held),
        )

    def _recover(self) -> None:
        """Finish the run from its journal. The guardian process calls this if the run does not reach its end."""
        from lanes.teardown.recovery.recover_run import recover

        recover(self.folder)

    @contextmanager
    def _pruning(self) -> Iterator[None]:
        """Delete old run folders, environments and wheels while the block runs, or for a small run after the block.

        No job may be running meanwhile, because `find .` and `tar` fail when a file vanishes under them.
        """
        if self._private:
            yield
            return
        old_runs = run_dir.runs_to_prune(self._settings.state, self._settings.id)
        old_entries = pruning.entries_to_prune(self._plan.root, self._plan.defined_jobs)

        def prune() -> None:
            run_dir.prune(old_runs)
            pruning.prune(old_entries)

        if old_entries or (old_runs and len(self._plan.jobs) >= _MIN_JOBS_TO_PRUNE_IN_BACKGROUND):
            with in_background(prune):
                yield
        else:
            yield
            prune()

    def _update_result(self) -> None:
        """Bring `result` up to date with the jobs, the signal, the clock and the reporters' failures."""
        self.result.jobs = self._dispatcher.results()
        self.result.signal = self._dispatcher.interrupts.signal
        self.result.seconds = round(time.time() - self.result.started, 3)
        self.result.problems += self._reporter_problems
        self._reporter_problems.clear()

    def _restore_removed_folder(self) -> None:
        """If a job has deleted the run folder, make the run red, and create the folder again for the reports."""
        if (self.folder / run_dir.JOURNAL).exists():
            return
        self.result.problems.append(f"{self.folder} was removed during the run. A `git clean -x` needs `-e .lanes`.")
        self.folder.mkdir(parents=True, exist_ok=True)

    def _remove_leaked_containers(self) -> None:
        """Remove the Docker objects that tests created with the run's label, and that no job's teardown removed.

        A job's teardown leaves such an object alone if it may belong to another job that is still running.
        """
        if all(job.outcome == "cached" or job.seconds < MIN_SECONDS_TO_USE_DOCKER for job in self.result.jobs):
            return
        from lanes.executors.docker.run_cleanup import remove_leaked_objects

        definitions = [job.definition for job in self._plan.jobs.values()]
        try:
            remove_leaked_objects(self.result.id, self.folder, self._journal, self._masker, definitions)
        except LanesError as error:
            self.result.problems.append(str(error))

    def _audit_suites(self) -> None:
        """Run the audit of the suites across all jobs. On CI, also fail if every job with a suite skipped itself."""
        ids_with_suite = {job.id for job in self._plan.jobs.values() if job.definition.suite}
        if self._private or not ids_with_suite:
            return
        from lanes.audit.end_of_run import audit_finished_run

        suite_jobs = [job for job in self.result.jobs if job.id in ids_with_suite]
        # A machine of a pipeline has only some of its lane's jobs, so the merge judges those.
        if self._plan.on_ci and not self.result.scope.machine and (problem := nothing_tested_problem(suite_jobs)):
            self.result.problems.append(problem)
        if misuse := audit_finished_run(self._plan, self.result, self.folder, self._masker.mask_text):
            self.result.problems.append(misuse)
            self.result.misuse = True

    def _record_external_selections(self) -> None:
        """Mark the run as narrowed if $PYTEST_ADDOPTS or pytest's cache may have left tests out."""
        # A job's own report already marks the run as narrowed, and would name the same cause a second time.
        if self._external_selections and not any(job.narrowed for job in self.result.jobs):
            self.result.scope.narrowed += self._external_selections
            self.result.scope.cells_left_out = None

    def _combine_coverage(self) -> None:
        """Combine the jobs' coverage data if the config has `coverage`, and apply its threshold to a whole run."""
        if self._private or self.result.scope.coverage_threshold is None:
            return
        from lanes.combined_coverage.partial_runs import why_partial
        from lanes.combined_coverage.run_total import add_total

        add_total(self.result, self.folder, self._plan.root, why_partial(self._plan, self.result), self._masker)

    def _write_reports(self) -> None:
        from lanes.report.write_reports import write_reports

        write_reports(self.result, self.folder, self._masker)

    def _publish_reports(self) -> None:
        """Publish the repeated jobs and the reports if the config has `publish`. A failure makes the run red."""
        target = self._plan.settings.publish
        if target is None:
            return
        from lanes.publish.upload import publish_job, publish_reports

        seconds = MAX_UPLOAD_SECONDS_AFTER_STOP if self.result.signal else float("inf")
        for job in self.result.jobs:
            planned = self._plan.jobs[job.id]
            if planned.trial_count and job.started and not planned.settled:  # Any other job's slot has published it.
                try:
                    publish_job(target, self._plan.root, self.folder, self.result.id, job.dir, seconds)
                except LanesError as error:
                    job.problems.append(str(error))
                    self._write_reports()
        try:
            publish_reports(target, self._plan.root, self.folder, self.result.id, seconds)
        except LanesError as error:
            self.result.problems.append(str(error))
            self._write_reports()

    def _needs_recovery(self) -> bool:
        """Return whether `lanes teardown` still has work to do: resources to remove, or reports to write."""
        journal_state = read_journal(self.folder)
        if journal_state is None:
            return False
        return bool(journal_state.resources) or not run_dir.is_reported(self.folder)


def _settings_for(plan: Plan) -> RunSettings:
    """Choose the id and the folders of a new run, and read the variables that its jobs get."""
    run_id = run_dir.new_run_id()
    state = run_dir.state_folder(plan.root)
    temp = short_temp_folder()
    folder = plan.request.out.resolve() if plan.request.out else state / "runs" / run_id
    return RunSettings(
        id=run_id,
        folder=folder,
        state=state,
        temp=temp,
        spares=temp / f"ln-{os.urandom(6).hex()}",
        plan=plan,
        inherited=inherited_environment(plan, os.environ),
        secrets={name: os.environ[name] for name in plan.secret_names if os.environ.get(name)},
    )
