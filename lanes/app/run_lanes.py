"""One run, from its folder to its reports."""

import os
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext

from msgspec.structs import asdict, replace

from lanes import run_dir
from lanes.app import choose_reporters, duration_history
from lanes.app.checkout_changes import name_jobs_that_changed_files, uncommitted_changes
from lanes.app.external_selection import selections_without_plugin
from lanes.app.planning import plan_for
from lanes.app.registry import FACTORIES
from lanes.engine.dispatcher import Dispatcher
from lanes.engine.event_bus import EventBus
from lanes.engine.job_context import RunContext, RunSettings
from lanes.engine.job_environment import inherited_environment
from lanes.engine.job_lifecycle import Factories
from lanes.engine.journal import Journal, Opened, Reported, read_journal
from lanes.engine.protocols import JobSelector
from lanes.engine.scheduler import Scheduler
from lanes.engine.slot import SlotStarter, fork_slot
from lanes.errors import LanesError
from lanes.events import Reporter, RunFinished, RunStarted
from lanes.plan.request import Plan, Request
from lanes.preflight.checks import preflight
from lanes.report.write_reports import write_reports
from lanes.results import JobResult, RunResult
from lanes.run_outcome import nothing_tested
from lanes.secrets.masker import Masker
from lanes.system.filesystem import short_temp_folder
from lanes.system.processes import in_background
from lanes.system.working_tree import read_working_tree
from lanes.teardown.normal_end import PUBLISH_AFTER_STOP, TOO_QUICK_FOR_DOCKER


def run(request: Request) -> RunResult:
    plan = preflight(plan_for(request))
    steering = None
    if request.bisect:
        from lanes.app.bisect import Bisection

        steering = Bisection(plan, request.bisect)
    return Run(plan, steering=steering).execute()


class Run:
    """Making one claims its folder, which may then be filled before `execute`; so may `result`.

    A `private` run is for Lanes' own use: it is not listed, remembered or published.
    """

    def __init__(self, plan: Plan, *, steering: JobSelector | None = None, private: bool = False) -> None:
        self._plan = plan = replace(plan, settings=replace(plan.settings, publish=None)) if private else plan
        self._steering = steering
        self._private = private
        id, state, temp = run_dir.new_run_id(), run_dir.state_folder(plan.root), short_temp_folder()
        self.folder = plan.request.out.resolve() if plan.request.out else state / "runs" / id
        self.context = RunSettings(
            id=id,
            folder=self.folder,
            state=state,
            temp=temp,
            spares=temp / f"ln-{os.urandom(6).hex()}",
            plan=plan,
            inherited=inherited_environment(plan, os.environ),
            secrets={name: os.environ[name] for name in plan.secret_names if os.environ.get(name)},
        )
        self._masker = Masker.for_environment(os.environ, plan.secret_names)
        self._journal = Journal(run_dir.claim(self.folder), self._masker)
        self._outside_selections = selections_without_plugin(plan, self.context.inherited)
        self._tree = read_working_tree(plan.root)
        uncommitted = uncommitted_changes(self._tree, self._masker.clean)
        self.result = RunResult(
            id=id,
            started=round(time.time(), 3),
            jobs=[job.settled or job.result() for job in plan.jobs.values()],
            scope=replace(plan.scope, commit=self._tree.commit, uncommitted=uncommitted),
        )

    def execute(
        self,
        reporters: Sequence[Reporter] | None = None,
        factories: Factories = FACTORIES,
        start_slot: SlotStarter = fork_slot,
    ) -> RunResult:
        plan, context = self._plan, self.context
        if reporters is None:
            reporters = choose_reporters.reporters(plan.request, os.environ, sys.stdout, self._masker.declared_lines)
        slots = plan.request.slots or _cores()
        held = self._steering.held if self._steering else ()
        self._output_problems: list[str] = []
        self._event_bus = EventBus(reporters, self._output_problems, self._masker)
        self._dispatcher = Dispatcher(
            context,
            masker=self._masker,
            journal=self._journal,
            factories=factories,
            start_slot=start_slot,
            event_bus=self._event_bus,
            scheduler=Scheduler(plan.jobs, slots, duration_history.read_times(context.state), held),
        )
        try:
            with self._dispatcher.in_charge(finish=self._recover):
                secret_names, publish = sorted(plan.secret_names), plan.settings.publish
                self._journal.write(
                    Opened(self.result, str(plan.root), secret_names, publish, os.getpid(), str(context.spares))
                )
                if not self._private:
                    run_dir.announce(context.state, context.id, self.folder)
                runnable = sum(job.settled is None for job in plan.jobs.values())
                self._event_bus.handle(RunStarted(self.result, self.folder, plan.root, slots, runnable))
                self._dispatcher.run(self)
                with self._pruning():
                    self._finish()
        finally:
            os.close(self._journal.descriptor)
        return self.result

    def next_jobs(self) -> Collection[str]:
        return self._steering.advance(self._refreshed()) if self._steering else ()

    def report_early(self) -> None:
        write_reports(self._refreshed(), self.folder, self._masker)

    def salvage(self, result: JobResult) -> JobResult:
        from lanes.teardown.recovery.recover_run import recover_lost_job

        return recover_lost_job(self.folder, result)

    def _recover(self) -> None:
        from lanes.teardown.recovery.recover_run import recover

        recover(self.folder)

    def _refreshed(self) -> RunResult:
        result = self.result
        result.jobs, result.signal = self._dispatcher.results(), self._dispatcher.interrupts.signal
        result.seconds = round(time.time() - result.started, 3)
        result.problems += self._output_problems
        self._output_problems.clear()
        return result

    def _pruning(self) -> AbstractContextManager[None]:
        """Never beside a job: `find .` and `tar` fail when a file vanishes under them."""
        outdated = [] if self._private else run_dir.outdated(self.context.state, self.context.id)
        return in_background(lambda: run_dir.prune(outdated)) if outdated else nullcontext()

    def _finish(self) -> None:
        result = self._refreshed()
        if not (self.folder / run_dir.JOURNAL).exists():
            result.problems.append(f"{self.folder} was removed during the run. A `git clean -x` needs `-e .lanes`.")
            self.folder.mkdir(parents=True, exist_ok=True)
        self._remove_labelled_containers()
        self._review_suites()
        # A job's own report already marks the run as narrowed, and would name the same cause a second time.
        if self._outside_selections and not any(job.narrowed for job in result.jobs):
            result.scope.narrowed += self._outside_selections
            result.scope.cells_left_out = None
        name_jobs_that_changed_files(self._plan, result, self._tree, self._masker.clean)
        write_reports(result, self.folder, self._masker)
        self._journal.note(Reported())
        self._publish_reports()
        if not run_dir.is_reported(self.folder):
            result.problems.append(f"To write the reports from the run's journal: lanes teardown {self.folder}")
        self._event_bus.handle(RunFinished(result, self.folder))
        if self._output_problems or result.signal != self._dispatcher.interrupts.signal:
            write_reports(self._refreshed(), self.folder, self._masker)
        run_dir.record_contents(self.folder, (job.dir for job in result.jobs))
        journal_state = read_journal(self.folder)
        if not (journal_state and (journal_state.resources or not run_dir.is_reported(self.folder))):
            (self.folder / run_dir.JOURNAL).unlink(missing_ok=True)
        if not self._private:
            duration_history.record_times(self.context.state, result.jobs)

    def _remove_labelled_containers(self) -> None:
        """Those that tests started, and that no job could call its own because another was running."""
        if all(job.outcome == "cached" or job.seconds < TOO_QUICK_FOR_DOCKER for job in self.result.jobs):
            return
        from lanes.executors.docker.run_cleanup import remove_labelled_objects

        try:
            remove_labelled_objects(RunContext(**asdict(self.context), masker=self._masker, journal=self._journal))
        except LanesError as error:
            self.result.problems.append(str(error))

    def _review_suites(self) -> None:
        with_suite = {job.id for job in self._plan.jobs.values() if job.definition.suite}
        if self._private or not with_suite:
            return
        from lanes.audit.end_of_run import review

        if self._plan.on_ci and (problem := nothing_tested([job for job in self.result.jobs if job.id in with_suite])):
            self.result.problems.append(problem)
        if message := review(self._plan, self.result, self.folder, self._masker.mask_text):
            self.result.problems.append(message)
            self.result.misuse = True

    def _publish_reports(self) -> None:
        if (target := self._plan.settings.publish) is None:
            return
        from lanes.publish.upload import publish_reports

        seconds = PUBLISH_AFTER_STOP if self.result.signal else float("inf")
        try:
            publish_reports(target, self._plan.root, self.folder, self.result.id, seconds)
        except LanesError as error:
            self.result.problems.append(str(error))
            write_reports(self.result, self.folder, self._masker)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
