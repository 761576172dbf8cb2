"""Lets the cells of a matrix run together although all of them have `.coverage*` in their `artifacts`.

A glob in `artifacts` is usually claimed as a whole, because Lanes cannot tell which job wrote a match. For coverage
data it can: the data is either in the job's private folder, or in a file that the job's commands name. The job then
claims only those files, and the other jobs' data files are kept out of its artifacts.
"""

from collections.abc import Iterable

from msgspec import Struct

from lanes.plan.sharing.coverage_files import CoverageUse, is_data_glob
from lanes.plan.sharing.glob_overlap import overlaps_any


class CoverageArtifacts(Struct, frozen=True, kw_only=True):
    """The entries of a job's `artifacts` that are for coverage data, and that the job does not claim as a whole."""

    globs: frozenset[str]
    own_files: frozenset[str]  # Globs for the matches that the job is known to write in the checkout. It claims these.


def coverage_artifacts(artifacts: Iterable[str], use: CoverageUse, written: set[str]) -> CoverageArtifacts | None:
    """Return the job's artifacts for coverage data, or None if it has none whose origin its commands explain.

    `written` has globs for the files that the job's commands appear to write, apart from coverage.py's own.
    """
    own_files = written if use.private else written | use.globs
    globs = set()
    for glob in artifacts:
        if is_data_glob(glob, use.data_file) and overlaps_any(glob, own_files | use.globs):
            globs.add(glob)
    if not globs:
        return None
    matching = frozenset(path for path in own_files if overlaps_any(path, globs))
    return CoverageArtifacts(globs=frozenset(globs), own_files=matching)
