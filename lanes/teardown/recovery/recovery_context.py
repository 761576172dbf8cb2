"""What the steps of a late teardown share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lanes import run_dir
from lanes.engine.journal import Journal, JournalState, Resource, read_journal
from lanes.errors import LanesError
from lanes.secrets.masker import Masker


class RecoveryContext:
    """Of one run. `later` says that other runs may have come and gone since it died."""

    def __init__(self, folder: Path, journal_state: JournalState, journal: Journal, later: bool) -> None:
        self.folder = folder
        self.journal_state = journal_state
        self.journal = journal
        self.id = journal_state.opened.run.id
        self.root = Path(journal_state.opened.root)
        self.masker = Masker.for_environment(os.environ, journal_state.opened.secret_names)
        self.problems: list[str] = []  # steps that failed
        self.remarks: list[str] = []  # what was done differently from a normal teardown
        self.all_checked = True  # for secrets
        self._others = [entry for entry in run_dir.known_runs(self.root / ".lanes") if entry.name != self.id]
        self.superseded = later and any(entry.name > self.id for entry in self._others)
        if any(resource.kind != "folder" for resource in journal_state.resources):
            from lanes.executors.docker.loopback_urls import rewrite

            for value in self.masker.declared:
                self.masker.add(rewrite(value))  # as a job in a container has seen it

    @contextmanager
    def step(self, record: list[str]) -> Iterator[None]:
        """One that fails is put on `record`, and the rest still run."""
        try:
            yield
        except Exception as error:
            problem = self.masker.clean(
                str(error) if isinstance(error, LanesError | OSError) else f"a fault in Lanes: {error!r}"
            )
            self.problems.append(problem)
            record += [] if problem in record else [problem]

    def is_reused(self, folder: Resource) -> bool:
        """A job with caches works at the same path in every run, so another run may have it by now."""
        for entry in self._others:
            with suppress(OSError):
                journal_state = read_journal(entry)
                if journal_state and journal_state.opened.run.id != self.id and folder in journal_state.resources:
                    return True
        return False
