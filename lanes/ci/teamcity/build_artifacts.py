"""Hands files to TeamCity, and finds the test that each picture or video belongs to."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath

from lanes.ci.teamcity.service_messages import Flow
from lanes.publish.staging import IMAGES, VIDEOS, stage
from lanes.publish.upload import REPORTS
from lanes.results import Case, JobResult

TARGET = "lanes"  # the folder among the build's artifacts
MAX_ATTACHED = 200  # for each job
SHORTEST_NAME = 6  # a shorter test name is in a path by chance
LINKS_INTO_ZIPS = b'<meta name="job-folder-ending" content=".zip!">\n'  # read by the page's script

_ATTACHMENT = re.compile(r"\[\[ATTACHMENT\|([^\]\n]+)\]\]")


class Artifacts:
    """The upload runs in the background, so the staged files outlive Lanes. The agent empties its temporary folder."""

    def __init__(self, flow: Flow, run_folder: Path) -> None:
        self._flow = flow
        self._run_folder = run_folder

    def publish_job(self, job: JobResult) -> None:
        if job.dir and (self._run_folder / job.dir).is_dir():
            batch = self._staging / job.dir
            (batch / "jobs").mkdir(parents=True, exist_ok=True)
            self._publish(batch, stage(self._run_folder, job.dir, batch / "jobs"))

    def publish_reports(self) -> None:
        reports = {name: self._run_folder / name for name in REPORTS if (self._run_folder / name).is_file()}
        batch = self._staging / "reports"
        if page := reports.get("report.html"):
            batch.mkdir(exist_ok=True)
            reports[page.name] = batch / page.name
            reports[page.name].write_bytes(page.read_bytes() + LINKS_INTO_ZIPS)
        self._publish(batch, reports)

    def _publish(self, batch: Path, files: Mapping[str, Path]) -> None:
        """A rule has no escapes, so it names one folder and none of the files."""
        for name, file in files.items():
            if (staged := batch / name) != file:
                staged.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, staged)
        if files:
            self._flow.publish(os.fspath(batch), TARGET)

    @cached_property
    def _staging(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="lanes-teamcity-"))


class Gallery:
    """A job's pictures and videos. Each goes to the test with the best claim on it."""

    def __init__(self, job: JobResult) -> None:
        shown = (one.path for one in job.artifacts if PurePosixPath(one.path).suffix.lower() in IMAGES | VIDEOS)
        self._folder = f"{TARGET}/{job.dir}/artifacts"
        self._files = {path: _squeezed(path) for path in list(shown)[:MAX_ATTACHED]}
        self._claims: dict[str, tuple[tuple[bool, int, bool], str]] = {}

    def offer(self, case: Case, test: str, stands_for_job: bool = False) -> None:
        """A test claims a file by naming it in its output, by its name being in the path, or else by failing."""
        if not self._files:
            return
        named = [f"/{os.path.normpath(path)}" for path in _ATTACHMENT.findall(case.output)]
        name = _squeezed(case.id.rpartition("::")[2] or case.name)
        for path, squeezed in self._files.items():
            claim = (
                any(one.endswith(f"/{path}") or f"/{path}".endswith(one) for one in named),
                len(name) if len(name) >= SHORTEST_NAME and name in squeezed else 0,
                stands_for_job or case.status in ("failed", "error"),
            )
            if any(claim) and (path not in self._claims or claim > self._claims[path][0]):
                self._claims[path] = claim, test

    def attachments(self) -> Iterator[tuple[str, str, str]]:
        for path, (_, test) in self._claims.items():
            yield test, "image" if PurePosixPath(path).suffix.lower() in IMAGES else "video", f"{self._folder}/{path}"


def _squeezed(text: str) -> str:
    """Tools spell a test's name in many ways when they make a file name of it."""
    return re.sub(r"[\W_]+", "", text).lower()
