"""What a run has begun and finished, on disk, so that another process can finish it after a SIGKILL."""

import os
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal

import msgspec
from msgspec import Struct

from lanes.config.model.publish_settings import Publish
from lanes.events import JobFinished
from lanes.results import JobResult, RunResult
from lanes.run_dir import JOURNAL
from lanes.secrets.mask_fields import mask_fields
from lanes.secrets.masker import Masker

WORKING_FORMAT = 1


class Opened(Struct, tag="Opened"):
    run: RunResult
    root: str
    secret_names: list[str]
    publish: Publish | None
    pid: int  # of the main process
    spares: str  # The folder of unused scratch folders.

    unmasked_fields: ClassVar = ("root", "secret_names", "publish", "spares")


class Began(Struct, tag="Began"):
    job: str
    started: float


class Working(Struct, tag="Working"):
    """What it takes to finish the job without its slot."""

    job: str
    workspace: str
    artifacts: tuple[str, ...]
    keep_processes: tuple[str, ...]
    secrets: dict[str, str]  # each one that the job was given, with its fingerprint
    has_teardown: bool
    since: float = 0.0  # when its workspace was ready
    junit: tuple[str, ...] = ()
    label: str = ""
    project: str = "."  # the way to `workspace` from the top of a copy
    # Format 0 is that of Lanes 0.1. It lacks the fields below, a container's globs, and the job's snapshots.
    format: int = 0
    cwd: str = "."
    in_container: bool = False
    has_suite: bool = False
    unchanged: Literal["keep", "drop"] | None = None
    credentials: dict[str, str] = {}  # as `secrets`, for those that it inherits
    is_published: bool = False  # its folder leaves the machine, through `publish` or as a CI server's artifacts
    trust_archives: bool = False


OutputKind = Literal["artifacts", "junit"]


class Snapshot(Struct, tag="Snapshot"):
    """The files that matched some globs before an attempt. It replaces the job's earlier snapshot of the same globs."""

    job: str
    kind: OutputKind
    globs: tuple[str, ...]
    files: frozenset[str]  # a fingerprint of each
    taken: float  # Unix time


class TestsSaved(Struct, tag="TestsSaved"):
    """An attempt has ended, and its tests are in the job's `junit.xml`."""

    job: str
    attempt: int


class Resource(Struct, tag="Resource", frozen=True):
    """Something to remove. It is on record before it exists."""

    job: str
    kind: str  # "folder", or a kind that a place defines
    name: str


class Released(Struct, tag="Released"):
    resource: Resource


class Reported(Struct, tag="Reported"):
    """The reports are written; what is still on record is all that remains to do."""


Record = Opened | Began | Working | Snapshot | TestsSaved | Resource | Released | JobFinished | Reported


class Journal:
    """Every process of the run appends through one descriptor, which also holds the run's lock."""

    def __init__(self, descriptor: int, masker: Masker | None = None) -> None:
        self.descriptor = descriptor
        self._masker = Masker.for_process() if masker is None else masker

    def write(self, record: Record) -> None:
        # The other records hold only the ids, paths and globs that recovery acts on, which must stay as they are.
        if isinstance(record, Opened | JobFinished):
            record = mask_fields(record, self._masker)
        # A line break comes first, so that a record cut short by a full disk cannot corrupt the next one.
        line = b"\n" + msgspec.json.encode(record)
        while line:
            line = line[os.write(self.descriptor, line) :]

    def note(self, record: Record) -> None:
        """For what the run can do without, unless it is also killed."""
        with suppress(OSError):
            self.write(record)


class JournalState(Struct):
    """A journal, read back."""

    opened: Opened
    began: dict[str, float] = {}
    working: dict[str, Working] = {}
    snapshots: dict[tuple[str, OutputKind, tuple[str, ...]], Snapshot] = {}
    tests_saved: dict[str, int] = {}  # the last such attempt of each job
    finished: dict[str, JobResult] = {}
    resources: dict[Resource, None] = {}  # still there, oldest first
    reported: bool = False


def read_journal(folder: Path) -> JournalState | None:
    """None if the run ended before it had anything on record, or a job has removed the journal."""
    if not (folder / JOURNAL).exists():
        return None
    decode = msgspec.json.Decoder(Record).decode
    journal_state = None
    for line in (folder / JOURNAL).read_bytes().splitlines():
        try:
            record = decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue
        if isinstance(record, Opened):
            journal_state = JournalState(record)
        elif journal_state:
            _enter(journal_state, record)
    return journal_state


def _enter(journal_state: JournalState, record: Record) -> None:
    match record:
        case Began(job, started):
            journal_state.began[job] = started
        case Working():
            journal_state.working[record.job] = record
        case Snapshot(job, kind, globs):
            journal_state.snapshots[job, kind, globs] = record
        case TestsSaved(job, attempt):
            journal_state.tests_saved[job] = attempt
        case JobFinished(result):
            journal_state.finished[result.id] = result
        case Resource():
            journal_state.resources[record] = None
        case Released(resource):
            journal_state.resources.pop(resource, None)
        case Reported():
            journal_state.reported = True
