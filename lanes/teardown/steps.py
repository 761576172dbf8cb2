"""Lists the steps of a job's teardown in order. The job's slot and crash recovery both run these same steps.

docs/design/journal.md explains the order.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from lanes import globs
from lanes.engine import artifacts, mask_files
from lanes.engine.executor_protocol import JobFiles
from lanes.engine.journal import JobFacts
from lanes.engine.snapshots import Stamp
from lanes.results import JobResult
from lanes.secrets.masker import Masker
from lanes.teardown import sdist_check
from lanes.text import list_briefly

# Each step is the name of a method of `Teardown`.
# These steps are part of `EVIDENCE_STEPS`. They also run on their own, for a folder that the result cache restored.
CHECK_STEPS = (
    "mask_secrets",
    "list_evidence",
)
# After these steps the job's folder is complete, so the result cache may store it.
EVIDENCE_STEPS = (
    "end_processes",
    "run_teardown_commands",
    "reclaim_files",
    "keep_artifacts",
    "collect_from_containers",
    "keep_tests",
    "keep_coverage",
    "check_sdists",
    *CHECK_STEPS,
)
# These steps come last, because they remove the places that the evidence is collected from.
CLOSING_STEPS = (
    "publish",
    "remove_containers",
    "remove_folders",
)
ALL_STEPS = (*EVIDENCE_STEPS, *CLOSING_STEPS)


def run_steps(steps: Iterable[str], jobs: Sequence["Teardown"]) -> None:
    """Run each step for all of the jobs before the next step. A step that fails is reported, and the rest still run."""
    for step in steps:
        for job in jobs:
            job.run_step(getattr(job, step))


class ArtifactMatches(Struct, frozen=True):
    """The files that match a job's `artifacts` globs when the job ends, grouped by whether it wrote them."""

    written: dict[str, Stamp]  # The last attempt created or changed these.
    unchanged: dict[str, Stamp]  # These are as they were before the last attempt.
    not_kept: list[str]  # These were to be kept, but are not plain files inside the workspace.


class Teardown(ABC):
    """One job's teardown, with one method for each step.

    The steps that work on files are implemented here. The subclasses for a normal end and for crash recovery supply the
    rest, because they reach the job's processes, containers and files in different ways.
    """

    def __init__(self, result: JobResult, run_id: str, run_folder: Path, folder: Path, masker: Masker) -> None:
        self.result = result
        self._run_id = run_id
        self._run_folder = run_folder
        self._folder = folder  # The job's evidence is saved here.
        self._masker = masker
        self._artifact_matches: ArtifactMatches | None = None

    @abstractmethod
    def run_step(self, step: Callable[[], object]) -> None:
        """Call `step`, and report a failure instead of raising it."""

    @abstractmethod
    def end_processes(self) -> None:
        """End all of the job's processes, except for those that match its `keep_processes`."""

    @abstractmethod
    def run_teardown_commands(self) -> None:
        """Run the commands in the job's `teardown` key."""

    @abstractmethod
    def reclaim_files(self) -> None:
        """Make the current user own the files that containers wrote as other users, so later steps can read them."""

    def keep_artifacts(self) -> None:
        """Copy the artifacts that the last attempt wrote into the job's folder.

        The other files that match the job's `artifacts` are copied only with `unchanged: keep`.
        """
        job_facts = self._job_facts
        if not job_facts.artifacts or (files := self._job_files("artifacts")) is None:
            return
        stamps = files.stamps(job_facts.artifacts, confined=True)
        written = {name: stamps[name] for name in self._written_artifacts(stamps)}
        unchanged = {name: stamp for name, stamp in stamps.items() if name not in written}

        kept = stamps if job_facts.unchanged == "keep" else written
        copies = files.fetch_files(sorted(kept))
        not_kept = artifacts.copy_artifacts(
            copies, self._workspace, self._folder / "artifacts", self._folder, self._note
        )
        self._artifact_matches = ArtifactMatches(written, unchanged, not_kept)

        # The usual glob for coverage data, `.coverage*`, also matches coverage.py's settings, which nobody means by it.
        left_out = sorted(name for name in unchanged if not name.rpartition("/")[2].startswith(".coveragerc"))
        if left_out and job_facts.unchanged is None:
            self._note(f"left out of its artifacts, because this attempt did not write them: {list_briefly(left_out)}")
        counted = written if job_facts.unchanged == "drop" else stamps
        unmatched_globs = globs.unmatched(job_facts.artifacts, counted)
        if unmatched_globs and self.result.attempts:
            note = f"it wrote no file that matches its artifacts: {', '.join(unmatched_globs)}"
            if job_facts.cwd != ".":
                note += ". Paths start at the project's folder, not at cwd"
            self._note(note)

    @abstractmethod
    def collect_from_containers(self) -> None:
        """Save what Docker would delete with the job's containers: `$LANES_JOB_DIR`, and the services' logs."""

    @abstractmethod
    def keep_tests(self) -> None:
        """Make sure that the job's `junit.xml` holds every test that has finished."""

    def keep_coverage(self) -> None:  # noqa: B027
        """Save the job's coverage data, and judge a threshold that its workers could not judge alone.

        Crash recovery does nothing here, because the coverage of a killed job is never judged.
        """

    def check_sdists(self) -> None:
        """Fail if the job has built an sdist that holds Lanes' logs."""
        job_facts = self._job_facts
        if job_facts.workspace:
            sdist_check.check_sdists(self._run_folder, self._folder, self._workspace, job_facts.since, job_facts.cwd)

    def mask_secrets(self) -> None:
        """Mask the secrets in the job's folder, and remove the files in which that cannot be done."""
        job_facts = self._job_facts
        if self._masker or job_facts.secrets or job_facts.credentials:
            self._mask(self._folder, job_facts.secrets, job_facts.credentials)

    def list_evidence(self) -> None:
        """List the job's artifacts, with their sizes and digests, in its result.

        This step follows `mask_secrets`, so that the list describes the masked files.
        """
        kept = artifacts.list_artifacts(self._folder)
        self.result.artifacts = mask_files.mark_artifacts(self._run_folder, self._folder, self._masker, kept)

    @abstractmethod
    def publish(self) -> None:
        """Send the job's folder to the project's `publish` target."""

    @abstractmethod
    def remove_containers(self) -> None:
        """Remove the job's containers and networks."""

    @abstractmethod
    def remove_folders(self) -> None:
        """Remove the job's workspace and its scratch folder."""

    @property
    @abstractmethod
    def _job_facts(self) -> JobFacts:
        """What the journal records about the job, such as its globs. `workspace` is empty if the job never got one."""

    @property
    @abstractmethod
    def _workspace(self) -> Path:
        """The project's folder within the job's workspace, on the host."""

    @property
    @abstractmethod
    def _is_log_masked(self) -> bool:
        """Whether the job's log is known to be masked already, because only Lanes has written to it."""

    @abstractmethod
    def _job_files(self, wanted: str) -> JobFiles | None:
        """Return an object that lists and fetches the files in the job's workspace, or None if they are unavailable.

        `wanted` says what the caller is looking for, such as "artifacts", in case a note has to explain the None.
        """

    @abstractmethod
    def _written_artifacts(self, stamps: Mapping[str, Stamp]) -> list[str]:
        """Return the names among `stamps` that the last attempt wrote."""

    @abstractmethod
    def _note(self, text: str) -> None:
        """Add a note to the job's result."""

    def _mask(self, folder: Path, secrets: Mapping[str, str], credentials: Mapping[str, str]) -> None:
        """Mask the secrets in `folder`. `secrets` and `credentials` hold a fingerprint for each variable name."""
        # A folder that stays on this machine exposes an inherited credential no more than the original file does.
        may_leak = bool(secrets) or self._job_facts.is_published
        mask_files.mask_folder(
            self._run_folder,
            folder,
            self._masker,
            self._note,
            secrets=secrets,
            credentials=credentials,
            run_id=self._run_id,
            trust_log=self._is_log_masked,
            withhold_unchecked=may_leak and not self._job_facts.trust_archives,
        )
