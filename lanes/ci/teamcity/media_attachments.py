"""Decides which test each of a job's images and videos belongs to, so that TeamCity can show it with that test."""

import os
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from lanes.results import Case

MIN_TEST_NAME_LENGTH = 6  # A shorter test name could appear in a file's path by chance.
_ARTIFACTS = "artifacts/"  # Only the files in this part of a job's folder can belong to a test.

# A test names a file by printing `[[ATTACHMENT|path]]`.
_ATTACHMENT_MARKER = re.compile(r"\[\[ATTACHMENT\|([^\]\n]+)\]\]")


class Owner(NamedTuple):
    """The test that an image or a video belongs to."""

    test_name: str
    failed: bool  # The test failed, even if it then passed on a retry.
    position: int = 0  # How many of the test's files come before this one.


NO_TEST = Owner("", failed=False)


class _Score(NamedTuple):
    """How well a test matches a file. Scores compare as tuples, so an earlier field outweighs all later ones."""

    named_in_output: bool  # The test's output has an attachment marker for the file.
    name_length_in_path: int  # This is the length of the test's name if the file's path contains it, and 0 otherwise.
    failed_or_job: bool  # The test failed, or it is the case that represents the whole job.


_NO_MATCH = _Score(False, 0, False)


class AttachmentMatcher:
    """Assigns each of a job's images and videos to the test that matches it best. The earlier test wins a tie."""

    def __init__(self, names: Iterable[str]) -> None:
        """`names` are the paths of the images and videos in the job's folder."""
        self._paths = [name.removeprefix(_ARTIFACTS) for name in names if name.startswith(_ARTIFACTS)]
        # A job can have thousands of both tests and files. These indexes avoid comparing each test with each file.
        self._paths_by_file_name: defaultdict[str, list[str]] = defaultdict(list)
        for path in self._paths:
            self._paths_by_file_name[os.path.basename(path)].append(path)
        normalized_lines = [f"{_normalize(path)}\n" for path in self._paths]
        self._normalized_text = "".join(normalized_lines)
        self._line_ends = list(accumulate(map(len, normalized_lines)))
        self._best_scores: dict[str, _Score] = {}
        self._best_owners: dict[str, Owner] = {}
        self._default_owner: Owner | None = None  # This test gets the files that no test matches.

    def add_test(self, case: Case, test_name: str, represents_job: bool = False) -> None:
        """Assign the test each file that it matches better than all earlier tests.

        `test_name` is the name under which TeamCity knows the test.
        """
        if not self._paths:
            return
        failed = case.status in ("failed", "error")
        owner = Owner(test_name, failed or case.flaky)
        if self._default_owner is None and (failed or represents_job):
            self._default_owner = owner
        name = _normalize(case.id.rpartition("::")[2] or case.name)
        named_in_output = set(self._paths_named_in(case.output))
        with_name = set(self._paths_containing(name))
        for path in named_in_output | with_name:
            score = _Score(
                named_in_output=path in named_in_output,
                name_length_in_path=len(name) if path in with_name else 0,
                failed_or_job=failed or represents_job,
            )
            if score > self._best_scores.get(path, _NO_MATCH):
                self._best_scores[path] = score
                self._best_owners[path] = owner

    def owners(self) -> dict[str, Owner]:
        """Return the owner of each file that has one, by the file's path in the job's folder.

        Among the files of one test, those that match it come before those that it gets by default.
        """
        owners = {}
        file_counts: Counter[str] = Counter()
        for path in sorted(self._paths, key=lambda path: path not in self._best_owners):
            if owner := self._best_owners.get(path, self._default_owner):
                owners[_ARTIFACTS + path] = owner._replace(position=file_counts[owner.test_name])
                file_counts[owner.test_name] += 1
        return owners

    def _paths_named_in(self, output: str) -> Iterator[str]:
        """Yield the files that the attachment markers in a test's output name. Either path may be the longer one."""
        for marked in _ATTACHMENT_MARKER.findall(output):
            named = f"/{os.path.normpath(marked)}"
            for path in self._paths_by_file_name.get(os.path.basename(named), ()):
                if named.endswith(f"/{path}") or f"/{path}".endswith(named):
                    yield path

    def _paths_containing(self, normalized_name: str) -> Iterator[str]:
        """Yield the files whose normalized paths contain a test's normalized name."""
        if len(normalized_name) < MIN_TEST_NAME_LENGTH:
            return
        start = 0
        while (found := self._normalized_text.find(normalized_name, start)) >= 0:
            index = bisect_right(self._line_ends, found)
            yield self._paths[index]
            start = self._line_ends[index]


def _normalize(text: str) -> str:
    """Return only the text's letters and digits, in lower case.

    Tools replace the other characters in different ways when they make a file name from a test's name.
    """
    return re.sub(r"[\W_]+", "", text).lower()
