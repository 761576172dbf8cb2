"""Hands a coverage threshold over to Lanes when the process that applies it has run only a part of the tests.

The threshold passes here. Lanes gets its value and what this process's report lacks, for each file, and judges the
reports of all parts together. Each report is made by the job's own coverage.py with the command's own options, so Lanes
needs neither coverage.py nor the sources to do that.

A threshold that is not handed over is applied as usual. If it is missed, Lanes is told, so that it can say so.
"""

from __future__ import annotations

import functools
import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .coverage_hook import Channel

_REPORT_METHODS = ("report", "html_report", "xml_report", "json_report", "lcov_report")
_OPTIONS_THAT_CHANGE_THE_TOTAL = ("morfs", "ignore_errors", "omit", "include", "contexts")
_FIRST_WITH_MISSING_BRANCHES = (6, 5)  # Older releases of coverage.py leave them out of the JSON report.


def _lowest_passing_total(fails: Callable[[float], bool]) -> float:
    """Return the lowest percentage that does not fail. The rounding differs between the releases of coverage.py."""
    failing, passing = 0.0, 100.0
    if not fails(failing):
        return failing
    while failing < (middle := (failing + passing) / 2) < passing:
        if fails(middle):
            failing = middle
        else:
            passing = middle
    return passing


def _portable_name(name: str) -> str:
    """Return a name for a file that is the same in each environment and on each machine."""
    _, folder, below = name.rpartition("site-packages/")
    return folder + below if folder else os.path.relpath(name)


class _Thresholds:
    """Intercepts the thresholds of one process."""

    def __init__(self, channel: Channel, coverage: Any) -> None:
        self._channel = channel
        self._coverage = coverage
        self._should_fail_under = coverage.results.should_fail_under
        self._last_report: tuple[Any, dict[str, Any]] | None = None
        self._has_patched_pytest_cov = False

    def noting_the_options(self, report: Callable[..., float]) -> Callable[..., float]:
        """Return a report method of `Coverage` that remembers which files the report was about."""

        @functools.wraps(report)
        def wrapper(cov: Any, *args: Any, **options: Any) -> float:
            total = report(cov, *args, **options)
            self._last_report = (cov, {**dict(zip(("morfs",), args)), **options})
            return total

        return wrapper

    def should_fail_under(self, total: float, fail_under: float, precision: int) -> bool:
        """Replace the function with which coverage.py's command line judges the report that it has just made."""
        fails: bool = self._should_fail_under(total, fail_under, precision)
        if not (fail_under and self._last_report) or self._channel.is_in_test:
            return fails
        self._hand_over(*self._last_report, fail_under, precision)
        return False

    def patching_pytest_cov(self, start: Callable[[Any], None]) -> Callable[[Any], None]:
        """Return a `Coverage.start` that patches pytest-cov, which has been imported by then if it is the caller."""

        @functools.wraps(start)
        def wrapper(cov: Any) -> None:
            controller = getattr(sys.modules.get("pytest_cov.engine"), "CovController", None)
            if controller and not self._has_patched_pytest_cov:
                self._has_patched_pytest_cov = True
                controller.summary = self._lifting_the_threshold(controller.summary)
            start(cov)

        return wrapper

    def _lifting_the_threshold(self, summary: Callable[..., float]) -> Callable[..., float]:
        """Return a `CovController.summary` after which pytest-cov finds no threshold among its options.

        pytest-cov compares the total by itself, also to print "FAIL Required test coverage".
        """

        @functools.wraps(summary)
        def wrapper(controller: Any, *args: Any) -> float:
            options = getattr(controller.config, "option", None)
            if options and options.cov_fail_under and not self._channel.is_in_test:
                precision = getattr(options, "cov_precision", None)  # Releases without this option do not round.
                self._hand_over(controller.cov, {"ignore_errors": True}, options.cov_fail_under, precision)
                options.cov_fail_under = None
            return summary(controller, *args)

        return wrapper

    def _hand_over(self, cov: Any, options: dict[str, Any], fail_under: float, precision: int | None) -> None:
        def fails(total: float) -> bool:
            if precision is None:
                return total < fail_under
            return bool(self._should_fail_under(total, fail_under, precision))

        path = self._channel.path("threshold", self._channel.next_number("threshold"))
        threshold = {
            "fail_under": fail_under,
            "lowest_passing": _lowest_passing_total(fails),
            "files": self._gaps(cov, options, f"{path}.json"),
        }
        with open(path, "w", encoding="utf-8") as file:
            json.dump(threshold, file)
        print(
            f"\nlanes: this process runs only some tests, so it leaves fail-under={fail_under:g} to Lanes",
            file=sys.stderr,
        )

    def _gaps(self, cov: Any, options: dict[str, Any], scratch_file: str) -> dict[str, dict[str, Any]]:
        """Return, for each file of the report, how many statements and branches it has, and which are missing."""
        options = {name: options.get(name) for name in _OPTIONS_THAT_CHANGE_THE_TOTAL}
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                cov.json_report(outfile=scratch_file, **options)
            with open(scratch_file, encoding="utf-8") as file:
                files = json.load(file)["files"]
        except self._coverage.exceptions.NoDataError:
            return {}
        finally:
            with suppress(FileNotFoundError):
                os.remove(scratch_file)
        gaps = {}
        for name, report in files.items():
            branches = [f"{start}->{end}" for start, end in report.get("missing_branches", ())]
            gaps[_portable_name(name)] = {
                "possible": report["summary"]["num_statements"] + report["summary"].get("num_branches", 0),
                "missing": [*map(str, report["missing_lines"]), *branches],
            }
        return gaps


def _leaving_the_config_to_the_run(load_plugins: Callable[[Any], None], channel: Channel) -> Callable[[Any], None]:
    """Return a `Coverage._init` that drops the `fail_under` of the project's settings if the run applies it.

    With the `coverage` key, that threshold is for the combined data, and one cell of a matrix need not reach it alone.
    The first call of `_init` comes before a flag sets the threshold, and runs plugins such as covdefaults, which may.
    """

    @functools.wraps(load_plugins)
    def wrapper(cov: Any) -> None:
        is_first_call = not getattr(cov, "_inited", True)
        load_plugins(cov)
        if not is_first_call or channel.is_in_test:
            return
        path = getattr(cov.config, "config_file", None)
        has_run_settings = path and os.path.realpath(path) == os.path.realpath(channel.settings["run_settings"])
        if has_run_settings and cov.get_option("report:fail_under") <= channel.settings["run_threshold"]:
            cov.set_option("report:fail_under", 0)

    return wrapper


def _reporting_a_miss(should_fail_under: Callable[..., bool], channel: Channel) -> Callable[..., bool]:
    @functools.wraps(should_fail_under)
    def wrapper(total: float, fail_under: float, precision: int) -> bool:
        fails = should_fail_under(total, fail_under, precision)
        if fails and not channel.is_in_test:
            with open(channel.path("missed", channel.next_number("missed")), "w", encoding="utf-8") as file:
                json.dump([total, fail_under], file)
        return fails

    return wrapper


def install(channel: Channel) -> None:
    """Intercept the thresholds of coverage.py and pytest-cov, as far as the job's settings ask for that."""
    import coverage.results

    owner: Any = coverage.Coverage
    settings = channel.settings
    if settings["run_threshold"] and hasattr(owner, "_init"):
        owner._init = _leaving_the_config_to_the_run(owner._init, channel)
    has_a_part = settings["job_has_a_part"] or (settings["has_workers"] and channel.worker)
    if not has_a_part or coverage.version_info[:2] < _FIRST_WITH_MISSING_BRANCHES:
        coverage.results.should_fail_under = _reporting_a_miss(coverage.results.should_fail_under, channel)
        return
    thresholds = _Thresholds(channel, coverage)
    for name in _REPORT_METHODS:
        setattr(owner, name, thresholds.noting_the_options(getattr(owner, name)))
    owner.start = thresholds.patching_pytest_cov(owner.start)
    coverage.results.should_fail_under = thresholds.should_fail_under
