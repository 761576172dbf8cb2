"""Brings the reports and warnings of a pool's workers to the controller's hooks, as pytest-xdist does."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import pytest

from .pytest_pool_output import junit_writer
from .pytest_project_files import project_path

Event = tuple[Any, ...]  # This is the name of a method of `ReportDelivery`, followed by its arguments.

_REPORTING_HOOKS = frozenset(
    f"pytest_{name}"
    for name in (
        *("runtest_logstart", "runtest_logreport", "runtest_logfinish", "collectreport", "warning_recorded"),
        *("sessionstart", "sessionfinish", "keyboard_interrupt", "internalerror"),
    )
)
_ARGUMENTS_OF_A_RUNNING_TEST = frozenset({"item", "pyfuncitem", "fixturedef"})


def silence_reporters(config: pytest.Config) -> None:
    """Take the plugins that only report out of a worker's hooks. They stay registered, because others look them up."""
    manager = config.pluginmanager
    for name, plugin in manager.list_name_plugin():
        if name == "terminalreporter" or name == "nfplugin" or _is_installed_reporter(config, plugin):
            for hook in manager.get_hookcallers(plugin) or ():
                if name == "terminalreporter" or hook.name in _REPORTING_HOOKS:
                    hook._remove_plugin(plugin)


def _is_installed_reporter(config: pytest.Config, plugin: object) -> bool:
    """Return whether an installed package has registered this object to read reports, and not to take part in tests.

    The writers of JUnit, HTML and pytest's cache are such objects. Under xdist, only the controller has them.
    """
    module = type(plugin).__module__
    if inspect.ismodule(plugin) or isinstance(plugin, pytest.Session) or module.startswith(f"{__package__}."):
        return False
    if not hasattr(type(plugin), "pytest_runtest_logreport"):
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    if ("-packages/" not in file and not module.startswith("_pytest.")) or project_path(file, str(config.rootpath)):
        return False
    hooks = config.pluginmanager.get_hookcallers(plugin) or ()
    return not any(hook.spec and _ARGUMENTS_OF_A_RUNNING_TEST.intersection(hook.spec.argnames) for hook in hooks)


class ReportForwarder:
    """A pytest plugin that gathers a worker's events, which go out with its next message."""

    def __init__(self, config: pytest.Config, events: list[Event], send_now: Callable[[], None]) -> None:
        self._config = config
        self._events = events
        self._send_now = send_now
        self._has_subtests = False
        self._is_registered = False
        config.pluginmanager.register(self)  # This repeats the earlier warnings, which the controller has.
        self._is_registered = True

    def pytest_runtest_logstart(self, nodeid: str, location: object) -> None:
        self._has_subtests = False
        self._events.append(("started", nodeid, location))

    def pytest_runtest_logfinish(self, nodeid: str, location: object) -> None:
        self._events.append(("finished", nodeid, location))

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "context"):
            self._has_subtests = True
        if self._has_subtests:  # The terminal would call this hook, in which pytest fails a failed subtest's parent.
            self._config.hook.pytest_report_teststatus(report=report, config=self._config)
        self._events.append(("reported", self._serialize(report)))
        if report.failed and report.when != "teardown":  # The failure must not be lost if the teardown crashes.
            self._send_now()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._events.append(("not_collected", self._serialize(report)))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str, nodeid: str) -> None:
        if self._is_registered and when == "runtest":
            category = warning_message.category
            place = (warning_message.filename, warning_message.lineno)
            text = str(warning_message.message)
            self._events.append(("warned", nodeid, text, category.__module__, category.__name__, *place))

    def _serialize(self, report: pytest.TestReport | pytest.CollectReport) -> Any:
        return self._config.hook.pytest_report_to_serializable(config=self._config, report=report)


class ReportDelivery:
    """Calls the controller's hooks for the events of its workers."""

    def __init__(self, session: pytest.Session, known_collection_errors: Iterable[str]) -> None:
        self._session = session
        self._config = session.config
        self._collection_errors = set(known_collection_errors)
        self._hooks_by_file: dict[str, Any] = {}

    def deliver(self, events: Iterable[Event], origin: dict[str, Any]) -> list[pytest.TestReport]:
        """Deliver the events, and return the failed reports. Each report gets the attributes in `origin`."""
        failures = []
        for kind, *arguments in events:
            if kind == "reported":
                report = self._deserialize(*arguments)
                vars(report).update(origin)
                self._hooks(report.nodeid).pytest_runtest_logreport(report=report)
                if report.failed:
                    failures.append(report)
            else:
                getattr(self, kind)(*arguments)
        return failures

    def started(self, nodeid: str, location: object) -> None:
        self._hooks(nodeid).pytest_runtest_logstart(nodeid=nodeid, location=location)

    def finished(self, nodeid: str, location: object) -> None:
        self._hooks(nodeid).pytest_runtest_logfinish(nodeid=nodeid, location=location)

    def not_collected(self, data: Any) -> None:
        report = self._deserialize(data)
        if report.nodeid not in self._collection_errors:
            self._collection_errors.add(report.nodeid)
            self._config.hook.pytest_collectreport(report=report)

    def warned(self, nodeid: str, text: str, module: str, name: str, file: str, line: int) -> None:
        """Record a warning. If its class is not imported here, another class with the same name stands in."""
        category: Any = getattr(sys.modules.get(module), name, None)
        if not (isinstance(category, type) and issubclass(category, Warning)):
            category = type(name, (Warning,), {"__module__": module})
        warning = warnings.WarningMessage(text, category, file, line)
        arguments = {"warning_message": warning, "when": "runtest", "nodeid": nodeid, "location": None}
        self._config.hook.pytest_warning_recorded.call_historic(kwargs=arguments)

    def recorded_for_suite(self, name: str, value: str) -> None:
        """Add a property to `--junitxml`, but only once, since a session fixture records it in every worker."""
        if (xml := junit_writer(self._config)) and (name, value) not in xml.global_properties:
            xml.add_global_property(name, value)

    def recorded_for_test(self, nodeid: str, name: str, value: str) -> None:
        if xml := junit_writer(self._config):
            xml.node_reporter(nodeid).add_attribute(name, value)

    def crashed(self, nodeid: str, location: tuple[str, int | None, str], message: str, has_failed: bool) -> None:
        """Report a test whose worker has died. With `has_failed`, its start and a failure have been delivered."""
        hooks = self._hooks(nodeid)
        if not has_failed:
            self.started(nodeid, location)
            hooks.pytest_runtest_logreport(report=pytest.TestReport(nodeid, location, {}, "failed", message, "call"))
            teardown = pytest.TestReport(nodeid, location, {}, "passed", None, "teardown")
        else:
            teardown = pytest.TestReport(nodeid, location, {}, "failed", message, "teardown")
        hooks.pytest_runtest_logreport(report=teardown)
        self.finished(nodeid, location)

    def _deserialize(self, data: Any) -> Any:
        return self._config.hook.pytest_report_from_serializable(config=self._config, data=data)

    def _hooks(self, nodeid: str) -> Any:
        """Return the hooks without those of the conftest.py files in other folders."""
        file = nodeid.partition("::")[0]
        if file not in self._hooks_by_file:
            self._hooks_by_file[file] = self._session.gethookproxy(self._config.rootpath / file)
        return self._hooks_by_file[file]
