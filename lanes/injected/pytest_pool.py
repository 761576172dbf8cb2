"""Makes one pytest run its tests in several processes, or each test file in a process of its own.

The pytest that the job's command has started is the *controller*. It collects the tests, has `pytest_pool_server`
start the *workers*, and deals the tests to them. A worker writes its results to the stream itself, so a result is safe
as soon as it is known. It also sends its reports to the controller, for the terminal and the other reporters.

Under `--changed`, each worker is a *unit*: it collects and runs only the files that it is given, and then exits.
"""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from .grouping import find_groups
from .pytest_fork_safety import ForkHazards
from .pytest_isolation import FileWalk
from .pytest_isolation_units import Isolation
from .pytest_pool_controller import Controller
from .pytest_pool_coverage import start_in_worker
from .pytest_pool_dealing import Dealer, Schedule
from .pytest_pool_files import flush_files
from .pytest_pool_fresh import WORKER_PLUGIN, PytestStart
from .pytest_pool_garbage import collector_paused, freeze, thaw_for_searches
from .pytest_pool_hooks import calling_script, wrapping_hook
from .pytest_pool_launcher import Launcher
from .pytest_pool_reports import ReportDelivery
from .pytest_pool_server import WorkerServer, fork_server
from .pytest_pool_worker import PoolWorker
from .pytest_results import ResultReporter
from .pytest_reuse_protocol import REUSE_PLUGIN, Reuse
from .pytest_selection import ShareSelector
from .pytest_snapshots import rewrites_snapshots
from .pytest_stream import Stream
from .pytest_worker_config import WorkerConfig

_OPTIONS_FOR_ONE_PROCESS = {"usepdb": "--pdb", "trace": "--trace", "stepwise": "--sw", "stepwise_skip": "--sw-skip"}
_WRAPPER_EXPLANATION = (
    ", and may check what the tests leave in the process. For workers or --changed, run `python -m pytest` instead. "
    "With `worker_mode: command`, each worker runs that code"
)


def _reason_for_one_process(config: pytest.Config) -> str | None:
    """Return a clause that says why this pytest cannot hand its tests to other processes, or None if it can."""
    if rewrites_snapshots(config.option):
        return "they rewrite snapshot files that they share"
    for option, flag in _OPTIONS_FOR_ONE_PROCESS.items():
        if getattr(config.option, option, None):
            return f"pytest has the option {flag}"
    for hook in config.hook.pytest_runtestloop.get_hookimpls():
        is_wrapper = hook.hookwrapper or getattr(hook, "wrapper", False)
        if not is_wrapper and hook.plugin_name != "main" and not isinstance(hook.plugin, Pool):
            return f"the plugin {hook.plugin_name.rpartition('/')[2]} has its own pytest_runtestloop"
    if file := wrapping_hook(config):
        return f"{file} wraps pytest_cmdline_main{_WRAPPER_EXPLANATION}"
    if script := calling_script(config):
        return f"{script} calls pytest{_WRAPPER_EXPLANATION}"
    return None


class Pool:
    """A pytest plugin that runs the tests in workers. It stays in place in a forked worker, and runs its tests too."""

    def __init__(self, config: pytest.Config, worker_config: WorkerConfig, processes: int, start: PytestStart) -> None:
        self._config = config
        self._worker_config = worker_config
        self._processes = processes
        self._start = start
        self._worker: PoolWorker | None = config.pluginmanager.get_plugin(WORKER_PLUGIN)
        self._hazards = None if self._worker else ForkHazards(config, has_several_workers=processes > 1)
        self._isolation: Isolation | None = None
        self._controller: Controller | None = None
        self._collection_errors: list[str] = []
        self._pause = ExitStack()  # The garbage collector rests until the heap is frozen, or the tests start.
        config.add_cleanup(self._pause.close)
        thaw_for_searches()

    def begin(self, selector: ShareSelector, reporter: ResultReporter, stream: Stream) -> None:
        """Register this plugin in a session that has started, unless the tests cannot be handed out."""
        config = self._config
        self._selector = selector
        self._reporter = reporter
        self._stream = stream
        self._launcher = Launcher(config, stream, self._start, self._worker_config, self._processes)
        reuse: Any = config.pluginmanager.get_plugin(REUSE_PLUGIN)
        if self._worker:
            self._worker.join(selector, reporter, stream, self._worker_config.stacks)
            if self._worker.orders.files is not None:
                config.pluginmanager.register(FileWalk(reuse.walking, lambda walk: self._start_unit(walk, reuse)))
        elif config.pluginmanager.has_plugin("dsession"):
            self._start_no_workers("The command has pytest-xdist's -n, so that option decided the number of processes.")
            return
        elif reason := _reason_for_one_process(config):
            self._start_no_workers(f"All tests ran in one process, because {reason}.")
            return
        elif reuse and not any("::" in argument for argument in config.args):  # pytest imports such a file at once.
            config.pluginmanager.register(FileWalk(reuse.walking, lambda walk: self._isolate(walk, reuse)))
        elif self._processes == 1:
            self._start_no_workers(
                "All tests ran in one process, because an argument of pytest names a test in a file."
            )
            return
        config.pluginmanager.register(self)

    def stop_watching(self) -> None:
        """Stop looking for reasons not to fork, in a process that is not going to."""
        self._hazard()

    def _start_no_workers(self, note: str) -> None:
        self.stop_watching()
        self._stream.write("note", text=note)

    def _hazard(self) -> str | None:
        """Stop watching for hazards, and return the one that was found."""
        return self._hazards.reason() if self._hazards else None

    def _late_reason_for_one_process(self) -> str | None:
        """Return a reason not to hand the tests out, now that the conftest.py files of all folders are loaded."""
        plugins = self._config.invocation_params.plugins or ()
        if not all(isinstance(plugin, str) for plugin in plugins) and self._hazard():
            return f"{self._hazard()}, and a fresh process cannot get the plugin objects of pytest.main()"
        return _reason_for_one_process(self._config)

    def _fork(self, before_collection: bool) -> PoolWorker | None:
        """Fork the server, if that is safe. Return None in the controller, and the plugin in each forked worker."""
        if hazard := self._hazard():
            self._launcher.hazard = hazard
            return None
        flush_files()
        freeze(collects_first=before_collection)
        forked = fork_server(self._after_fork)
        if isinstance(forked, WorkerServer):
            self._launcher.forking_server = forked
            return None
        self._worker = worker = PoolWorker(self._config, forked)
        self._config.pluginmanager.register(worker, WORKER_PLUGIN)
        worker.leave_the_controller()
        worker.join(self._selector, self._reporter, self._stream, self._worker_config.stacks)
        if worker.orders.is_first and not before_collection:  # The other workers need not wait for this.
            freeze(collects_first=True)
        return worker

    def _after_fork(self) -> None:
        start_in_worker(self._config)
        if self._hazards:
            self._hazards.restore_in_worker()

    def _isolate(self, walk: FileWalk, reuse: Reuse) -> None:
        """Fork once all conftest.py files are loaded. The controller then collects only the files without a record."""
        if self._late_reason_for_one_process():
            return
        stand_ins = reuse.files_found(walk.files)
        if self._fork(before_collection=True):
            self._start_unit(walk, reuse)
            return
        self._isolation = Isolation(reuse, [file.nodeid for file in walk.files], stand_ins)
        self._selector.use_stand_ins(stand_ins, reuse.tests_span_files)
        walk.leave_out(stand_ins)

    def _start_unit(self, walk: FileWalk, reuse: Reuse) -> None:
        if self._worker:
            walk.keep_only(self._worker.orders.files or ())
            reuse.unit_started(self._worker.orders.basetemp)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, None, None]:
        self._pause.enter_context(collector_paused())
        yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._collection_errors.append(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        """Run the tests, or return None to leave them to pytest's own loop, which also stops at collection errors."""
        if self._worker is None:
            schedule = self._schedule(session)
            if schedule is None:
                self.stop_watching()
                self._pause.close()
                return None
            if self._isolation or not self._fork(before_collection=False):
                self._control(session, schedule)
        if self._worker:
            self._pause.close()
            self._worker.run_tests(session)
        return True

    def _schedule(self, session: pytest.Session) -> Schedule | None:
        selector = self._selector
        rules = self._worker_config.rules
        if selector.share is None or (session.testsfailed and not self._config.option.continue_on_collection_errors):
            return None
        if self._isolation:
            return self._isolation.schedule(session, selector, rules, self._stream, self._collection_errors)
        if reason := self._late_reason_for_one_process():
            self._start_no_workers(f"All tests ran in one process, because {reason}.")
            return None
        tests = list(selector.items_by_id(session))
        if not tests:
            return None
        group_of = find_groups(tests, selector.declared, rules.group_by)
        return Dealer(tests, self._processes, rules.worker_seconds, group_of)

    def _control(self, session: pytest.Session, schedule: Schedule) -> None:
        freeze()  # The workers have the same garbage. This saves two collections at the end.
        self._pause.close()
        self._reporter.become_controller()
        self._selector.become_controller()
        delivery = ReportDelivery(session, self._collection_errors)
        self._controller = Controller(session, self._stream, self._launcher, delivery, self._selector.tests.get)
        try:
            self._controller.run(schedule, self._processes)
        finally:
            if self._isolation:  # The reused tests count, or else pytest would exit as if it had found no test.
                session.testscollected = len(self._selector.share or ())

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Fail the session if a hook, an `atexit` handler or a crash outside the tests has failed a worker."""
        if self._controller and self._controller.failed_status:
            is_more_telling = session.exitstatus > pytest.ExitCode.TESTS_FAILED
            if is_more_telling and session.exitstatus != pytest.ExitCode.NO_TESTS_COLLECTED:
                return
            session.exitstatus = self._controller.failed_status
