"""Finds the line at which a test, a fixture or the collection of a file has failed.

The line comes from the exception itself, because the text of a report has no lines with `--tb=no` or `--tb=line`.

A failed test's mocks are still in place at that time, so the functions of `os.path` are bound at import.
"""

from __future__ import annotations

import traceback
from collections.abc import Generator, Iterator, Mapping
from os.path import join, normpath, relpath
from typing import Any

import pytest

from .pytest_project_files import project_path

_MAX_LINKED_ERRORS = 20


class FailureLocator:
    """A pytest plugin that gives each failed report the attribute `lanes_location`, which is a file and a line.

    xdist passes the added attribute on to its controller.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._root = str(config.rootpath)
        self._start_folder = str(config.invocation_params.dir)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        outcome = yield
        if call.excinfo is None or outcome.excinfo is not None:
            return
        report = outcome.get_result()
        if not report.failed:
            return
        # A test that a class inherits is defined in another file than the one that it was collected from.
        own_files = {
            str(item.path): str(item.path).removeprefix(join(self._root, "")),
            normpath(join(self._root, item.location[0])): item.location[0],
        }
        report.lanes_location = self._locate_example(report) or self._locate(call.excinfo.value, own_files)

    @pytest.hookimpl(tryfirst=True)
    def pytest_exception_interact(self, node: pytest.Collector, call: pytest.CallInfo[Any], report: Any) -> None:
        if call.when == "collect" and call.excinfo is not None:
            report.lanes_location = self._locate(call.excinfo.value, {str(node.path): relpath(node.path, self._root)})

    def _locate_example(self, report: pytest.TestReport) -> tuple[str, int] | None:
        """Return the place of a doctest's first failed example, or None for any other kind of test."""
        for location, _ in getattr(report.longrepr, "reprlocation_lines", ()):
            if location.lineno:
                return report.location[0], location.lineno
        return None

    def _locate(self, error: BaseException, own_files: Mapping[str, str]) -> tuple[str, int] | None:
        """Return the deepest place in `own_files`, or else the deepest in the project, that the error went through.

        `own_files` maps each absolute path to the path that is reported.
        """
        for linked in _with_linked_errors(error):
            places = [(normpath(join(self._start_folder, file)), line) for file, line in _places(linked)]
            for file, line in reversed(places):
                if file in own_files:
                    return own_files[file], line
            for file, line in reversed(places):
                if path := project_path(file, self._root):
                    return path, line
        return None


def _with_linked_errors(error: BaseException) -> list[BaseException]:
    """Return the error, followed by the members of its group and its causes.

    pytest wraps a failed import, and several failed teardowns, in an error that has none of the project's frames.
    """
    errors = [error]
    for known in errors:
        if len(errors) > _MAX_LINKED_ERRORS:  # Causes may form a cycle.
            break
        if any(base.__name__ == "BaseExceptionGroup" for base in type(known).__mro__):  # It may be the backport.
            errors += getattr(known, "exceptions", ())
        if known.__cause__ is not None:
            errors.append(known.__cause__)
    return errors


def _places(error: BaseException) -> Iterator[tuple[str, int]]:
    """Yield the file and line of each frame, outermost first, except for generated code and hidden helpers."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        is_hidden = any(_hides(names) for names in (frame.f_locals, frame.f_globals))
        if line and not is_hidden and not file.startswith("<"):
            yield file, line
    if isinstance(error, SyntaxError) and error.lineno and str(error.filename).endswith(".py"):
        yield str(error.filename), error.lineno


def _hides(names: Any) -> bool:
    """Return whether a frame's variables hide it from pytest's tracebacks. Under `exec`, they may be any mapping."""
    try:
        return names["__tracebackhide__"] is True
    except Exception:
        return False
