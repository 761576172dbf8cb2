"""Runs, in a worker of a pool, the tests that the controller deals, and ends the worker's process.

A worker goes through the end of its session as any pytest does, so that hooks and `atexit` handlers can judge what its
tests have left behind. Each of its messages has a kind, a value, and the events and records since the last message.
"""

from __future__ import annotations

import atexit
import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from os import _exit, getpid  # These are bound now, because a test may replace them.
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import pytest

from .pytest_pool_channel import Channel
from .pytest_pool_coverage import take_coverage
from .pytest_pool_files import flush_files
from .pytest_pool_hooks import describe_failure, hook_frames, run_judging_summaries
from .pytest_pool_output import file_captures, forward_junit_data
from .pytest_pool_reports import Event, ReportForwarder, silence_reporters
from .pytest_pool_server import flush_output
from .pytest_project_files import is_project_code
from .pytest_results import ResultReporter
from .pytest_reuse_protocol import REUSE_PLUGIN
from .pytest_selection import ShareSelector
from .pytest_stacks import NodeStacks
from .pytest_stream import Stream


class Orders(NamedTuple):
    """The controller's first message to a worker."""

    call: int
    is_first: bool
    worker_input: dict[str, Any] | None  # This is the xdist identity. The only process of a pool has none.
    variables: Mapping[str, str]  # These environment variables tell the worker from the others.
    basetemp: str | None
    files: Sequence[str] | None  # A unit collects these files.
    options: Mapping[str, Any]  # The controller has settled these options of pytest, such as a random seed.


class _ProjectAttribute:
    """An attribute of one config that only the project's code finds, until the config has one of its own."""

    def __init__(self, config: pytest.Config, name: str, value: object) -> None:
        self._config = config
        self._name = name
        self._value = value

    def __get__(self, config: object, owner: object = None) -> object:
        caller = sys._getframe(1)
        file, module = caller.f_code.co_filename, str(caller.f_globals.get("__name__"))
        if config is self._config and is_project_code(file, module, str(self._config.rootpath)):
            return self._value
        raise AttributeError(f"'Config' object has no attribute {self._name!r}")


class PoolWorker:
    """A pytest plugin that makes this process a worker of the controller at the other end of `channel`."""

    def __init__(self, config: pytest.Config, channel: Channel) -> None:
        self._config = config
        self._channel = channel
        self._process = getpid()
        try:
            self.orders = Orders(*channel.receive())
        except EOFError:
            _exit(1)
        self._identity = {"workerinput": self.orders.worker_input, "workeroutput": {}}
        self._started: list[pytest.Item] = []
        self._events: list[Event] = []
        self._records: list[str] = []
        self._ending: dict[str, Any] = {"code": 0, "failed_by_a_hook": False}
        os.register_at_fork(after_in_child=channel.close)  # A process that a test forks must not speak for the worker.

    def take_identity(self) -> None:
        """Add the attributes of an xdist worker to pytest's config."""
        if self.orders.worker_input is not None and not hasattr(self._config, "workerinput"):
            vars(self._config).update(self._identity)

    def show_identity_to_the_project(self) -> None:
        """Let the project's code, but no installed plugin, find those attributes before the worker takes them."""
        if self.orders.worker_input is not None:
            for name, value in self._identity.items():
                setattr(type(self._config), name, _ProjectAttribute(self._config, name, value))

    def leave_the_controller(self) -> None:
        """Give a forked worker its own variables, temporary folder and files for captured output."""
        os.environ.update(self.orders.variables)
        if self.orders.basetemp:
            factory = vars(self._config)["_tmp_path_factory"]
            factory._given_basetemp = Path(self.orders.basetemp)
            factory._basetemp = None
        for capture in file_captures(self._config).values():
            # The objects stay, because a logging handler may have kept the `sys.stderr` that it found at import.
            with tempfile.TemporaryFile(buffering=0) as file:
                os.dup2(file.fileno(), capture.tmpfile.fileno(), inheritable=False)
                if capture._state == "started":
                    os.dup2(file.fileno(), capture.targetfd)

    def join(self, selector: ShareSelector, reporter: ResultReporter, stream: Stream, stacks: str) -> None:
        """Start to work, in a session that has started."""
        self._selector = selector
        selector.become_worker(is_unit=self.orders.files is not None)
        reporter.become_worker(self._ending.update)
        if self.orders.files is not None:
            stream.copies = self._records
        self.take_identity()
        forward_junit_data(self._config, self._events)
        silence_reporters(self._config)
        ReportForwarder(self._config, self._events, lambda: self._send("events"))
        self._config.pluginmanager.register(NodeStacks(stacks, stream))

    def run_tests(self, session: pytest.Session) -> None:
        """Run tests until the controller has none left. Each is known one test ahead, for the teardown of fixtures."""
        items = self._selector.items_by_id(session)
        inventories = self._selector.file_inventories(self.orders.files or ())
        descriptors = {name: capture.tmpfile.fileno() for name, capture in file_captures(self._config).items()}
        self._send("capturing", (self._process, descriptors))
        self._send("ready", (inventories, list(items) if inventories else []))
        if self.orders.files is not None:  # A hook may select other tests from one file than from all.
            items = {**{item.nodeid: [item] for item in self._selector.deselected}, **items}
        test = self._ask("first")
        following = self._ask("next") if test else None
        while test and following is not False:
            if test not in items:
                self._send("missing", test)
            self._run(session, items.get(test, []), items.get(following or "", []))
            test = following
            following = self._ask("done")
        session.testscollected = session.testscollected or 1  # A unit without tests has not failed.

    def _run(self, session: pytest.Session, items: list[pytest.Item], following: list[pytest.Item]) -> None:
        for item, next_item in zip(items, [*items[1:], *following, None]):
            self._started.append(item)
            self._config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        if session.shouldfail or session.shouldstop:
            self._send("stop", (session.shouldfail, session.shouldstop))

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self) -> None:
        vars(self._config.option).update(self.orders.options, basetemp=self.orders.basetemp)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        error = excinfo.value
        if isinstance(error, pytest.exit.Exception):
            self._send("interrupted", ("exit", error.msg, error.returncode))
        else:
            self._send("interrupted", ("keyboard", str(error), None))

    def pytest_internalerror(self, excrepr: object, excinfo: pytest.ExceptionInfo[BaseException]) -> bool | None:
        """Tell the controller. For an error of a hook, return True, so that pytest does not print its own frames."""
        frames = hook_frames(excinfo.value)
        if frames is None:
            self._send("interrupted", ("error", str(excrepr), None))
            return None
        stack = "".join(traceback.format_exception(excinfo.type, excinfo.value, frames))
        self._send("hook_raised", (self._describe(excinfo.value), stack))
        return True

    def _describe(self, error: BaseException | None) -> str:
        return describe_failure(self._config, error, is_unit=self.orders.files is not None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """Wait for the other workers, because a hook may remove something that was made before the fork."""
        teardown_error = None
        try:  # After a stop, fixtures are still set up. Another worker's test may be waiting for a lock that one holds.
            session._setupstate.teardown_exact(None)
        except BaseException as error:
            teardown_error = error
        with suppress(KeyboardInterrupt):  # The hooks still have to clean up.
            self._ask("idle")
        session.items = self._started
        yield
        if teardown_error:
            raise teardown_error
        run_judging_summaries(session)

    def exit(self, error: BaseException | None) -> NoReturn:
        """Do what Python does at its exit. The process must not return to a script that has called `pytest.main`.

        `error` is the exception that the end of the session has raised, if any.
        """
        code = 1
        try:
            if isinstance(error, pytest.UsageError):
                self._send("interrupted", ("usage", "\n".join(map(str, error.args)), None))
            elif isinstance(error, SystemExit):
                if error.code:
                    self._ending.update(code=error.code if isinstance(error.code, int) else 1, failed_by_a_hook=True)
            elif error is not None:
                traceback.print_exception(type(error), error, error.__traceback__)
                self._ending.update(code=1, failed_by_a_hook=True)
            if self._ending["failed_by_a_hook"]:
                self._ending["reason"] = self._describe(error)
            output = getattr(self._config, "workeroutput", {})
            self._send("session_ended", (self._ending, output, take_coverage(self._config)))
            threading._shutdown()  # type: ignore[attr-defined]
            with suppress(Exception, SystemExit):  # Python 3.9 raises a handler's error here, but not at its exit.
                atexit._run_exitfuncs()
            flush_output()
            flush_files()
            reuse: Any = self._config.pluginmanager.get_plugin(REUSE_PLUGIN)
            self._send("exiting", reuse.unit_ending() if self.orders.files is not None else None)
            code = 0
        except BaseException:
            traceback.print_exc()
            flush_output()
        finally:
            _exit(code)

    def _send(self, kind: str, value: object = None) -> None:
        if getpid() != self._process:  # A test has forked, and the child has come back to pytest.
            _exit(1)
        try:
            self._channel.send(kind, value, self._events, self._records)
        except OSError:  # The controller is gone, or a test has closed the descriptor.
            _exit(1)
        self._events.clear()
        self._records.clear()

    def _ask(self, kind: str) -> Any:
        """Return the controller's answer: the id of a test, None if there is none left, or False to stop at once."""
        self._send(kind)
        try:
            while (answer := self._channel.receive())[0] != kind:  # Ctrl-C has left an earlier answer unread.
                pass
        except EOFError:
            _exit(1)
        return answer[1]
