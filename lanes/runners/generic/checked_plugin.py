"""Wraps a runner plugin, so that an exception or an invalid answer ends the job as an error that names the plugin."""

from typing import get_args

import msgspec

from lanes.plugins import Plugin
from lanes.results import Case, Status
from lanes.runners.generic.suite_job import CaptureFailed
from lanes.runners.suite_runner import Batch, BatchCommand, SuiteJob, SuiteRunner


class CheckedPlugin:
    """A `SuiteRunner` that passes each call on to a plugin, and validates what the plugin returns."""

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._runner: SuiteRunner = plugin.create(methods=("list_tests", "command_for"))
        self._listed: set[str] = set()

    def list_tests(self, job: SuiteJob) -> list[str]:
        """Return the plugin's test ids, each of which has to be one line of text."""
        with self._plugin.guard("list_tests", passing=(CaptureFailed,)):
            listing = self._runner.list_tests(job)
            tests = list(listing)
        if isinstance(listing, str):
            raise self._plugin.error("returned one string from list_tests, instead of a list of ids")
        for test in tests:
            if not isinstance(test, str) or not test.strip() or "\n" in test:
                raise self._plugin.error(f"listed the id {test!r}, which is not one line of text")
        self._listed = set(tests)
        return tests

    def command_for(self, job: SuiteJob, batch: Batch) -> BatchCommand:
        """Return the plugin's validated command for the batch. In a Nox job, the plugin may not replace the command."""
        with self._plugin.guard("command_for", passing=(CaptureFailed,)):
            command = self._runner.command_for(job, batch)
            if not isinstance(command, BatchCommand):
                raise self._plugin.error(f"returned a {type(command).__name__} instead of a BatchCommand")
            command = msgspec.convert(msgspec.structs.asdict(command), BatchCommand)  # This checks each field's type.
        if command.command is not None and job.command is None:
            raise self._plugin.error("needs a job with 'run', because it cannot replace the command of a Nox session")
        if command.command is not None and not command.command:
            raise self._plugin.error("returned an empty command")
        return command

    def read_cases(self, job: SuiteJob, batch: Batch, text: str) -> list[Case]:
        """Return the cases that the plugin parsed. A case that names an id has to name one that was listed.

        Cases may share an id and a name, as in JUnit, where a title can be reused. No two may be wholly equal.
        """
        with self._plugin.guard("read_cases", passing=(CaptureFailed,)):
            cases = list(self._runner.read_cases(job, batch, text))
        statuses = get_args(Status)
        seen: set[str] = set()
        for case in cases:
            if not isinstance(case, Case) or case.status not in statuses:
                raise self._plugin.error("returned something other than a Case with a valid status from read_cases")
            if case.id and case.id not in self._listed:
                raise self._plugin.error(f"reported a result for {case.id}, which it had not listed")
            if repr(case) in seen:
                raise self._plugin.error(f"returned the same case twice from read_cases: {case.title}")
            seen.add(repr(case))
        return cases
