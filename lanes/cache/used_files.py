"""Holds the state of the files that an observed job has used, and finds those that have changed since.

A file's name is its path from the project's folder if it moves with the checkout, and otherwise its absolute path.
"""

import os
from collections.abc import Iterable

import msgspec

from lanes.cache.cache_key import Parts, describe_changes, escape_names
from lanes.cache.file_roles import FileRoles
from lanes.cache.job_memory import change_mark, version_of
from lanes.cache.job_scope import JobScope
from lanes.cache.key_parts import git_state_digests
from lanes.cache.path_resolver import is_within
from lanes.injected.file_accesses import stamp
from lanes.system.filesystem import is_readable
from lanes.system.value_digest import digest_of

ABSENT = ""
_UNREADABLE = "unreadable"


class Listing(msgspec.Struct, array_like=True):
    """The entries of a folder, each with its kind."""

    counted: dict[str, str]
    left_out: list[str]  # These, such as `__pycache__`, may come and go.
    wanted_endings: list[str]  # With one of these endings, even a log or another job's output counts.


class UsedFiles(msgspec.Struct):
    """What one run of a job has used, apart from what its key covers."""

    top: str  # The repository lay here.
    states: dict[str, str]  # The digest of each file, folder and link, or `ABSENT`.
    listings: dict[str, Listing]
    outputs: dict[str, str]  # The digest of each file that the job makes itself, and that a new run may use as it is.
    git: dict[str, str]  # The digests of git's history, if the job has read that.
    # The `change_mark` of each other path that the job has used in the checkout, such as a tool's cache or an output.
    # Such a path starts to count when it becomes a part of the repository.
    exempt: dict[str, str]

    def fingerprint(self) -> str:
        """Return a digest that is the same for two runs on the same inputs, wherever their checkouts lie.

        Absent paths are left out, because many are above the checkout or have random names. A job that finds one of
        them in another run has that file among the others.
        """
        present = sorted((name, state) for name, state in self.states.items() if state != ABSENT)
        listings = sorted((name, sorted(listing.counted.items())) for name, listing in self.listings.items())
        return digest_of((present, listings, self.git))

    def names(self) -> bytes:
        """Return every name in the record, for the search for secrets."""
        names = [*self.states, *self.outputs, *self.listings, *self.exempt]
        for listing in self.listings.values():
            names += [*listing.counted, *listing.left_out]
        return os.fsencode("\n".join(names))


def read_states(scope: JobScope, names: Iterable[str], purpose: str = "used files") -> dict[str, str]:
    """Return the state of each named file, folder or link. Each `purpose` has a separate digest index."""
    states = dict.fromkeys(names, ABSENT)
    try:
        return states | scope.read_digests(states, purpose)
    except OSError:
        # A job may look at what it must not read, as at another user's folder on the PATH.
        unreadable = {name: _UNREADABLE for name in states if _is_unreadable(os.path.join(scope.root, name))}
        return states | scope.read_digests(states.keys() - unreadable.keys(), purpose) | unreadable


def _is_unreadable(path: str) -> bool:
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True
    return os.path.isfile(path) and not is_readable(path)


def read_entries(folder: str) -> dict[str, str]:
    """Return the kind of each entry of a folder. A folder that is absent or cannot be listed has none."""
    try:
        with os.scandir(folder) as entries:
            return {entry.name: _kind_of(entry) for entry in entries}
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}


def _kind_of(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return "link"
    return "folder" if entry.is_dir() else "file"


def changed_inputs(used: UsedFiles, scope: JobScope, roles: FileRoles) -> list[str]:
    """Return a phrase for each used file that has changed, such as "src/app.py changed". This may raise `OSError`."""
    states = read_states(scope, used.states)
    old: Parts = {"git": used.git}
    new: Parts = {"git": git_state_digests(scope.top) if used.git else {}}
    if states != used.states:
        old["files"] = _present(used.states)
        new["files"] = _present(states)
    for name, listing in used.listings.items():
        entries = _counted_entries(roles.path_of(name), listing, roles)
        if entries != listing.counted:
            old[f"in {name}"] = _by_path(name, listing.counted)
            new[f"in {name}"] = _by_path(name, entries)
    new["repository"] = dict.fromkeys(_no_longer_exempt(used, roles), "")
    if used.top != roles.top:
        old["neighbours"], new["neighbours"] = _compare_neighbours(used, scope, roles.top)
    return describe_changes(escape_names(old), escape_names(new))


def changed_outputs(used: UsedFiles, scope: JobScope, roles: FileRoles) -> list[str]:
    """Return a phrase for each of the job's outputs that something other than a job has changed.

    A missing output would be made anew, and so would one that a job has left on another branch.
    """
    changed = {}
    for name, state in _present(read_states(scope, used.outputs, "used outputs")).items():
        if state != used.outputs[name]:
            now = stamp(roles.path_of(name))
            if now and version_of(now) not in roles.memory.versions_left(name):
                changed[f"its output {name}"] = state
    return describe_changes(escape_names({"": dict.fromkeys(changed, ABSENT)}), escape_names({"": changed}))


def _no_longer_exempt(used: UsedFiles, roles: FileRoles) -> list[str]:
    """Return the exempt paths that have changed and are in the repository now. Only a change makes this list it."""
    names = []
    for name, mark in used.exempt.items():
        state = stamp(f"{roles.root}/{name}")
        if state and change_mark(state) != mark and roles.is_in_repository(name):
            names.append(name)
    return names


def _counted_entries(folder: str, stored: Listing, roles: FileRoles) -> dict[str, str]:
    entries = read_entries(folder)
    for name in entries.keys() - stored.counted.keys():
        if name in stored.left_out or not roles.counts_in_listing(folder, name, stored.wanted_endings):
            del entries[name]
    return entries


def _compare_neighbours(used: UsedFiles, scope: JobScope, top: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return the old and the new states of the files that lie around a moved checkout as used paths lay around the old.

    A tool that searches the parent folders for its settings, or builds a path from its own, would now use these.
    """
    old = {}
    old_folder, new_folder = os.path.dirname(used.top), os.path.dirname(top)
    remaining = [name for name in used.states if name.startswith("/")]
    while old_folder != "/" and old_folder != new_folder:
        for name in remaining:
            if is_within(name, old_folder):
                old[os.path.join(new_folder, name[len(old_folder) + 1 :])] = used.states[name]
        remaining = [name for name in remaining if not is_within(name, old_folder)]
        old_folder, new_folder = os.path.dirname(old_folder), os.path.dirname(new_folder)
    new = _present(read_states(scope, old.keys() - used.states.keys(), "neighbours"))
    return _present({name: old[name] for name in new}), new


def _present(states: dict[str, str]) -> dict[str, str]:
    return {name: state for name, state in states.items() if state != ABSENT}


def _by_path(folder: str, entries: dict[str, str]) -> dict[str, str]:
    return {os.path.normpath(f"{folder}/{name}"): kind for name, kind in entries.items()}
