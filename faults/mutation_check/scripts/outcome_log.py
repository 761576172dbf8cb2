"""A pytest plugin that appends a line to $OUTCOME_LOG for each event that the mutation check needs."""

import os

import pytest


def _log(event: str, name: str = "") -> None:
    with open(os.environ["OUTCOME_LOG"], "a", encoding="utf-8") as log:
        log.write(f"{event} {name}\n")


def pytest_collectstart(collector: pytest.Collector) -> None:
    if isinstance(collector, pytest.File):
        _log("file", collector.nodeid)


def pytest_collection_finish() -> None:
    _log("started")


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        _log("failed", report.nodeid)
    elif report.skipped:
        _log("test", report.nodeid)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "setup":
        _log("test", report.nodeid)
    if report.failed:
        _log("failed", report.nodeid)
