"""Publishes job folders and the run's reports as artifacts of the TeamCity build."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from lanes.ci.teamcity.service_messages import Flow
from lanes.publish.staging import stage
from lanes.publish.upload import REPORTS
from lanes.results import JobResult

ARTIFACT_FOLDER = "lanes"  # Everything that Lanes publishes goes into this folder of the build's artifacts.

# Each job folder is published as a zip, and TeamCity serves a file inside it as `folder.zip!/file`. This tag is
# appended to report.html, and makes the page's script write its links in that form.
# See https://www.jetbrains.com/help/teamcity/including-third-party-reports-in-the-build-results.html
ZIP_LINKS_META_TAG = b'<meta name="job-folder-ending" content=".zip!">\n'


class ArtifactPublisher:
    """Copies files to a staging folder, and tells TeamCity to upload them from there.

    The staging folder is never removed, because TeamCity uploads in the background and may finish after Lanes exits.
    The agent empties its temporary folder after the build. See
    https://www.jetbrains.com/help/teamcity/service-messages.html#Publishing+Artifacts+While+Build+is+in+Progress
    """

    def __init__(self, flow: Flow, run_folder: Path) -> None:
        self._flow = flow
        self._run_folder = run_folder

    def publish_job(self, job: JobResult) -> None:
        """Publish the job's folder as a zip, and its images and videos as separate files too."""
        if job.dir and (self._run_folder / job.dir).is_dir():
            batch_folder = self._staging_folder / job.dir
            (batch_folder / "jobs").mkdir(parents=True, exist_ok=True)
            self._publish(batch_folder, stage(self._run_folder, job.dir, batch_folder / "jobs"))

    def publish_reports(self) -> None:
        """Publish the run's reports. The published copy of `report.html` links into the jobs' zips."""
        reports = {name: self._run_folder / name for name in REPORTS if (self._run_folder / name).is_file()}
        batch_folder = self._staging_folder / "reports"
        if page := reports.get("report.html"):
            batch_folder.mkdir(exist_ok=True)
            staged_page = batch_folder / "report.html"
            staged_page.write_bytes(page.read_bytes() + ZIP_LINKS_META_TAG)
            reports["report.html"] = staged_page
        self._publish(batch_folder, reports)

    def _publish(self, batch_folder: Path, files: Mapping[str, Path]) -> None:
        """Copy each file into `batch_folder` under its published name, then publish that whole folder.

        The files are not named one by one, because an artifact rule has no way to escape a comma, `*` or `=>`:
        https://www.jetbrains.com/help/teamcity/configuring-general-settings.html#Artifact+Paths
        """
        for name, file in files.items():
            staged_file = batch_folder / name
            if staged_file != file:
                staged_file.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, staged_file)
        if files:
            self._flow.publish_artifacts(os.fspath(batch_folder), ARTIFACT_FOLDER)

    @cached_property
    def _staging_folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="lanes-teamcity-"))
