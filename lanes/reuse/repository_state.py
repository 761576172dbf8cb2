"""Reads the state of the whole repository, on which a test file depends if it may use files unseen."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator

from lanes.cache.cache_key import Uncacheable
from lanes.cache.digests import Digests, FileState
from lanes.cache.file_kinds import holds_users_files, is_source, is_tool_cache_file
from lanes.cache.output_files import match_outputs
from lanes.cache.pass_store import store_in
from lanes.cache.source_tree import SourceTree, project_top
from lanes.engine.job_paths import JobPaths
from lanes.errors import JobError
from lanes.globs import matches
from lanes.injected.file_accesses import listing
from lanes.system.file_status import file_signature
from lanes.system.value_digest import digest_of

_MAX_IGNORED_ENTRIES = 100_000


def read_repository(
    paths: JobPaths,
    inputs: Collection[str],
    output_globs: Iterable[str],
    excluded_folders: Collection[str],
    copied_at: float | None,
) -> dict[str, FileState] | None:
    """Return the state of each file that a test may use unseen, or None if some cannot be read.

    Those are the repository's files, the job's `inputs`, and the files in $LANES_NEEDS. The job's outputs are left out.
    Ignored data may be huge, so its size and times stand in for its content.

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
        if copied_at is None:  # A copy has no ignored data.
            for name, status in _ignored_data(tree, excluded_folders):
                if name not in states and name not in outputs:
                    states[name] = (file_signature(status).hex(), status.st_ctime_ns)
        else:
            times = [time for _, time in states.values()] + [(top / name).stat().st_mtime_ns for name in tree.folders]
            if max(times, default=0) >= copied_at * 1e9:
                return None
        for label, folder, globs in (("input", paths.project, inputs), ("needs", paths.needs, ["**"])):
            found = digests.read_states(folder, matches(folder, globs) if folder.exists() else (), label)
            states.update({f"{label}:{name}": state for name, state in found.items()})
    except (Uncacheable, JobError, OSError):
        return None
    return states


def _ignored_data(tree: SourceTree, excluded_folders: Collection[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the name and status of each ignored file that is not in a tool's cache or an installed package.

    Raise `Uncacheable` if there are too many, as behind a link to the top of the file system.
    """
    names = list(tree.ignored)
    seen_folders = set()  # Links may lead in a circle.
    for name in names:  # The loop adds the entries of each folder to the list.
        if len(names) > _MAX_IGNORED_ENTRIES:
            raise Uncacheable("git ignores too many files")
        path = f"{tree.top}/{name}"
        try:
            status = os.stat(path)
        except OSError:  # It is a link that leads nowhere, or the job cannot reach it either.
            continue
        if stat.S_ISREG(status.st_mode) and not is_tool_cache_file(name):
            yield name, status
        elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in seen_folders:
            seen_folders.add((status.st_dev, status.st_ino))
            if path not in excluded_folders and holds_users_files(path):
                names += [f"{name}/{entry.removesuffix('/')}" for entry in listing(path) or ()]


def digest_of_repository(states: dict[str, FileState] | None) -> str:
    """Return one digest of the files' contents, or an empty text if they are not known."""
    if states is None:
        return ""
    return digest_of(sorted((name, digest) for name, (digest, _) in states.items()))
