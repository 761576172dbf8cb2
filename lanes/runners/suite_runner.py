"""The interface that a test-runner plugin implements. `lanes.api` exports these names.

A plugin describes one test tool: how to list its tests, how to run some of them, and how to read their results. Lanes
starts the processes, divides the tests among lanes, shards and workers, retries them, and audits the results. A listed
test without a result makes the job red, and so does a failed exit that no failed test explains, whatever the plugin
returns.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from lanes.results import Case


class SuiteJob(Protocol):
    """The job whose tests a plugin lists and runs."""

    @property
    def command(self) -> str | Sequence[str] | None:
        """The job's `run`, which is a shell script or a list of arguments. It is None if the job runs a Nox session."""

    @property
    def root(self) -> Path:
        """The host folder that holds the project's files for this job."""

    @property
    def cwd(self) -> str:
        """The folder that the job's commands start in, relative to `root`."""

    def capture(self, command: str | Sequence[str], env: Mapping[str, str] | None = None) -> str:
        """Run a command where the job runs, on the host or in its container, and return its standard output.

        If the command fails or times out, the attempt ends with that failure, even if the plugin catches the exception.
        """


class Batch(Struct, frozen=True, kw_only=True):
    """The tests that one worker has to run in one attempt."""

    tests: Sequence[str]  # These are ids from `list_tests`. There is always at least one.
    worker: int  # Workers run at the same time, and are numbered from 1.
    report_path: str  # A path for this batch's report, as the job's processes see it. It is also in $LANES_JUNIT.


class BatchCommand(Struct, frozen=True, kw_only=True):
    """How to run one batch, and where its results appear."""

    # This replaces the job's `run`. None keeps the job's own command or Nox session.
    command: str | Sequence[str] | None = None
    # These fill `${{ tests }}` in the job's own command, and the file $LANES_TESTS_FILE. None means the batch's ids.
    arguments: Sequence[str] | None = None
    # These variables are set on top of the job's.
    env: Mapping[str, str] = {}
    # With "junit", Lanes reads `Batch.report_path` as JUnit. With "report" it passes the text of that file to
    # `read_cases`, and with "stdout" the command's standard output.
    results: Literal["junit", "report", "stdout"] = "junit"
    # These globs name more JUnit files, relative to `SuiteJob.root`. Files that the attempt did not write are refused.
    junit: Sequence[str] = ()


class SuiteRunner(Protocol):
    """The interface of a plugin for one test tool. Register the class in the entry-point group `lanes.runners`.

    The config selects the plugin by its entry point's name: `suite: NAME` in a job, or `runner: NAME` in a suite.

    Lanes creates one instance for each job, without arguments. An exception from any method makes the job an error.
    """

    @abstractmethod
    def list_tests(self, job: SuiteJob) -> Iterable[str]:
        """Return the id of every test that the job's command would run.

        An id may stand for several cases, as a class or a file does. It must be the same on every machine.
        """

    @abstractmethod
    def command_for(self, job: SuiteJob, batch: Batch) -> BatchCommand:
        """Return the command that runs the batch's tests and no others. It should keep going after a failure."""

    def read_cases(self, job: SuiteJob, batch: Batch, text: str) -> Iterable[Case]:
        """Parse one batch's results. Lanes does not call this for a batch whose results are JUnit.

        Set each case's `id` to the listed id that it belongs to. Without an `id`, Lanes matches a case as it does
        JUnit: by its full name, then its class, then its file.
        """
        return ()
