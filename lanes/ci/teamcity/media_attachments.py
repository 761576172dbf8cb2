"""Decides which test each of a job's images and videos belongs to, so that TeamCity can show it with that test."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from lanes.ci.teamcity.build_artifacts import ARTIFACT_FOLDER
from lanes.publish.staging import IMAGES, VIDEOS
from lanes.results import Case, JobResult

MAX_ATTACHMENTS_PER_JOB = 200
MIN_TEST_NAME_LENGTH = 6  # A shorter test name could appear in a file's path by chance.

# A test names a file by printing `[[ATTACHMENT|path]]`.
_ATTACHMENT_MARKER = re.compile(r"\[\[ATTACHMENT\|([^\]\n]+)\]\]")


class Attachment(NamedTuple):
    """An image or a video to show with a test."""

    test_name: str
    kind: Literal["image", "video"]
    path: str  # This is the file's path among the build's artifacts.


class _Score(NamedTuple):
    """How well a test matches a file. Scores compare as tuples, so an earlier field outweighs all later ones."""

    named_in_output: bool  # The test's output has an attachment marker for the file.
    name_length_in_path: int  # This is the length of the test's name if the file's path contains it, and 0 otherwise.
    failed_or_job: bool  # The test failed, or it is the case that represents the whole job.


_NO_MATCH = _Score(False, 0, False)


class AttachmentMatcher:
    """Assigns each of a job's images and videos to the test that matches it best. The earlier test wins a tie."""

    def __init__(self, job: JobResult) -> None:
        self._published_folder = f"{ARTIFACT_FOLDER}/{job.dir}/artifacts"
        paths = [artifact.path for artifact in job.artifacts if _extension(artifact.path) in IMAGES | VIDEOS]
        self._normalized_paths = {path: _normalize(path) for path in paths[:MAX_ATTACHMENTS_PER_JOB]}
        self._best_scores: dict[str, _Score] = {}
        self._best_tests: dict[str, str] = {}

    def add_test(self, case: Case, test_name: str, represents_job: bool = False) -> None:
        """Score the test against every file, and assign it each file that it matches better than all earlier tests.

        `test_name` is the name under which TeamCity knows the test.
        """
        if not self._normalized_paths:
            return
        named_paths = [f"/{os.path.normpath(path)}" for path in _ATTACHMENT_MARKER.findall(case.output)]
        name = _normalize(case.id.rpartition("::")[2] or case.name)
        for path, normalized_path in self._normalized_paths.items():
            name_is_in_path = len(name) >= MIN_TEST_NAME_LENGTH and name in normalized_path
            score = _Score(
                named_in_output=any(named.endswith(f"/{path}") or f"/{path}".endswith(named) for named in named_paths),
                name_length_in_path=len(name) if name_is_in_path else 0,
                failed_or_job=represents_job or case.status in ("failed", "error"),
            )
            if score > self._best_scores.get(path, _NO_MATCH):
                self._best_scores[path] = score
                self._best_tests[path] = test_name

    def attachments(self) -> Iterator[Attachment]:
        """Yield an attachment for each file that matched some test."""
        for path, test_name in self._best_tests.items():
            published_path = f"{self._published_folder}/{path}"
            yield Attachment(test_name, "image" if _extension(path) in IMAGES else "video", published_path)


def _extension(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def _normalize(text: str) -> str:
    """Return only the text's letters and digits, in lower case.

    Tools replace the other characters in different ways when they make a file name from a test's name.
    """
    return re.sub(r"[\W_]+", "", text).lower()
