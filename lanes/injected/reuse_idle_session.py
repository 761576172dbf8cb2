"""Describes an *idle* session of pytest, which has reused every result, by the stamps of all that it has used.

While those stamps stay the same, the next session would do exactly the same. Lanes then need not start pytest at all.
"""

from __future__ import annotations

import glob
import os
import site
import stat
import sys
from collections.abc import Iterable, Mapping

from .file_accesses import RACY_NANOSECONDS, stamp
from .reuse_dependencies import FILE, LOCATION, MODULE, OUTPUT, WHOLE_REPOSITORY
from .reuse_places import HOME, Places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .reuse_trace import Trace

# Each path maps to its `Stamp`, to None if it is absent, or to only its mode if that is all that counts.
Stamps = dict[str, "list[int] | None"]


class UsedPaths:
    """Collects the paths that a session uses, from `started_ns` on."""

    def __init__(self, places: Places, started_ns: int) -> None:
        self.is_complete = True
        self._places = places
        self._settled_before = started_ns - RACY_NANOSECONDS
        self._was_present: dict[str, bool | None] = {}  # The value is None if the session has not recorded that.
        self._listed: set[str] = set()
        self._searched: list[str] = []

    def add_listed(self, folders: Iterable[str]) -> None:
        self._listed.update(folders)

    def add_searched(self, path: str, is_ignored: bool) -> None:
        """Add a path that pytest has met in its search for test files."""
        folder, name = os.path.split(path)
        self._listed.add(folder)
        if not (is_ignored and name.startswith(".")):  # Folders such as `.git` change all the time.
            self._searched.append(path)

    def add_trace(self, trace: Trace) -> None:
        self.is_complete &= not (trace.problem or trace.unseen or trace.interference)
        for path, seen in (*trace.files.items(), *trace.outputs.items()):
            self._was_present[path] = seen is not None
        self._was_present.update(dict.fromkeys(trace.sources, True))
        self.add_listed([*trace.listings, *(folder for folder, _, _ in trace.lookups)])

    def add_checked(self, states: Mapping[tuple[str, str], str]) -> None:
        """Add what was read to check the record. `states` has the state for each kind and path of a `Fact`."""
        for (kind, portable), state in states.items():
            path = self._places.absolute(portable)
            if kind == WHOLE_REPOSITORY:
                self.is_complete = False
            elif kind in (FILE, OUTPUT):
                self._was_present[path] = bool(state.partition(" via ")[0])
            elif kind != LOCATION:
                self._listed.add(os.path.dirname(path) if kind == MODULE else path)

    def add_interpreter(self) -> None:
        """Add what has decided, before the trace began, which Python runs and what it can import."""
        import_path = [os.path.abspath(entry) for entry in sys.path]
        self.add_listed([*import_path, *map(os.path.abspath, os.get_exec_path())])
        if site.ENABLE_USER_SITE:
            self._listed.add(site.getusersitepackages())
        files = [sys.executable, os.path.abspath(sys.argv[0]), os.path.join(sys.prefix, "pyvenv.cfg")]
        for folder in import_path:
            for file in glob.glob(os.path.join(glob.escape(folder), "*.pth")):
                files.append(file)
                with open(file, "rb") as lines:  # A folder that is named here is on the import path only if it exists.
                    self.add_listed(os.path.join(folder, os.fsdecode(line.strip())) for line in lines)
        for file in files:
            self._was_present.setdefault(file, None)

    def stamps(self) -> Stamps | None:
        """Return the stamps, or None if a path is missing from them or may have changed since the session used it."""
        stamps: Stamps = {}
        self.add_listed(path for path in self._searched if os.path.isdir(path) or os.path.islink(path))
        for path in filter(self._places.is_input, {*self._was_present, *self._listed}):
            now = stamp(path)
            if self._was_present.get(path) is (now is None):
                return None
            is_elsewhere = self._places.portable(path).startswith(("/", HOME))
            if now and stat.S_ISDIR(now.mode) and is_elsewhere and path not in self._listed:
                stamps[path] = [now.mode]  # The entries of a folder such as /tmp change all the time.
            elif now and now.ctime_ns >= self._settled_before:
                return None
            else:
                stamps[path] = now and list(now)
            if os.path.islink(path):  # A new link changes its folder.
                folder = stamp(os.path.dirname(path))
                if folder is None or folder.ctime_ns >= self._settled_before:
                    return None
                stamps[os.path.dirname(path) + "/."] = list(folder)
        return stamps if self.is_complete else None


def are_current(stamps: Stamps) -> bool:
    """Return whether every path still has its stamp."""
    for path, recorded in stamps.items():
        now = stamp(path)
        if (now and list(now[: len(recorded or ())])) != recorded:
            return False
    return True
