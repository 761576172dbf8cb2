"""Records in the journal what a job creates, so that crash recovery can remove it."""

from pathlib import Path

from lanes.engine.journal import Journal, Released, Resource


class JobResources:
    """Writes to the journal which folders, containers and networks one job creates, and which it has removed."""

    def __init__(self, owner: str, journal: Journal) -> None:
        self.folders: list[str] = []  # Every folder that has been recorded, even if it has been removed since.
        self.owner = owner  # The id of the job, or of one of its trials.
        self._journal = journal

    def record(self, kind: str, name: str | Path) -> None:
        """Record a resource. Call this before creating it, or a kill in between would leave it behind."""
        self._journal.write(Resource(self.owner, kind, str(name)))
        if kind == "folder":
            self.folders.append(str(name))

    def release(self, kind: str, name: str | Path) -> None:
        """Record that a resource has been removed."""
        self._journal.try_write(Released(Resource(self.owner, kind, str(name))))
