"""Decides which of the paths that an observed job has used are its inputs, and records their states."""

import os
import re
import stat
import tempfile
from functools import cached_property

import lanes
from lanes.cache.cache_key import Uncacheable
from lanes.cache.dependencies import Dependencies
from lanes.cache.file_roles import FileRoles
from lanes.cache.file_uses import FileUses, Use
from lanes.cache.job_memory import change_mark, is_folder, version_of
from lanes.cache.key_parts import git_state_digests
from lanes.cache.listed_folders import ListedFolders
from lanes.cache.path_resolver import Place, is_within
from lanes.cache.used_files import UsedFiles, read_states
from lanes.injected.file_accesses import stamp
from lanes.secrets.masker import Masker
from lanes.text import list_briefly

_LANES_PACKAGE = os.path.realpath(os.path.dirname(lanes.__file__))  # The key has the version of Lanes.
# Neither Python's nor pytest's cache spares a tool the reading of a folder, or of a file that it does not then look at.
_HARMLESS_CACHES = ("/__pycache__", "/.pytest_cache")
# No tool checks these against their sources, so they are inputs of a job that reads them and does not write them.
_UNCHECKED_CACHES = (".egg-info", "/.eggs", "/.benchmarks", "/.idea", "/.ipynb_checkpoints")
# In a git folder, these hold the history. The settings, which differ in every clone, are not among them.
_GIT_HISTORY = re.compile(r"/(HEAD|packed-refs|shallow)$|/(refs|objects|reftable)/")
# uv keeps the wheel of a local project until pyproject.toml changes, and does not look at its other files:
# https://docs.astral.sh/uv/concepts/cache/#dynamic-metadata
_WHEEL_OF_UV = re.compile(r"/sdists-v\d+/path/\w+/[\w-]+/[^/-]+(-[^/-]+){4,5}$")
_ENVIRONMENT_OF_UV = re.compile(r"/environments-v\d+/")  # `uvx` and `uv run --with` keep such a wheel installed here.


class ObservedInputs:
    """Sorts the uses of one run of a job. `after` is what the job depends on, read after that run."""

    def __init__(self, uses: FileUses, after: Dependencies, roles: FileRoles, started: int) -> None:
        self.blind_spots: list[str] = []  # Each clause says why the job may depend on other files of the repository.
        self._uses = uses
        self._after = after
        self._scope = after.scope
        self._roles = roles
        self._started = started
        self._inputs: dict[str, Use] = {}
        self._outputs: dict[str, Use] = {}
        self._in_checkout: dict[str, Use] = {}  # These are all the uses at which the repository could have a file.
        self._folders = ListedFolders(uses, roles)
        self._reads_history = False
        # The job has consulted what an earlier run left, so it may have looked at a file's time in place of reading it.
        self._is_incremental = self._scope.commands.has_any("make")
        # Bash looks at the folder that its caller was in before, which is in no key.
        self._previous_folder = os.path.realpath(self._scope.env.get("OLDPWD", "/"))
        self._temp_folder = os.path.realpath(tempfile.gettempdir())
        self._named_files = self._scope.named_files()
        self._sites = tuple(f"{site}/" for site in after.covered_sites)
        self._written_caches = {roles.cache_folder_of(path) for path, use in uses.by_path.items() if use.is_written}
        for use in uses.by_path.values():
            self._sort(use)
        if self._is_incremental:
            self._add_earlier_sources()
        self._rewritten = {name for name, use in self._inputs.items() if uses.is_rewritten_in_place(use)}
        # A job that opens a file for writing may only read it, as SQLite does, while somebody else changes it.
        self._first_rewritten = self._rewritten.difference(roles.memory.own.rewritten)

    def remember_outputs(self, masker: Masker) -> None:
        """Store which files the job has made, and from what. A later run that finds them up to date skips that."""
        memory = self._roles.memory
        outputs = {}
        for name, version in memory.own.outputs.items():
            if name not in self._inputs and os.path.lexists(self._roles.path_of(name)):
                outputs[name] = version
        outputs |= {name: version_of(use.state) for name, use in self._outputs.items() if use.state}
        sources = {}
        for name, use in self._inputs.items():
            if is_within(use.place.path, self._roles.top):
                sources[name] = use.is_listed
        rewritten = sorted(self._rewritten)
        if masker and masker.holds(os.fsencode("\n".join([*outputs, *sources, *rewritten]))):
            outputs, sources, rewritten = {}, {}, []
        if (outputs, sources, rewritten) != (memory.own.outputs, memory.own.sources, memory.own.rewritten):
            memory.own.outputs, memory.own.sources, memory.own.rewritten = outputs, sources, rewritten
            memory.save()

    def record(self, is_narrow: bool) -> UsedFiles:
        """Return the states of the inputs. Without `is_narrow`, leave out the files in the whole repository's key.

        Raise `Uncacheable` if an input has changed since the job used it.
        """
        inputs = {name: use for name, use in self._inputs.items() if not self._was_only_passed_by(name, use)}
        # A folder that the job has made may get other files, which `mkdir -p` leaves in place.
        folders = {name: use for name, use in (inputs | self._outputs).items() if self._depends_on_entries(use)}
        listings = {name: self._folders.read_listing(use) for name, use in folders.items()}
        in_key = self._after.snapshot.files
        names = [name for name, use in inputs.items() if not is_within(self._roles.top, use.place.path)]
        states = read_states(self._scope, [name for name in names if is_narrow or name not in in_key])
        # A file in the whole repository's key is watched from before the job, and may be written again as it was.
        changed = [name for name in names if name not in in_key and self._uses.changed_since_first_use(inputs[name])]
        changed += [name for name in states.keys() & in_key.keys() if self._differs_from_snapshot(name, states[name])]
        changed += self._first_rewritten.difference(in_key)
        if changed:
            raise Uncacheable(f"{list_briefly(sorted(set(changed)))} changed while the job ran")
        reused = [name for name, use in self._outputs.items() if _may_be_reused(use)]
        return UsedFiles(
            top=self._roles.top,
            states=states,
            listings=listings,
            outputs=read_states(self._scope, reused, "used outputs"),
            git=git_state_digests(self._scope.top) if self._reads_history else {},
            exempt={name: change_mark(use.state) for name, use in self._in_checkout.items() if name not in inputs},
        )

    def _add_earlier_sources(self) -> None:
        """Add the paths from which earlier runs made what this run has reused. A run from scratch would read them.

        An example is a header that the Makefile does not list, which only the compiler opens.
        """
        for name, was_listed in self._roles.memory.own.sources.items():
            if use := self._inputs.get(name):
                use.is_listed |= was_listed
            elif name not in self._outputs:
                path = self._roles.path_of(name)
                state = stamp(path)
                self._sort(Use(Place(path), state, state, is_listed=was_listed))

    def _sort(self, use: Use) -> None:
        """Add a use to the inputs or to the outputs, or to neither if the key covers it or it cannot count."""
        roles = self._roles
        path = use.place.path
        name = roles.name_of(use.place)
        if roles.is_in_repository(name):
            self._inputs[name] = use
        elif self._never_counts(use):
            pass
        elif "/.git/" in f"{path}/" and (git_folder := self._own_git_folder(path)):
            self._add_git_file(name, path.removeprefix(git_folder), use)
        else:
            self._sort_other_file(name, use)

    def _sort_other_file(self, name: str, use: Use) -> None:
        """Sort a path that is ignored, absent or outside the repository."""
        roles = self._roles
        if is_within(use.place.path, roles.top):
            self._in_checkout[name] = use
        if self._is_in_tool_cache(name, use):
            pass
        elif self._uses.is_updated_in_place(use) and not roles.is_as_job_left_it(name, use.first_state):
            self._inputs[name] = use  # Nothing shows that the job could make this file. It counts as the job left it.
            self._is_incremental |= use.is_read
        elif self._uses.is_made_by_job(use) and not self._was_used_up(name, use):
            self._outputs[name] = use
            self._is_incremental |= use.is_read and use.first_state is not None and not use.is_overwritten_first
        elif use.state is None and self._is_temporary(use):
            pass
        elif roles.is_as_job_left_it(name, use.state):
            self._outputs[name] = use
            self._is_incremental |= not is_folder(use.state)
        elif use.state and stat.S_ISFIFO(use.state.mode) and use.is_read:
            self.blind_spots.append(f"it read from the named pipe {name}")
        else:
            self._inputs[name] = use

    def _never_counts(self, use: Use) -> bool:
        path = use.place.path
        if path == self._previous_folder and not use.is_listed and not is_within(path, self._roles.top):
            return True
        return (
            self._roles.belongs_to_lanes(path) or self._roles.belongs_to_machine(path) or self._is_covered_by_key(path)
        )

    def _is_covered_by_key(self, path: str) -> bool:
        """Return whether a path belongs to Lanes' code or to installed packages, which other parts of the key cover."""
        if path.endswith("/pyvenv.cfg"):  # This names the folder in which the environment was made.
            return any(site.startswith(path.removesuffix("pyvenv.cfg")) for site in self._sites)
        if is_within(path, _LANES_PACKAGE):
            return not is_within(path, self._roles.top)
        return f"{path}/".startswith(self._sites)

    def _own_git_folder(self, path: str) -> str | None:
        """Return the `.git` above `path` if that holds this repository's history, also for a linked worktree."""
        folder = f"{path}/".partition("/.git/")[0] + "/.git"
        if folder == f"{self._roles.top}/.git":
            return folder
        if not os.path.isfile(f"{self._roles.top}/.git"):
            return None
        own = os.fsdecode((self._scope.top / ".git").read_bytes()).removeprefix("gitdir: ").strip()
        return folder if is_within(os.path.realpath(self._scope.top / own), folder) else None

    def _add_git_file(self, name: str, inner: str, use: Use) -> None:
        """Count git's files by their meaning, because their bytes differ in every clone."""
        if inner.endswith("/index") and use.is_read:
            # With its untracked cache or a file system monitor, git does not look at all that its answer covers.
            self.blind_spots.append("it read git's index")
            self._reads_history = True
        elif inner.startswith("/modules/") and inner.endswith("/HEAD"):
            self._inputs[name] = use
        elif _GIT_HISTORY.search(inner) and use.is_read:
            self._reads_history = True
        elif inner.startswith(("/hooks/", "/info/")) and not use.is_written:
            self._inputs[name] = use

    def _is_in_tool_cache(self, name: str, use: Use) -> bool:
        """Return whether a file is in a tool's cache that the job uses as such, and note what follows from that."""
        path = use.place.path
        cache = self._roles.cache_folder_of(path)
        if not cache:
            return False
        was_there = self._uses.was_there_before(use)
        is_only_read = use.is_read and cache not in self._written_caches
        if is_only_read and (cache.endswith(_UNCHECKED_CACHES) or (was_there and name in self._named_files)):
            return False
        # A job that only runs a program in Cargo's `target` folder does not keep that up to date.
        is_build_folder = is_within(cache, self._roles.top) and not os.path.basename(cache).startswith((".", "_"))
        if is_build_folder and cache not in self._written_caches and os.path.exists(f"{cache}/CACHEDIR.TAG"):
            return path == cache
        if was_there and not is_folder(use.state) and not cache.endswith(_HARMLESS_CACHES):
            self._is_incremental = True
        if (was_there and _WHEEL_OF_UV.search(path)) or (_ENVIRONMENT_OF_UV.search(path) and self._names_project):
            self.blind_spots.append("uv may have taken a local project from its cache")
        return True

    @cached_property
    def _names_project(self) -> bool:
        """Whether the job's commands name a folder that holds a Python project."""
        folders = self._scope.commands.folders
        return any(os.path.exists(f"{folder}/{name}") for folder in folders for name in ("pyproject.toml", "setup.py"))

    def _was_used_up(self, name: str, use: Use) -> bool:
        """Return whether the job has read and removed a file that it had not made. A new run would not find that."""
        was_there = use.first_state is not None and use.first_state.ctime_ns < self._started
        is_removed = use.is_written and use.state is None
        return was_there and is_removed and use.is_read and name not in self._roles.memory.own.outputs

    def _is_temporary(self, use: Use) -> bool:
        """Return whether a path that is absent after the job would do no harm if it existed before the next run."""
        if use.is_overwritten_first:
            return True
        folder = self._uses.replaced_folder_above(use.place.path)
        if use.has_changed or not folder or is_within(folder, self._roles.top):
            return False
        return not os.path.isdir(folder)

    def _was_only_passed_by(self, name: str, use: Use) -> bool:
        """Return whether a job has met a log or another job's output in a listing, and has only asked for its kind."""
        path = use.place.path
        if use.is_read or use.is_listed or self._roles.is_in_repository(name) or not is_within(path, self._roles.top):
            return False
        folder, _, entry = path.rpartition("/")
        if self._uses.is_updated_in_place(use) or not (self._folders.has_visited_every_file(folder) and use.state):
            return False
        if self._is_incremental and not is_folder(use.state) and self._roles.is_output(name):
            return False
        return not self._folders.counts(folder, entry)

    def _depends_on_entries(self, use: Use) -> bool:
        """Return whether a folder's entries count. An incremental tool may take them from its cache by their time."""
        path = use.place.path
        if not is_folder(use.state) or path == self._temp_folder:
            return False
        return use.is_listed or (self._is_incremental and is_within(path, self._roles.top))

    def _differs_from_snapshot(self, name: str, state: str) -> bool:
        """Return whether a file of the repository has changed since the snapshot that was taken after the job."""
        is_folder_link = state.startswith("@")  # The snapshot's digest of such a link also covers its final target.
        return not is_folder_link and state != self._after.snapshot.files[name][0]


def _may_be_reused(use: Use) -> bool:
    """Return whether a new run may take an output as it finds it, as make does with an object file.

    A job that has looked for a file before writing it may read that file in a run in which it exists.
    """
    return not (use.state is None or is_folder(use.state) or use.is_overwritten_first or use.is_only_appended)
