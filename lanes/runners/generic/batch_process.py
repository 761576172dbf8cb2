"""Prepares the process that runs one worker's batch of tests, and fetches the results that it leaves."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.protocols import Launcher
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.results import Case
from lanes.runners.suite_runner import Batch, SuiteJob, SuiteRunner
from lanes.text import count

# Linux allows 128 KiB in one argument. macOS allows 1 MiB for all arguments and the environment together.
_MAX_ARGUMENT_LENGTH = 128 * 1024
_MAX_COMMAND_LENGTH = 768 * 1024
_ARGUMENT_OVERHEAD = 9  # Each argument also takes a pointer and a NUL.


class BatchProcess:
    """The process that runs one worker's tests in one attempt, with the command that the `SuiteRunner` chose."""

    def __init__(
        self, supervisor: Supervisor, runner: SuiteRunner, job: SuiteJob, worker: int, tests: Sequence[str]
    ) -> None:
        self._supervisor = supervisor
        self._runner = runner
        self._job = job
        scratch = supervisor.paths.scratch
        self._tests_file = scratch / f"tests-{supervisor.attempt}-{worker}.txt"
        self._report = scratch / f"junit-{supervisor.attempt}-{worker}.xml"
        self._stdout = scratch / f"stdout-{os.urandom(6).hex()}.txt"
        self.batch = Batch(tests=tuple(tests), worker=worker, report_path=supervisor.executor.path(self._report))
        self.command = runner.command_for(job, self.batch)

    def prepare(self, launcher: Launcher) -> ProcessSpec:
        """Write the file `$LANES_TESTS_FILE`, and return the process to start."""
        supervisor = self._supervisor
        arguments = self.command.arguments
        if arguments is None:
            arguments = self.batch.tests
        process = launcher.launch(supervisor, self.batch.worker, arguments)
        if self.command.command is not None:
            process = replace(process, command=self.command.command)
        if self.command.results == "stdout":
            process = replace(process, stdout=self._stdout)
        _check_command_length(process.command, len(self.batch.tests))
        self._tests_file.write_text("".join(f"{argument}\n" for argument in arguments), "utf-8", "surrogateescape")
        supervisor.executor.send(self._tests_file)
        paths = {"LANES_TESTS_FILE": supervisor.executor.path(self._tests_file), "LANES_JUNIT": self.batch.report_path}
        return replace(process, env={**self.command.env, **process.env, **paths})

    def fetch_junit(self) -> Path | None:
        """Return the JUnit file that the process wrote to `$LANES_JUNIT`, if its results are JUnit and it wrote one."""
        if self.command.results != "junit":
            return None
        return self._fetch_report()

    def parse_cases(self) -> list[Case] | None:
        """Return the cases that the `SuiteRunner` parses from the process's standard output or report file.

        Return None if the results are JUnit, or if the report does not exist. Output that was captured for parsing is
        added to the job's log here.
        """
        if self.command.results == "junit":
            return None
        if self.command.results == "stdout":
            data = self._stdout.read_bytes()
            self._supervisor.output.log.write(data)
        else:
            report = self._fetch_report()
            if report is None or not report.is_file():
                return None
            data = report.read_bytes()
        return list(self._runner.read_cases(self._job, self.batch, data.decode("utf-8-sig", "replace")))

    def _fetch_report(self) -> Path | None:
        self._supervisor.executor.fetch(self._report)
        return self._report if self._report.exists() else None


def _check_command_length(command: str | Sequence[str], tests: int) -> None:
    """Raise `JobError` if a list of arguments is too long for the operating system."""
    if isinstance(command, str):
        return
    sizes = [len(argument.encode(errors="replace")) for argument in command]
    total = sum(sizes) + _ARGUMENT_OVERHEAD * len(sizes)
    if max(sizes, default=0) >= _MAX_ARGUMENT_LENGTH or total > _MAX_COMMAND_LENGTH:
        raise JobError(
            f"its share of {count(tests, 'test')} is too long for a command line. "
            "Read it from the file $LANES_TESTS_FILE instead of ${{ tests }}, or use more workers or shards."
        )
