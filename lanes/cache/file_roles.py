"""Tells what a path is to a job: a file of the repository, a tool's cache, an output, or a part of git or of Lanes.

Both the recording of an observed job and the later check of that record rely on these answers.
"""

import os
import re
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import PurePath

from lanes.cache.dependencies import Dependencies
from lanes.cache.file_kinds import is_python_environment, is_tool_cache_file, is_tool_cache_folder
from lanes.cache.job_memory import JobMemory, version_of
from lanes.cache.path_resolver import Place, is_within
from lanes.injected.file_accesses import Stamp

_CACHE_TAG = "CACHEDIR.TAG"  # Tools mark their caches with this file: https://bford.info/cachedir/
_CACHES_IN_HOME = (
    *(".cache", ".npm", ".ccache", ".m2/repository", ".ivy2", ".local/state", ".config/go/telemetry", "go/pkg/mod"),
    *(".cargo/registry", ".cargo/git", ".cargo/.global-cache", ".cargo/.global-cache-journal"),
    *(".cargo/.package-cache", ".cargo/.package-cache-mutate"),
)
_CACHE_VARIABLE = re.compile(r"XDG_CACHE_HOME|GOCACHE|GOMODCACHE|S?CCACHE_DIR|(UV|PIP)_CACHE_DIR|PYTHONPYCACHEPREFIX")
_CACHES_OF_NODE = ("/node_modules/.cache", "/node_modules/.vite")
# These say which machine a job runs on, or are the system's own caches. They differ between the machines of a CI pool.
_MACHINE_FILES = (
    *("/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "/etc/machine-id", "/etc/passwd", "/etc/group"),
    *("/etc/ld.so.cache", "/var/cache", "/run/systemd", "/run/resolvconf", "/run/NetworkManager"),
)
_LOG_ENDINGS = (".log", "nohup.out")

ANY_ENDING = "*"


class FileRoles:
    """Classifies real paths for one job. `lanes_folders` hold Lanes' own files, such as the job's temporary ones."""

    def __init__(self, dependencies: Dependencies, memory: JobMemory, lanes_folders: Iterable[str]) -> None:
        self._dependencies = dependencies
        self._scope = dependencies.scope
        self.memory = memory
        self.top = str(self._scope.top)
        self.root = str(self._scope.root)
        self._lanes_folders = _prefixes([*lanes_folders, *self._scope.excluded_folders])
        self._caches: dict[str, str] = {"": "", self.top: ""}

    def name_of(self, place: Place) -> str:
        """Return the name under which a place is stored. It is absolute unless it moves with the checkout."""
        path = place.path or "/"
        if path.startswith(f"{self.root}/"):
            return path[len(self.root) + 1 :]
        if place.is_relative or is_within(path, self.top) or is_within(self.top, path):
            return os.path.relpath(path, self.root)
        return path

    def path_of(self, name: str) -> str:
        """Return the absolute path for a name from `name_of`."""
        return os.path.normpath(os.path.join(self.root, name))

    def is_in_repository(self, name: str) -> bool:
        """Return whether the key of the whole repository covers this file, or a file in this folder."""
        return name in self._dependencies.snapshot.files or name in self._repository_folders

    def belongs_to_lanes(self, path: str) -> bool:
        """Return whether a path is in a run folder, in `.lanes` or in one of the job's temporary folders."""
        return f"{path}/".startswith(self._lanes_folders)

    def belongs_to_machine(self, path: str) -> bool:
        """Return whether a path is one of the files, such as /etc/hosts, that tell equal machines apart."""
        return f"{path}/".startswith(_MACHINE_PREFIXES) and not is_within(path, self.top)

    def cache_folder_of(self, path: str) -> str:
        """Return the outermost tool's cache that is or holds `path`, or an empty text if there is none."""
        unknown = []
        while path not in self._caches:
            unknown.append(path)
            path = path.rpartition("/")[0]
        cache = self._caches[path]
        for inner in reversed(unknown):
            # A repository may itself lie in a folder such as ~/.cache.
            if not cache and not is_within(self.top, inner) and self._is_cache(inner):
                cache = inner
            self._caches[inner] = cache
        return cache

    def is_output(self, name: str) -> bool:
        """Return whether some job declares this file or folder as its output, or has been seen to make it."""
        return name in self._declared_outputs or bool(self.memory.versions_left(name))

    def is_own_output(self, name: str) -> bool:
        """Return whether this job has been seen to make this file or folder."""
        return name in self.memory.own.outputs

    def is_as_job_left_it(self, name: str, state: Stamp | None) -> bool:
        """Return whether this job has made a file or folder, and has last left it in this state."""
        return state is not None and self.memory.own.outputs.get(name) == version_of(state)

    def is_by_product(self, path: str) -> bool:
        """Return whether a path is some job's output, or looks like the log of a command, as in `lanes run > a.log`."""
        is_log = path.endswith(_LOG_ENDINGS) and is_within(path, self.top)
        if is_log and self.is_starting_folder(path.rpartition("/")[0]):
            return True
        return self.is_output(self.name_of(Place(path)))

    def is_starting_folder(self, path: str) -> bool:
        """Return whether a folder is the project's, or the job's `cwd`, or lies above one of them."""
        return is_within(self.root, path) or is_within(self._cwd, path)

    def counts_in_listing(self, folder: str, entry: str, wanted_endings: Collection[str]) -> bool:
        """Return whether it can affect a job that the listing of `folder` has this entry.

        A log or another job's output counts only with one of the `wanted_endings`, or if a command's wildcard matches.
        """
        path = f"{folder.rstrip('/')}/{entry}"
        if entry == ".git" or self.belongs_to_lanes(path):
            return False
        name = self.name_of(Place(path))
        if is_within(path, self.top):
            if self.is_in_repository(name):
                return True
            if is_python_environment(path):
                return False
        if self.cache_folder_of(path) or self.is_own_output(name):
            return False
        if not self.is_by_product(path):
            return True
        if ANY_ENDING in wanted_endings or os.path.splitext(entry)[1] in wanted_endings:
            return True
        return any(map(PurePath(path).match, self._scope.commands.globs))

    def _is_cache(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        if is_tool_cache_folder(name) or is_tool_cache_file(name) or path.endswith(_CACHES_OF_NODE):
            return True
        if path in self._named_caches:
            return True
        return os.access(f"{path}/{_CACHE_TAG}", os.F_OK) and not is_python_environment(path)

    @cached_property
    def _cwd(self) -> str:
        return os.path.realpath(self._scope.cwd)

    @cached_property
    def _named_caches(self) -> set[str]:
        env = self._scope.env
        folders = [value for name, value in env.items() if _CACHE_VARIABLE.fullmatch(name) and value]
        home = env.get("HOME") or os.path.expanduser("~")
        folders += [f"{home}/{name}" for name in _CACHES_IN_HOME]
        return {os.path.realpath(self._scope.cwd / folder) for folder in folders}

    @cached_property
    def _repository_folders(self) -> set[str]:
        return _folders_above(self._dependencies.snapshot.files)

    @cached_property
    def _declared_outputs(self) -> set[str]:
        files = self._dependencies.outputs.of_any_job
        return files | _folders_above(files)


def _prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{folder}/" for folder in folders)


_MACHINE_PREFIXES = _prefixes(_MACHINE_FILES)


def _folders_above(names: Collection[str]) -> set[str]:
    """Return each folder on the way to one of these files."""
    folders = {""}
    for folder in {name.rpartition("/")[0] for name in names}:
        while folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders
