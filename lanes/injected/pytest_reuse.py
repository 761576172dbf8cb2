"""The pytest plugin for `--changed`. It runs only the test files that a change can affect, and records those that run.

`reuse_early_start` makes pytest load this module before all other plugins, so that they are traced too.

The next word keeps pytest from rewriting this module's assertions: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import pytest

from .pytest_pool_coverage import add_coverage, is_measuring
from .pytest_reuse_protocol import REUSE_PLUGIN, EndedUnit, FileInventory
from .pytest_stream import Stream, next_number
from .python_calls import loaded_files
from .reuse_benchmark_tag import BenchmarkTag
from .reuse_context import command_digests, process_digests, variables_set_by_command
from .reuse_idle_session import UsedPaths
from .reuse_namesakes import without_namesakes
from .reuse_options import option_paths, option_that_needs_all_tests
from .reuse_places import ENVIRONMENT, HOME, PYTHON, SCRATCH, Places, shown
from .reuse_results import RecordedResults
from .reuse_settings import SETTINGS_SUFFIX, ReuseSettings
from .reuse_trace import Trace, Tracer, strongest_interference
from .reuse_walk import erasing_hidden, first_search_hidden, search_hidden
from .value_digests import quick_digest

_MAX_REASONS_SHOWN = 10


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """Start to trace. pytest calls this hook as soon as it has loaded the plugin."""
    path = os.environ.get("LANES_PYTEST", "") + SETTINGS_SUFFIX
    if path != SETTINGS_SUFFIX and os.path.exists(path):
        pluginmanager.register(ResultReuse(ReuseSettings.read(path), pluginmanager), REUSE_PLUGIN)


class ResultReuse:
    """Implements `Reuse`, whose docstrings describe the methods. Each unit's process has a copy of this object."""

    def __init__(self, settings: ReuseSettings, plugins: pytest.PytestPluginManager) -> None:
        self.run_first: Collection[str] = ()
        self._settings = settings
        self._plugins = plugins
        self._process = os.getpid()
        own_places = {ENVIRONMENT: [sys.prefix], PYTHON: [sys.base_prefix], HOME: [os.path.expanduser("~")]}
        self._places = Places({**settings.places, **own_places})
        self._places.add_temporary_files()
        self._variables = variables_set_by_command(settings, self._places)
        self._early_modules = loaded_files()
        self._results: RecordedResults | None = None  # Only the controller has these, and the units that it forks.
        self._reasons: dict[str, str | None] = {}  # Each test file maps to why it runs, or to None if it is reused.
        self._interference = ""
        self._changed_input = ""
        self._used = UsedPaths(self._places, time.time_ns())
        self._benchmark_tag = BenchmarkTag(plugins)
        self._tracer = Tracer(self._places, Path(settings.folder, "observer"), settings.unobserved_because)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, None, None]:
        self._config = early_config
        with first_search_hidden(self._tracer, self._plugins), erasing_hidden(self._tracer, early_config):
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        self._benchmark_tag.compute_if_used(config)
        if flag := option_that_needs_all_tests(config):
            self._write_report(f"pytest's {flag} needs to see all tests, so --changed reuses none")
            self._plugins.unregister(self)

    def walking(self) -> AbstractContextManager[None]:
        return search_hidden(self._tracer, self._plugins)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, Any, None]:
        outcome = yield
        self._used.add_searched(str(collection_path), is_ignored=not outcome.excinfo and outcome.get_result())

    def files_found(self, files: Sequence[pytest.File]) -> Mapping[str, FileInventory]:
        start_up = self._tracer.finish(is_start_up=True, option_paths=option_paths(self._config))
        self._note_disturbance(start_up)
        if self._configures_workers():  # The controller calls that hook later, when it is no longer traced.
            start_up = start_up._replace(unseen="gets values from a pytest_configure_node hook")
        call = next_number(os.path.join(self._settings.folder, "call"))
        self._results = results = RecordedResults(self._settings, self._places, call, self._whole_context(), start_up)
        self.run_first = results.failed_files
        self._reasons = {file.nodeid: results.reason_to_run(file.nodeid) for file in files}
        for file in files:
            if file.path != self._config.rootpath / file.nodeid:  # Such files may share their ids.
                self._reasons[file.nodeid] = "it is outside pytest's root folder"
        self._used.add_trace(start_up)
        arguments = [Path(os.path.abspath(argument)) for argument in self._config.args]
        for path in {*arguments, *(file.path.parent for file in files)}:
            self._used.add_listed([str(path), *filter(self._places.is_in_repository, map(str, path.parents))])
        if results.must_collect_all or self._settings.collects_all:
            self._used.is_complete = False  # The controller imports the test files untraced.
            return {}
        unchanged = [file for file in files if not self._reasons[file.nodeid]]
        changed = [file for file in files if self._reasons[file.nodeid]]
        return {file.nodeid: results.inventory(file.nodeid) for file in without_namesakes(unchanged, changed)}

    def _configures_workers(self) -> bool:
        hook = getattr(self._plugins.hook, "pytest_configure_node", None)
        implementations = hook.get_hookimpls() if hook else ()
        return any(self._tracer.project_files.defines(each.function) for each in implementations)

    def _whole_context(self) -> dict[str, str]:
        context = {
            **self._settings.context,
            **command_digests(self._config, self._settings, self._places, self._variables),
        }
        context["the measuring of coverage"] = quick_digest(
            self._places.portable_text(is_measuring(self._config) or "")
        )
        for name, _ in self._plugins.list_name_plugin():
            if name.endswith("conftest.py"):
                context[shown(self._places.portable(name))] = "loaded"
        return context | process_digests(self._config, self._places, self._early_modules)

    def tests_span_files(self) -> None:
        assert self._results
        self._results.remember_that_tests_span_files()

    def reuse(self, shares: Mapping[str, Sequence[str]], stream: Stream) -> Collection[str]:
        assert self._results
        runs = {}
        for file, reason in self._reasons.items():
            if reason:
                continue
            if file not in shares:
                self._reasons[file] = "its tests are grouped with those of another file"
            elif run := self._results.recorded_run(file, shares[file]):
                runs[file] = run
            else:
                self._reasons[file] = "other tests of it were selected last time"
        is_idle = runs.keys() == self._reasons.keys() and not is_measuring(self._config)
        if is_idle and self._settings.describes_idle_session:
            self._tracer.begin_again()  # No unit will start, so this trace covers the rest of the session.
            self._config.add_cleanup(self._describe_idle_session)
        self._reasons = {file: reason for file, reason in self._reasons.items() if shares.get(file, True)}
        if self._settings.only_explains:
            pytest.exit("Lanes has listed the test files that would run", pytest.ExitCode.NO_TESTS_COLLECTED)
        self._print_reasons()
        for file, (records, coverage) in runs.items():
            for module in self._results.inventory(file).skipped_modules:
                stream.write("finished", id=module, status="skipped", reused=True)
            for record in records:
                _report_again(record, stream)
            if coverage is not None:
                add_coverage(self._config, coverage)
        return runs.keys()

    def _describe_idle_session(self) -> None:
        assert self._results
        rest = self._tracer.finish(is_start_up=False, option_paths=())
        self._used.add_trace(rest)
        self._used.add_checked(self._results.checked_states)
        with suppress(OSError):
            self._used.add_interpreter()
            if not rest.outputs and (stamps := self._used.stamps()):
                programs = [sys.executable, os.path.abspath(sys.argv[0])]
                description = {"programs": programs, "stamps": stamps, "reused": list(self._reasons)}
                Path(self._settings.folder, "idle").write_text(json.dumps(description))

    def _print_reasons(self) -> None:
        terminal: Any = self._plugins.get_plugin("terminalreporter")
        if terminal is None:
            return
        files_by_reason: dict[str, list[str]] = {}
        for file, reason in self._reasons.items():
            if reason:
                files_by_reason.setdefault(reason, []).append(file)
        running = sum(map(len, files_by_reason.values()))
        lines = [f"lanes: test files to run: {running:,}, reused: {len(self._reasons) - running:,}"]
        for reason, (first, *others) in list(files_by_reason.items())[:_MAX_REASONS_SHOWN]:
            lines.append(f"lanes:   {first}{f' and {len(others):,} more' if others else ''}: {reason}")
        for line in lines:
            terminal.write_line(line)

    def unit_started(self, basetemp: str | None) -> None:
        if basetemp:
            self._places.add({SCRATCH: [os.path.dirname(basetemp)]})  # The controller has emptied this folder.
        if self._results:  # A fresh process has traced its own start-up, and goes on with that trace.
            self._tracer.begin_again()

    def unit_ending(self) -> Any:
        return self._tracer.finish(is_start_up=False, option_paths=option_paths(self._config))

    def unit_ended(self, unit: EndedUnit) -> None:
        assert self._results
        if unit.dependencies:
            self._note_disturbance(Trace(*unit.dependencies))
        self._results.add(unit)

    def _note_disturbance(self, trace: Trace) -> None:
        """Keep what Lanes needs to decide whether the tests must, and may, run a second time without the observer."""
        self._interference = strongest_interference([self._interference, trace.interference])
        self._changed_input = self._changed_input or trace.changed_input

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        """Write the record, unless a hook has crashed, which it might not do once the tests were reused."""
        outcome = yield
        if not self._results or os.getpid() != self._process:
            return
        note = ""
        if outcome.excinfo is None and not self._settings.only_explains:
            try:
                self._results.save(session.config.rootpath)
            except OSError as error:
                note = f"--changed stored no record: {error}"
        self._write_report(note)

    def _write_report(self, note: str = "") -> None:
        report = {
            "reasons": self._reasons,
            "unobserved_because": self._tracer.unobserved_because,
            "interference": self._interference,
            "changed_input": self._changed_input,
            "note": note,
        }
        with suppress(OSError), open(os.path.join(self._settings.folder, "reports"), "a", encoding="utf-8") as file:
            file.write(json.dumps(report) + "\n")


def _report_again(record: Mapping[str, Any], stream: Stream) -> None:
    fields = {name: value for name, value in record.items() if name not in ("type", "call")}
    if record["type"] == "finished":
        fields["reused"] = True
    stream.write(record["type"], **fields)
