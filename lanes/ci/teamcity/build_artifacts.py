"""Publishes the run's reports, job folders, images and videos as artifacts of the build, within TeamCity's limits.

Room is reserved first for the reports, and then for the zips, which hold every file of every job. Images and videos are
also published as separate files while room is left, because only then can TeamCity show them with a test.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lanes.ci.teamcity.artifact_limits import ArtifactLimits
from lanes.ci.teamcity.artifact_uploads import ARTIFACT_FOLDER, Uploads
from lanes.ci.teamcity.media_attachments import NO_TEST, Owner
from lanes.ci.teamcity.service_messages import Flow
from lanes.ci.teamcity.suite_messages import SuiteReporter
from lanes.ci.teamcity.zip_layout import PlannedZip, ZipLayout
from lanes.publish.staging import IMAGES, JobArchive, job_contents
from lanes.publish.upload import REPORTS
from lanes.report.html.json_element import json_element
from lanes.report.styled_lines import labelled_paragraph
from lanes.results import JobResult

MAX_ATTACHMENTS_PER_TEST = 200


class _MediaFile(NamedTuple):
    """An image or a video that is in a zip, and waits to be published as a separate file too."""

    job_dir: str
    name: str  # This is the file's path in the job's folder.
    file: Path
    owner: Owner
    suite: SuiteReporter

    def publishing_order(self) -> tuple[bool, bool, int]:
        """Sort the files of failed tests first, and those of no test last. Tests of one kind take turns."""
        return not self.owner.failed, not self.owner.test_name, self.owner.position


class ArtifactPublisher:
    """Decides what is published, and when.

    A stopped build may leave Lanes no time, so zips and the media of failed tests are published as jobs finish. Other
    media wait for the end of the run, when it is known how much room the failed tests have left.
    """

    def __init__(self, flow: Flow, run_folder: Path, job_count: int, limits: ArtifactLimits) -> None:
        self._flow = flow
        self._run_folder = run_folder
        self._limits = limits
        self._uploads = Uploads(flow)
        self._layout = ZipLayout(job_count, limits)
        self._unfinished_jobs = job_count
        self._zip_count = 0
        self._media_count = 0
        self._new_zips: list[PlannedZip] = []
        self._new_media: list[_MediaFile] = []
        self._postponed_zips: list[PlannedZip] = []
        self._postponed_media: list[_MediaFile] = []
        self._oversized_zips: dict[str, Path] = {}  # The values are the folders in which the zips are staged.

    def add_job(self, job: JobResult) -> dict[str, Path]:
        """Assign a finished job's files to zips, and return its images and videos by their paths in its folder."""
        self._unfinished_jobs -= 1
        media: dict[str, Path] = {}
        if not job.dir:
            return media
        for name, content in job_contents(self._run_folder, job.dir).items():
            if isinstance(content, JobArchive):
                self._new_zips += self._layout.add_job(job.dir, content.files)
            else:
                media[name.removeprefix(f"{job.dir}/")] = content
        return media

    def add_media(
        self, job: JobResult, media: Mapping[str, Path], owners: Mapping[str, Owner], suite: SuiteReporter
    ) -> None:
        """Queue the files that `add_job` has returned. Once published, each is attached to its owner in `suite`."""
        for name, file in media.items():
            self._new_media.append(_MediaFile(job.dir, name, file, owners.get(name, NO_TEST), suite))

    def publish_early(self) -> None:
        """Publish the complete zips, and the media of failed tests, of which each job may have an equal share."""
        zips, self._new_zips = self._new_zips, []
        for planned in zips:
            try:
                self._publish_zip(planned)
            except OSError:  # An error here would keep the reports from being published, so try again after them.
                self._postponed_zips.append(planned)
        media, self._new_media = sorted(self._new_media, key=_MediaFile.publishing_order), []
        share = self._room_for_media(self._layout.max_zip_count) // (self._unfinished_jobs + 1)
        early_count = min(share, sum(one.owner.failed for one in media))
        try:
            self._publish_media(media[:early_count], share)
        except OSError:
            early_count = 0
        self._postponed_media += media[early_count:]

    def publish_the_rest(self) -> None:
        """Publish the reports, and then everything that has not been published yet."""
        self._publish_reports()
        for planned in (*self._new_zips, *self._layout.close_group(), *self._postponed_zips):
            self._publish_zip(planned)
        media = sorted(self._postponed_media + self._new_media, key=_MediaFile.publishing_order)
        room = self._room_for_media(self._zip_count)
        self._publish_media(media, room)
        if len(media) > room:
            self._warn(
                f"TeamCity takes {self._limits.max_count:,} artifacts for a build by default, "
                f"so {len(media) - room:,} of the images and videos are only in the zip files."
            )
        for name, batch_folder in self._oversized_zips.items():
            self._warn(
                f"{ARTIFACT_FOLDER}/{name} is larger than the {self._limits.max_bytes // 2**20} MB that TeamCity takes "
                "by default. If the server refuses it, raise its setting 'Maximum build artifact file size'."
            )
            self._uploads.start(batch_folder)

    def _room_for_media(self, zip_count: int) -> int:
        """Return how many more images and videos can be separate files, if the build has this many zips."""
        return self._limits.usable_count - len(REPORTS) - zip_count - self._media_count

    def _publish_reports(self) -> None:
        """Publish the run's reports. The published copy of `report.html` links into the zips."""
        reports = {name: self._run_folder / name for name in REPORTS if (self._run_folder / name).is_file()}
        if not reports:
            return
        batch_folder = self._uploads.stage(reports)
        if "report.html" in reports:
            with (batch_folder / "report.html").open("ab") as page:
                page.write(json_element(b"zips", self._layout.zips_by_path))
        self._uploads.start(batch_folder)

    def _publish_zip(self, planned: PlannedZip) -> None:
        """Write and publish a zip. One that is too large goes last, so that its refusal cannot hold up the others."""
        batch_folder = self._uploads.stage({planned.name: JobArchive(planned.files)})
        self._zip_count += 1
        if self._is_too_large(batch_folder / planned.name):
            self._oversized_zips[planned.name] = batch_folder
        else:
            self._uploads.start(batch_folder)

    def _publish_media(self, media: Sequence[_MediaFile], room: int) -> None:
        """Publish the first `room` of the files separately, and attach all of them to their tests."""
        separate = {f"{one.job_dir}/{one.name}": one.file for one in media[:room] if not self._is_too_large(one.file)}
        if separate:
            self._uploads.start(self._uploads.stage(separate))
            self._media_count += len(separate)
        for one in media:
            if one.owner.test_name and one.owner.position < MAX_ATTACHMENTS_PER_TEST:
                self._attach(one, is_separate=f"{one.job_dir}/{one.name}" in separate)

    def _attach(self, media: _MediaFile, is_separate: bool) -> None:
        """Show a separate file with its test, or give the test a link to the file in its zip.

        TeamCity documents a path into a zip only for the type `artifact`:
        https://www.jetbrains.com/help/teamcity/reporting-test-metadata.html#Links+to+Build+Artifacts
        """
        if is_separate:
            kind = "image" if media.file.suffix.lower() in IMAGES else "video"
            path = f"{media.job_dir}/{media.name}"
        else:
            kind = "artifact"
            path = "!/".join(self._layout.locate(media.job_dir, media.name))
        media.suite.attach(media.owner.test_name, kind, f"{ARTIFACT_FOLDER}/{path}")

    def _is_too_large(self, file: Path) -> bool:
        return file.stat().st_size > self._limits.max_bytes

    def _warn(self, text: str) -> None:
        self._flow.write_lines(labelled_paragraph("lanes", text), "WARNING")
