"""The steps of a job's teardown. A normal end and crash recovery both take them, in this order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from lanes.engine import artifacts, mask_files
from lanes.engine.journal import Working
from lanes.engine.protocols import JobFiles
from lanes.engine.snapshots import Stamp
from lanes.results import JobResult
from lanes.secrets.masker import Masker
from lanes.teardown import sdist_check
from lanes.text import list_briefly

# Each step is the name of a method of `Teardown`.
CHECK_STEPS = (
    "mask_secrets",
    "list_evidence",
)
# After these the job's folder is complete, so the result cache may store it.
EVIDENCE_STEPS = (
    "end_processes",
    "run_teardown_commands",
    "reclaim_files",
    "keep_artifacts",
    "collect_from_containers",
    "keep_tests",
    "check_sdists",
    *CHECK_STEPS,
)
CLOSING_STEPS = (
    "publish",
    "remove_containers",
    "remove_folders",
)


def take_steps(steps: Iterable[str], jobs: Sequence["Teardown"]) -> None:
    """Take each step for all of the jobs before the next. A step that fails is reported, and the rest still run."""
    for step in steps:
        for job in jobs:
            job.take(getattr(job, step))


class ArtifactMatches(Struct, frozen=True):
    """The files that match a job's `artifacts` at its end."""

    written: dict[str, Stamp]
    unchanged: dict[str, Stamp]
    not_kept: list[str]  # wanted, but no plain files of the workspace


class Teardown(ABC):
    """One job's teardown. The subclasses differ only in how they reach the job's processes, containers and files."""

    def __init__(self, result: JobResult, run_id: str, run_folder: Path, folder: Path, masker: Masker) -> None:
        self.result = result
        self._run_id = run_id
        self._run_folder = run_folder
        self._folder = folder  # where its evidence goes
        self._masker = masker
        self._artifact_matches: ArtifactMatches | None = None

    @abstractmethod
    def take(self, step: Callable[[], object]) -> None:
        """Call `step`, and report a failure instead of raising it."""

    @abstractmethod
    def end_processes(self) -> None:
        """End all of the job's processes, except for shared daemons."""

    @abstractmethod
    def run_teardown_commands(self) -> None:
        """Run the job's own `teardown`."""

    @abstractmethod
    def reclaim_files(self) -> None:
        """Take back the files that containers have left to other users, so that the later steps can read them."""

    def keep_artifacts(self) -> None:
        """Copy the artifacts that the last attempt wrote, and treat the other matches as `unchanged` says."""
        working = self._working
        if not working.artifacts or (files := self._job_files("artifacts")) is None:
            return
        by_glob = {glob: files.stamps([glob], confined=True) for glob in working.artifacts}
        stamps = {name: stamp for found in by_glob.values() for name, stamp in found.items()}
        written = {name: stamps[name] for name in self._written_artifacts(stamps)}
        unchanged = {name: stamp for name, stamp in stamps.items() if name not in written}

        kept = stamps if working.unchanged == "keep" else written
        copies = files.fetch_files(sorted(kept))
        not_kept = artifacts.keep(copies, self._workspace, self._folder / "artifacts", self._folder, self._note)
        self._artifact_matches = ArtifactMatches(written, unchanged, not_kept)

        if unchanged and working.unchanged is None:
            self._note(
                f"left out of its artifacts, because this attempt did not write them: {list_briefly(sorted(unchanged))}"
            )
        accounted_for = written if working.unchanged == "drop" else stamps
        barren = [glob for glob, found in by_glob.items() if accounted_for.keys().isdisjoint(found)]
        if barren and self.result.attempts:
            hint = "" if working.cwd == "." else ". Paths start at the project's folder, not at cwd"
            self._note(f"it wrote no file that matches its artifacts: {', '.join(barren)}{hint}")

    @abstractmethod
    def collect_from_containers(self) -> None:
        """Save what Docker would delete with the job's containers: `$LANES_JOB_DIR`, and the services' logs."""

    @abstractmethod
    def keep_tests(self) -> None:
        """Make sure that the job's `junit.xml` holds every test that has finished."""

    def check_sdists(self) -> None:
        """Fail if the job has built an sdist that holds Lanes' logs."""
        working = self._working
        if working.workspace:
            sdist_check.check_sdists(self._run_folder, self._folder, self._workspace, working.since, working.cwd)

    def mask_secrets(self) -> None:
        """Mask the secrets in the job's folder, and remove the files in which that cannot be done."""
        working = self._working
        if self._masker or working.secrets or working.credentials:
            self._mask(self._folder, working.secrets, working.credentials)

    def list_evidence(self) -> None:
        """Enter in the job's result what its folder holds. Only masked files may be read, so this comes last."""
        found = artifacts.listed(self._folder)
        self.result.artifacts = mask_files.mark_artifacts(self._run_folder, self._folder, self._masker, found)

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
    def _working(self) -> Working:
        """What the journal says about the job. Its `workspace` is empty if the job never got one."""

    @property
    @abstractmethod
    def _workspace(self) -> Path:
        """The host folder that stands for the project's."""

    @property
    @abstractmethod
    def _is_log_masked(self) -> bool:
        """Whether it is known that only Lanes has written to the job's log."""

    @abstractmethod
    def _job_files(self, wanted: str) -> JobFiles | None:
        """Return the job's files, or None if there are none to collect. `wanted` names those sought, for a note."""

    @abstractmethod
    def _written_artifacts(self, stamps: Mapping[str, Stamp]) -> list[str]:
        """Return the names among `stamps` that the last attempt wrote."""

    @abstractmethod
    def _note(self, text: str) -> None:
        """Add a note to the job's result."""

    def _mask(self, folder: Path, secrets: Mapping[str, str], credentials: Mapping[str, str]) -> None:
        # A folder that stays on this machine exposes an inherited credential no more than the original file does.
        may_leak = bool(secrets) or self._working.is_published
        mask_files.mask_folder(
            self._run_folder,
            folder,
            self._masker,
            self._note,
            secrets=secrets,
            credentials=credentials,
            run_id=self._run_id,
            trust_log=self._is_log_masked,
            withhold_unchecked=may_leak and not self._working.trust_archives,
        )
