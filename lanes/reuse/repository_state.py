"""Reads the state of the whole repository, on which a test file depends if it may use files unseen."""

import os
from collections.abc import Collection, Iterable

from lanes.cache.cache_key import Uncacheable
from lanes.cache.digests import Digests, FileState
from lanes.cache.file_kinds import is_source
from lanes.cache.output_files import match_outputs
from lanes.cache.pass_store import store_in
from lanes.cache.source_tree import SourceTree, project_top
from lanes.engine.job_paths import JobPaths
from lanes.errors import JobError
from lanes.globs import matches
from lanes.system.value_digest import digest_of


def read_repository(
    paths: JobPaths,
    inputs: Collection[str],
    output_globs: Iterable[str],
    excluded_folders: Collection[str],
    copied_at: float | None,
) -> dict[str, FileState] | None:
    """Return the state of each file that the result cache would count, or None if some cannot be read.

    Those are the repository's files, the job's `inputs`, and the files in $LANES_NEEDS. Declared outputs are left out.

    `copied_at` is the time from which a job's copy of the repository was made. If a file has changed since then, the
    copy may differ from the checkout, so the result is None.
    """
    digests = Digests(store_in(paths.state).state_folder / "digests")
    try:
        top = project_top(paths.project)
        tree = SourceTree(top, excluded_folders)
        declared = match_outputs(paths.project, output_globs, excluded_folders)
        outputs = {os.path.relpath(paths.project.resolve() / name, top) for name in declared if not is_source(name)}
        others = [name for name in (*tree.untracked, *tree.ignored_sources) if name not in outputs]
        states = digests.read_states(top, [*tree.tracked, *others, *tree.links])
        if copied_at is not None:
            times = [time for _, time in states.values()] + [(top / name).stat().st_mtime_ns for name in tree.folders]
            if max(times, default=0) >= copied_at * 1e9:
                return None
        for label, folder, globs in (("input", paths.project, inputs), ("needs", paths.needs, ["**"])):
            found = digests.read_states(folder, matches(folder, globs) if folder.exists() else (), label)
            states.update({f"{label}:{name}": state for name, state in found.items()})
    except (Uncacheable, JobError, OSError):
        return None
    return states


def digest_of_repository(states: dict[str, FileState] | None) -> str:
    """Return one digest of the files' contents, or an empty text if they are not known."""
    if states is None:
        return ""
    return digest_of(sorted((name, digest) for name, (digest, _) in states.items()))
