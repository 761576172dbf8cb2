"""The `SuiteRunner` for a suite whose tests come from a `list` command or from `files` globs."""

import os

from lanes.config.model.suite import Suite
from lanes.globs import require
from lanes.runners.suite_runner import Batch, BatchCommand, SuiteJob, SuiteRunner


class ListedSuite(SuiteRunner):
    """Lists tests from the suite's `list` or `files`. The job's own command has to run a batch and write JUnit."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite

    def list_tests(self, job: SuiteJob) -> list[str]:
        """Return the files that match the suite's `files`, or the lines that its `list` command prints."""
        if self._suite.list is None:
            return list(require(job.root, self._suite.files, "the suite's 'files'"))
        return [line for line in job.capture(self._suite.list).split("\n") if line.strip()]

    def command_for(self, job: SuiteJob, batch: Batch) -> BatchCommand:
        """Keep the job's command, which gets the batch from `${{ tests }}` or from `$LANES_TESTS_FILE`."""
        if not self._suite.files:
            return BatchCommand()
        return BatchCommand(arguments=[_as_argument(file, job.cwd) for file in batch.tests])


def _as_argument(file: str, cwd: str) -> str:
    """Return the file's path from the job's `cwd`, spelled so that it cannot be taken for an option."""
    if cwd != ".":
        file = os.path.relpath(file, cwd)
    if file.startswith("-"):
        return f"./{file}"
    return file
