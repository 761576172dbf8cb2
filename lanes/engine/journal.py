"""Writes and reads the journal, from which another process can finish a run that was killed.

The journal holds one JSON record on each line. The records' tags and field names are a stored format: a later version
of Lanes must be able to read them. So each class states its tag, and the class itself may be renamed.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from lanes.config.model.publish_settings import Publish
from lanes.events import JobFinished
from lanes.results import JobResult, RunResult, trial_id
from lanes.run_dir import JOURNAL
from lanes.secrets.mask_fields import mask_fields
from lanes.secrets.masker import Masker

JOB_FACTS_FORMAT = 1


class Opened(Struct, tag="Opened"):
    """The journal's first record, which describes the run as it was planned."""

    run: RunResult
    root: str  # The project's folder.
    secret_names: list[str]
    publish: Publish | None
    pid: int  # The id of the main process.
    spares: str  # The run's temporary folder for reusable scratch folders and coverage data.

    unmasked_fields: ClassVar = ("root", "secret_names", "publish", "spares")


class Began(Struct, tag="Began"):
    """The journal record which says that a slot has started a job."""

    job: str
    started: float  # In Unix time.
    trial: int = 0  # The number of a repeated job's trial. Its other records have its `trial_id` as their job.


class JobFacts(Struct, tag="Working"):
    """The facts about a job that its teardown needs. They are recorded once the job's workspace is ready."""

    job: str
    workspace: str
    artifacts: tuple[str, ...]
    keep_processes: tuple[str, ...]
    secrets: dict[str, str]  # The name and fingerprint of each declared secret that the job was given.
    has_teardown: bool
    since: float = 0.0  # When the workspace was ready, in Unix time.
    junit: tuple[str, ...] = ()
    label: str = ""
    project: str = "."  # The path from the top of a copied repository to `workspace`.
    # Format 0 is that of Lanes 0.1. It lacks the fields below, a container's globs, and the job's snapshots.
    format: int = 0
    cwd: str = "."
    works_on_copy: bool = field(default=False, name="in_container")  # This is the executor's `works_on_copy`.
    has_suite: bool = False
    unchanged: Literal["keep", "drop"] | None = None
    credentials: dict[str, str] = {}  # The same as `secrets`, for the credentials that the job inherits.
    is_published: bool = False  # The job's folder leaves the machine, through `publish` or as CI artifacts.
    trust_archives: bool = False


OutputKind = Literal["artifacts", "junit"]


class Snapshot(Struct, tag="Snapshot"):
    """The journal record of the files that matched a job's `artifacts` or `junit` globs before an attempt.

    It replaces the job's earlier snapshot of the same globs.
    """

    job: str
    kind: OutputKind
    globs: tuple[str, ...]
    files: frozenset[str]  # A fingerprint of each file's name and version.
    taken: float  # In Unix time.


class TestsSaved(Struct, tag="TestsSaved"):
    """The journal record which says that an attempt has ended, and that its test results are in `junit.xml`."""

    job: str
    attempt: int


class Resource(Struct, tag="Resource", frozen=True):
    """Something that teardown must remove, such as a folder or a container. It is recorded before it is created."""

    job: str
    kind: str  # This is "folder", or a kind that an executor defines.
    name: str


class Released(Struct, tag="Released"):
    """The journal record which says that a folder, container or network needs no more clean-up."""

    resource: Resource


class Reported(Struct, tag="Reported"):
    """The journal record which says that the run's final reports are written.

    After it, crash recovery only has to deal with the resources that have no `Released` record.
    """


Record = Opened | Began | JobFacts | Snapshot | TestsSaved | Resource | Released | JobFinished | Reported


class Journal:
    """Appends records to a run's journal.

    All processes of the run share one descriptor. It holds the run's lock, which lasts until the last of them exits.
    """

    def __init__(self, descriptor: int, masker: Masker | None = None) -> None:
        self.descriptor = descriptor
        self._masker = Masker.for_process() if masker is None else masker

    def write(self, record: Record) -> None:
        """Append a record, or raise `OSError`. Secrets are masked in any run or job result that the record holds."""
        # The other records hold only the ids, paths and globs that recovery acts on, which must stay as they are.
        if isinstance(record, Opened | JobFinished):
            record = mask_fields(record, self._masker)
        # A line break comes first, so that a record cut short by a full disk cannot corrupt the next one.
        line = b"\n" + msgspec.json.encode(record)
        while line:
            written = os.write(self.descriptor, line)
            line = line[written:]

    def try_write(self, record: Record) -> None:
        """Append a record, and ignore a failed write. Use this for a record that only crash recovery would miss."""
        with suppress(OSError):
            self.write(record)


class JournalState(Struct):
    """The state of a run according to its journal. The dictionaries about jobs have the job's id as their key."""

    opened: Opened
    began: dict[str, float] = {}  # When each job started, in Unix time.
    trials: dict[str, tuple[str, int]] = {}  # The job and the number of each trial that has started, by `trial_id`.
    job_facts: dict[str, JobFacts] = {}
    snapshots: dict[tuple[str, OutputKind, tuple[str, ...]], Snapshot] = {}
    tests_saved: dict[str, int] = {}  # The number of each job's last attempt whose tests were saved.
    finished: dict[str, JobResult] = {}
    resources: dict[Resource, None] = {}  # The resources that have not been released, oldest first.
    reported: bool = False

    def last_known_result(self, planned: JobResult) -> JobResult:
        """Return the result of a job or a trial. One that did not finish keeps its `planned` outcome, `cancelled`."""
        if finished := self.finished.get(planned.id):
            return finished
        if started := self.began.get(planned.id):
            return replace(planned, reason="Lanes was killed while it ran", started=started, attempts=1)
        return planned


def read_journal(folder: Path) -> JournalState | None:
    """Return the state that a run folder's journal records. Damaged lines are skipped.

    Return None if there is no journal, or if the run ended before it wrote its first record.
    """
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
            _apply(journal_state, record)
    return journal_state


def _apply(journal_state: JournalState, record: Record) -> None:
    match record:
        case Began(job, started, trial):
            journal_state.began[trial_id(job, trial)] = started
            if trial:
                journal_state.trials[trial_id(job, trial)] = (job, trial)
        case JobFacts():
            journal_state.job_facts[record.job] = record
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
