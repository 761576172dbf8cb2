"""The folders on the host that a job uses."""

from pathlib import Path

from msgspec import Struct


class JobPaths(Struct, kw_only=True):
    """The folders on the host that a job uses, apart from its workspace."""

    project: Path  # The folder of lanes.yaml in the checkout.
    state: Path  # The project's `.lanes` folder.
    run_folder: Path  # The folder of the whole run.
    folder: Path  # The job's own folder in the run folder. What is written here is kept.
    scratch: Path  # The job's private temporary folder, which teardown removes.
    baseline: Path | None = None  # The folder of the run that --baseline names.
    keep_tmpdir: bool = False  # A process in `keep_processes` outlives the job, and still uses the job's TMPDIR.

    @property
    def needs(self) -> Path:
        """The folder for the artifacts of the jobs that this one waits for, which it knows as `$LANES_NEEDS`."""
        return self.scratch / "needs"
