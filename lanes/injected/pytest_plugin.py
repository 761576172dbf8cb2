"""Reports pytest's inventory, selects this worker's share, and streams each result. PYTEST_DONT_REWRITE

`$LANES_PYTEST` names the file with this worker's orders. `lanes.suites.pytest_stream` reads what is written here.
"""

from __future__ import annotations

import faulthandler
import itertools
import json
import os
import signal
import sys
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest

from .pytest_narrowing import narrowed_by
from .pytest_results import Results, SharedTeardowns, Stream, skip_reason
from .shares import Rules, divide

_ORDERS = "LANES_PYTEST"
_RUNS_NO_TEST = ("collectonly", "showfixtures", "show_fixtures_per_test", "setuponly", "cacheshow")
_orders_key = pytest.StashKey["dict[str, Any]"]()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    _leave_coverage()
    if _ORDERS not in os.environ or any(config.getoption(name, None) for name in _RUNS_NO_TEST):
        return
    orders = config.stash[_orders_key] = json.loads(Path(os.environ[_ORDERS]).read_bytes())
    # Workers would overwrite each other's report, and wipe each other's temporary files.
    if orders["worker"] > 1 and not hasattr(config, "workerinput"):
        for option in ("xmlpath", "basetemp"):
            if path := config.getoption(option, None):
                stem, ending = os.path.splitext(os.path.normpath(path))
                setattr(config.option, option, f"{stem}-{orders['worker']}{ending}")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Plugins registered this late wrap all others, so the selection sees the final inventory."""
    config = session.config
    if (orders := config.stash.get(_orders_key, None)) is None:
        return
    del config.stash[_orders_key]
    xdist_input = getattr(config, "workerinput", None)
    stream = Stream(orders["stream"], xdist_input["lanes_call"] if xdist_input else _next_call(orders["stream"]))
    config.add_cleanup(stream.close)
    config.pluginmanager.register(Selection(orders, stream))
    config.pluginmanager.register(SharedTeardowns(stream))
    if xdist_input is None:  # under xdist, results come from the controller
        results = Results(session, stream)
        config.pluginmanager.register(results)
        config.add_cleanup(results.end)
    if not config.pluginmanager.has_plugin("dsession"):  # the controller runs no test, and its workers need us
        _hide_from_tests(config)
    _dump_stacks_on_request(orders["stacks"])


def pytest_unconfigure(config: pytest.Config) -> None:
    """A session that ended before its start, as by `pytest.exit` in a conftest, must not hide behind other calls."""
    orders, session = config.stash.get(_orders_key, None), config.pluginmanager.get_plugin("session")
    if orders and isinstance(session, pytest.Session) and not hasattr(config, "workerinput"):
        with closing(Stream(orders["stream"], _next_call(orders["stream"]))) as stream:
            Results(session, stream).end()


def _leave_coverage() -> None:
    """An older `coverage run` has measured these modules as they loaded. Asked anew, it goes by their `__file__`."""
    coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
    collector = getattr(getattr(coverage, "current", lambda: None)(), "_collector", None)
    for by_file in (getattr(collector, "should_trace_cache", {}), getattr(collector, "data", {})):
        for file in [file for file in list(by_file) if f"/{__package__}/" in file]:
            del by_file[file]


def _next_call(stream: str) -> int:
    for number in itertools.count(1):
        try:
            os.mkdir(f"{stream}.call-{number}")
        except FileExistsError:
            continue
        break
    return number


def _hide_from_tests(config: pytest.Config) -> None:
    """A pytest that a test starts is no part of the suite. A later `pytest.main()` in this process is."""
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.delenv(_ORDERS)
    ours = (__name__, os.path.dirname(os.path.dirname(__spec__.origin or "")))
    for name, separator in (("PYTEST_PLUGINS", ","), ("PYTHONPATH", os.pathsep)):
        if others := [entry for entry in os.environ.get(name, "").split(separator) if entry not in ours]:
            patch.setenv(name, separator.join(others))
        else:
            patch.delenv(name, raising=False)


def _dump_stacks_on_request(path: str) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    # It stays until the process ends: a thread that a test has left may hang the interpreter's exit.
    faulthandler.register(signal.SIGURG, descriptor, chain=True)


class Selection:
    def __init__(self, orders: dict[str, Any], stream: Stream) -> None:
        self._orders = orders
        self._stream = stream
        self._rules = Rules(*orders["rules"])
        self._skipped_modules: dict[str, str] = {}
        self._may_run_nothing = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self._skipped_modules[report.nodeid] = skip_reason(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        collected = list(items)
        yield
        kept = set(map(id, items))
        deselected = [item for item in collected if id(item) not in kept]
        has_patterns = self._rules.split or self._rules.local_only  # only patterns need the ids of deselected tests
        tests = sorted(item.nodeid for item in items)
        self._stream.write(
            "collected",
            tests=tests,
            deselected=sorted({item.nodeid for item in deselected}.difference(tests)) if has_patterns else [],
            deselected_count=len(deselected),
            skipped_modules=self._skipped_modules,
            narrowed_by=narrowed_by(config, self._orders["inherited_addopts"], bool(deselected)),
        )
        share = self._share(tests)
        # Otherwise pytest's "no tests" exit stands, and keeps the rest of the job's command from running.
        self._may_run_nothing = share is not None and bool(tests or self._orders["may_be_empty"])
        getattr(config, "workeroutput", {})["lanes_may_run_nothing"] = self._may_run_nothing
        share = share or set()
        if others := [item for item in items if item.nodeid not in share]:
            items[:] = [item for item in items if item.nodeid in share]
            config.hook.pytest_deselected(items=others)

    def _share(self, tests: list[str]) -> set[str] | None:
        call = self._stream.call
        if (again := self._orders["again"].get(str(call))) is not None:
            return set(again)
        division = divide(self._rules, tests, self._skipped_modules, call)
        if division.disputed or self._orders["list_only"]:
            return None
        return set(division.parts[self._orders["worker"] - 1])

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["lanes_call"] = self._stream.call

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._may_run_nothing |= getattr(node, "workeroutput", {}).get("lanes_may_run_nothing", False)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._may_run_nothing and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
