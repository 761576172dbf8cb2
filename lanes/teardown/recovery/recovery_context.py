"""The state that the steps of one crash recovery share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lanes import run_dir
from lanes.engine.bug_report import describe_error
from lanes.engine.journal import Journal, JournalState, Resource, read_journal
from lanes.secrets.masker import Masker


class RecoveryContext:
    """The run that is being recovered, and what its recovery has found so far.

    `journal_descriptor` is open for appending to the run's journal. `is_late` means that a later command does the
    recovery, so other runs may have started since this one died.
    """

    def __init__(self, folder: Path, journal_state: JournalState, journal_descriptor: int, is_late: bool) -> None:
        self.folder = folder
        self.journal_state = journal_state
        self.id = journal_state.opened.run.id
        self.root = Path(journal_state.opened.root)
        self.has_docker_resources = any(resource.kind != "folder" for resource in journal_state.resources)
        self.masker = self._create_masker()
        self.journal = Journal(journal_descriptor, self.masker)
        # `lanes teardown` prints these two lists as they are, so their entries must be masked.
        self.problems: list[str] = []  # The message of each step that failed.
        self.remarks: list[str] = []  # The notes that recovery has added to the jobs' results.
        self.all_checked = True  # This turns false if a job's files could not be checked for secrets.
        self._other_runs = [entry for entry in run_dir.known_runs(self.root / ".lanes") if entry.name != self.id]
        # A newer run may have written over the files that this run left in the checkout.
        self.has_newer_run = is_late and any(entry.name > self.id for entry in self._other_runs)

    @contextmanager
    def reporting_failure(self, messages: list[str]) -> Iterator[None]:
        """Catch any exception in the block, and add its message to `messages` and to `problems`."""
        try:
            yield
        except Exception as error:
            problem = describe_error(error, self.masker)
            self.problems.append(problem)
            if problem not in messages:
                messages.append(problem)

    def is_reused(self, folder: Resource) -> bool:
        """Return whether another run's journal lists the same folder, which must then be left alone.

        A job with caches works at the same path in every run.
        """
        for entry in self._other_runs:
            with suppress(OSError):
                journal_state = read_journal(entry)
                if journal_state and journal_state.opened.run.id != self.id and folder in journal_state.resources:
                    return True
        return False

    def _create_masker(self) -> Masker:
        """Return a masker for the run's secrets, with the values that they have in this process's environment."""
        masker = Masker.for_environment(os.environ, self.journal_state.opened.secret_names)
        if self.has_docker_resources:
            from lanes.executors.docker.loopback_urls import rewrite

            for value in masker.declared:
                masker.add(rewrite(value))  # A job in a container saw the secret with its URL rewritten.
        return masker
