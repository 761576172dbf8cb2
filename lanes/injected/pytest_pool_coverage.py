"""Brings what coverage.py measures in the workers of a pytest into the measurement of their controller.

A worker keeps its data in memory, and writes neither a data file nor a report. The controller adds that data to its
own, so it ends with the data of a run in one process, and applies its threshold to that.

A worker that crashes loses its data, and fails the attempt. A retry runs only the failed tests, and judges the
threshold on the data of all attempts. So in a job with retries, a worker also reports its new data after each test.

coverage.py has no public way to redirect a running measurement, so this module uses its private attributes.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from typing import Any

import pytest

from .pytest_pool_coverage_data import DataInMemory, from_reports, unpack

_SETTINGS_VARIABLE = "LANES_COVERAGE_SETTINGS"  # It tells a fresh worker how the controller's `coverage run` measures.
_PYTEST_COV = "_cov"  # pytest-cov registers its plugin under this name.
_SETTINGS_THAT_CHANGE_THE_DATA = (
    *("branch", "concurrency", "context", "cover_pylib", "dynamic_context", "patch", "plugins", "plugin_options"),
    *("relative_files", "run_include", "run_omit", "source", "source_dirs", "source_pkgs"),
)
_worker_key = pytest.StashKey["_WorkerMeasurement"]()
_found_packages_key = pytest.StashKey[set[str]]()
_subprocess_data_key = pytest.StashKey[Any]()
_running_before_fork: list[Any] = []


def _running() -> list[Any]:
    """Return the `Coverage` objects that have been started. All but the last are paused."""
    coverage_class = getattr(sys.modules.get("coverage"), "Coverage", None)
    return list(getattr(coverage_class, "_instances", ()))


def _note_running() -> None:
    _running_before_fork[:] = _running()


os.register_at_fork(before=_note_running)


def _recorder() -> Any:
    """Return the recorder of `coverage_measurements`, or None if the job does not need Lanes' coverage hook."""
    return getattr(sys.modules.get("coverage"), "_lanes_recorder", None)


def _pytest_cov_controller(config: pytest.Config) -> Any:
    return getattr(config.pluginmanager.get_plugin(_PYTEST_COV), "cov_controller", None)


def _measurement(config: pytest.Config) -> Any:
    """Return the `Coverage` that measures the tests, or None."""
    if controller := _pytest_cov_controller(config):
        return controller.cov
    running = _running()
    return running[-1] if running else None


def is_measuring(config: pytest.Config) -> str | None:
    """Return a text that differs between measurements whose data differs, or None if coverage.py is not measuring."""
    cov = _measurement(config)
    if cov is None:
        return None
    settings = {name: getattr(cov.config, name, None) for name in _SETTINGS_THAT_CHANGE_THE_DATA}
    settings["version"] = sys.modules["coverage"].__version__
    settings["core"] = cov._collector.tracer_name()
    settings["test_contexts"] = getattr(config.known_args_namespace, "cov_context", None)
    return json.dumps(settings, sort_keys=True, default=sorted).replace(str(config.rootpath), ".")


def fresh_worker_environment(config: pytest.Config, environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` for a worker that is not forked, so that it measures as the controller does."""
    cov = _measurement(config)
    if cov is None:
        return dict(environment)
    # These variables would make the worker write a data file, as a subprocess does. Its measurement sets them again.
    result = {name: value for name, value in environment.items() if not name.startswith("COV_CORE_")}
    if "subprocess" in getattr(cov.config, "patch", ()):
        result.pop("COVERAGE_PROCESS_CONFIG", None)
    if _pytest_cov_controller(config) is None:
        settings = {name: value for name, value in vars(cov.config).items() if not name.startswith("_")}
        result[_SETTINGS_VARIABLE] = json.dumps(settings, default=list)
    return result


def start_in_worker(config: pytest.Config) -> None:
    """Make coverage.py keep this process's data in memory from now on.

    Each process that the controller forks calls this first, even if it only forks others. A fresh worker calls it
    before pytest-cov's `pytest_load_initial_conftests`, which would erase the data files of the run's subprocesses.
    """
    worker = config.stash.get(_worker_key, None)
    if worker is None:
        worker = config.stash[_worker_key] = _WorkerMeasurement(config)
    if _running_before_fork:
        worker.continue_after_fork()
    elif _SETTINGS_VARIABLE in os.environ:
        worker.start_like_controller(json.loads(os.environ.pop(_SETTINGS_VARIABLE)))
    elif _pytest_cov_controller(config):
        worker.take_over()
    elif getattr(config.known_args_namespace, "cov_source", None) and not config.pluginmanager.has_plugin(_PYTEST_COV):
        config.known_args_namespace.cov_append = True
        config.pluginmanager.register(_PytestCovWatch(config, worker))


def take_coverage(config: pytest.Config) -> Any:
    """Return what this worker has executed since it started, or since the last call, as JSON data.

    The result is None if coverage.py is not measuring.
    """
    worker = config.stash.get(_worker_key, None)
    return worker.take() if worker else None


def add_coverage(config: pytest.Config, data: Any) -> None:
    """Add the result of a worker's `take_coverage` to the controller's measurement."""
    cov = _measurement(config)
    if cov is None or data is None:
        return
    target = cov._collector.covdata
    own_context = target._current_context
    try:
        unpack(data, target, cov._file_mapper)
    finally:
        target.set_context(own_context)
    for package, file in data["packages"].items():
        _add_unexecuted_files(config, cov, package, file)
    if data["subprocesses"]:
        # This data counts only if the command combines data files, so it gets a file as a subprocess would.
        if _subprocess_data_key not in config.stash:
            config.stash[_subprocess_data_key] = type(target)(target.base_filename(), suffix=True)
        unpack(data["subprocesses"], config.stash[_subprocess_data_key], cov._file_mapper)


def _add_unexecuted_files(config: pytest.Config, cov: Any, package: str, file: str) -> None:
    """Add the files of a package of `source` that a worker has imported.

    coverage.py finds them through `sys.modules`. If the controller had not imported the package, the files that no
    test imports would be missing from the total, which would then be too high.
    """
    found = config.stash.setdefault(_found_packages_key, set())
    if package in found:
        return
    found.add(package)
    selection = cov._inorout
    if package in selection.source_pkgs_unmatched:  # This would cause a warning that it was never imported.
        selection.source_pkgs_unmatched.remove(package)
    folder = os.path.dirname(file) if os.path.basename(file).startswith("__init__.") else file
    for path, plugin in selection._find_executable_files(folder):
        cov._collector.covdata.touch_file(cov._file_mapper(path), plugin or "")


def _redirect(cov: Any, patch: pytest.MonkeyPatch) -> None:
    """Make a measurement keep its data in memory."""
    data = DataInMemory(cov.config.branch, cov._collector.covdata._current_context)
    patch.setattr(cov._collector, "covdata", data)
    patch.setattr(cov, "_data", data)
    # With `sys.monitoring`, some releases save nothing unless a function has run for the first time.
    patch.setattr(cov._collector, "_activity", lambda: True)
    patch.setattr(cov, "_post_save_work", lambda: None)  # The controller warns, and adds the unexecuted files.


class _PytestCovWatch:
    """A pytest plugin for a fresh worker, which takes over the measurement as soon as pytest-cov has started it."""

    def __init__(self, config: pytest.Config, worker: _WorkerMeasurement) -> None:
        self._config = config
        self._worker = worker

    def pytest_plugin_registered(self, plugin: object) -> None:
        if plugin is self._config.pluginmanager.get_plugin(_PYTEST_COV) and _pytest_cov_controller(self._config):
            self._worker.take_over()


class _WorkerMeasurement:
    """The measurement in one worker. In a job with retries, it is also a pytest plugin."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._cov: Any = None
        self._redirections = pytest.MonkeyPatch()
        os.register_at_fork(after_in_child=self._give_back)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """Report what a test has executed, before the test counts as passed."""
        if call.when == "teardown":
            collector = self._cov._collector
            collector.flush_data()
            _recorder().report(collector.covdata, collector.covdata.take_news())

    def start_like_controller(self, settings: dict[str, Any]) -> None:
        import coverage

        cov = coverage.Coverage(config_file=False)
        vars(cov.config).update(settings)
        cov._warn_preimported_source = False
        cov.start()
        self.take_over()

    def continue_after_fork(self) -> None:
        """Go on with the inherited measurement, without the data that the parent has."""
        inherited = _running_before_fork[-1]
        # `patch = fork` has replaced the inherited measurement, to which pytest-cov still refers, with a new one.
        while not inherited._started and (running := _running()) and running[-1] not in _running_before_fork:
            _redirect(running[-1], pytest.MonkeyPatch())  # This is never undone.
            running[-1].stop()
        for cov in _running_before_fork:
            cov._collector.pid = os.getpid()  # Or else a test's own measurement would end this one for good.
        if not inherited._started:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(inherited.config, "patch", [], raising=False)  # Starting would apply them a second time.
                inherited.start()
        self.take_over()
        self.take()
        if self._cov._collector.tracer_name() == "SysMonitor":  # It reports each line once, and then disables it.
            vars(sys)["monitoring"].restart_events()

    def take_over(self) -> None:
        """Keep the running measurements from writing data files, and pytest-cov from reporting."""
        self._cov = _measurement(self._config)
        for cov in _running():
            _redirect(cov, self._redirections)
        if controller := _pytest_cov_controller(self._config):
            controller.finish = controller.cov.stop
            plugin: Any = self._config.pluginmanager.get_plugin(_PYTEST_COV)
            plugin.pid = os.getpid()  # In another process, pytest-cov before 7 measures each test into a data file.
            plugin._should_report = lambda: False
            plugin._is_worker = lambda session: False  # As a worker of xdist, it would start a second measurement.
        if recorder := _recorder():
            recorder.follow_subprocesses()
            if recorder.has_retries and not self._config.pluginmanager.is_registered(self):
                self._config.pluginmanager.register(self)

    def take(self) -> Any:
        if self._cov is None:
            return None
        collector = self._cov._collector
        collector.flush_data()
        packages = {}
        for name in self._cov._inorout.source_pkgs:
            if file := getattr(sys.modules.get(name), "__file__", None):
                packages[name] = os.path.realpath(file)
        data = collector.covdata.take(packages)
        if (recorder := _recorder()) and (entries := list(recorder.subprocess_entries())):
            data["subprocesses"] = from_reports(entries, data["has_arcs"])
        return data

    def _give_back(self) -> None:
        """Let a process that a test has forked write its data file, as it would without workers."""
        if self._cov is not None:
            context = self._cov._collector.covdata._current_context
            self._redirections.undo()
            self._cov._collector.covdata.set_context(context)
