"""Wraps a runner plugin, so that an exception or an invalid answer ends the job as an error that names the plugin."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import get_args

import msgspec

from lanes.engine.cancellation import Stopped
from lanes.errors import JobError
from lanes.results import Case, Status
from lanes.runners.generic.suite_job import CaptureFailed
from lanes.runners.suite_runner import Batch, BatchCommand, SuiteJob, SuiteRunner


class CheckedPlugin:
    """A `SuiteRunner` that passes each call on to a plugin, and validates what the plugin returns."""

    def __init__(self, name: str, create: Callable[[], SuiteRunner], log: Callable[[str], None]) -> None:
        self._name = name
        self._log = log
        self._listed: set[str] = set()
        with self._blame_plugin("its constructor"):
            self._plugin = create()

    def list_tests(self, job: SuiteJob) -> list[str]:
        """Return the plugin's test ids, each of which has to be one line of text."""
        with self._blame_plugin("list_tests"):
            listing = self._plugin.list_tests(job)
            if isinstance(listing, str):
                raise TypeError("it returned one string instead of a list of ids")
            tests = list(listing)
            for test in tests:
                if not isinstance(test, str) or not test.strip() or "\n" in test:
                    raise ValueError(f"the id {test!r} is not one line of text")
        self._listed = set(tests)
        return tests

    def command_for(self, job: SuiteJob, batch: Batch) -> BatchCommand:
        """Return the plugin's command for the batch. A plugin cannot replace a Nox session."""
        with self._blame_plugin("command_for"):
            command = self._plugin.command_for(job, batch)
            if not isinstance(command, BatchCommand):
                raise TypeError(f"it returned a {type(command).__name__} instead of a BatchCommand")
            command = msgspec.convert(msgspec.structs.asdict(command), BatchCommand)  # This checks each field's type.
            if command.command is not None and job.command is None:
                raise ValueError("it replaced the command of a job that runs a Nox session")
            if command.command is not None and not command.command:
                raise ValueError("it returned an empty command")
        return command

    def read_cases(self, job: SuiteJob, batch: Batch, text: str) -> list[Case]:
        """Return the cases that the plugin parsed. A case that names an id has to name one that was listed."""
        with self._blame_plugin("read_cases"):
            cases = list(self._plugin.read_cases(job, batch, text))
            for case in cases:
                if not isinstance(case, Case) or case.status not in get_args(Status):
                    raise TypeError(f"{case!r} is not a Case with a valid status")
                if case.id and case.id not in self._listed:
                    raise ValueError(f"it reported a result for {case.id!r}, which it had not listed")
        return cases

    @contextmanager
    def _blame_plugin(self, step: str) -> Iterator[None]:
        """Turn any exception, even `SystemExit`, into a `JobError`, and write its traceback to the job's log."""
        try:
            yield
        except (Stopped, CaptureFailed):
            raise
        except (Exception, SystemExit) as error:
            self._log("".join(traceback.format_exception(error)))
            raise JobError(
                f"the runner plugin {self._name!r} failed in {step}: {type(error).__name__}: {error}. "
                "The traceback is in the job's log"
            ) from None
