"""What the steps of a late teardown share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lanes import run_dir
from lanes.engine.journal import Account, Journal, Resource, read_journal
from lanes.errors import LanesError
from lanes.secrets.masker import Masker


class Remains:
    """Of one run. `later` says that other runs may have come and gone since it died."""

    def __init__(self, folder: Path, account: Account, journal: Journal, later: bool) -> None:
        self.folder = folder
        self.account = account
        self.journal = journal
        self.id = account.opened.run.id
        self.root = Path(account.opened.root)
        self.masker = Masker.for_environment(os.environ, account.opened.secret_names)
        self.problems: list[str] = []  # steps that failed
        self.remarks: list[str] = []  # what was done differently from a normal teardown
        self.all_checked = True  # for secrets
        self._others = [entry for entry in run_dir.known_runs(self.root / ".lanes") if entry.name != self.id]
        self.superseded = later and any(entry.name > self.id for entry in self._others)
        if any(resource.kind != "folder" for resource in account.resources):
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
                account = read_journal(entry)
                if account and account.opened.run.id != self.id and folder in account.resources:
                    return True
        return False
