"""Tells whether a job's attempts have changed files that git tracks.

A retry on changed files would not test the commit, so it must not turn a failure into a pass.
"""

import os

from lanes.engine.cancellation import Stopped
from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.system.git import ANY_OWNER, git, records
from lanes.system.working_tree import read_working_tree

_MIN_SECONDS_TO_READ = 60

# For each name in the file $2, this script prints what git records about that file besides its content.
_DESCRIBE_MODES = """
cd "$1" || exit
while IFS= read -r name; do
    if [ -L "$name" ]; then printf 'link to %s\\n' "$(readlink "./$name" 2>/dev/null)"
    elif [ -x "$name" ]; then echo executable
    else echo plain
    fi
done < "$2"
"""


class TrackedFileWatch:
    """Compares the tracked files with their state when this object was created, before the first attempt."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._before = read_working_tree(supervisor.workspace.top)
        self._tracked: list[str] = []
        if supervisor.executor.works_on_copy:  # Git on the host does not see that copy, so the executor is asked.
            self._tracked = self._tracked_files()
        self._copy_before = self._read_in_container()

    def changed(self) -> list[str]:
        """Return the tracked files that are no longer as they were."""
        if not self._tracked:
            return read_working_tree(self._supervisor.workspace.top).changed_since(self._before)
        now = self._read_in_container()
        return [name for name in self._tracked if now[name] != self._copy_before[name]]

    def _tracked_files(self) -> list[str]:
        if self._before.top is None:
            return []
        listing = git(self._supervisor.workspace.root, *ANY_OWNER, "ls-files", "-z", "--recurse-submodules")
        return [name for name in records(listing) if "\n" not in name]

    def _read_in_container(self) -> dict[str, tuple[str, str]]:
        """Return the mode and the content's digest of each tracked file, as it is in the job's container."""
        if not self._tracked:
            return {}
        top_level = sorted({name.partition("/")[0] for name in self._tracked})
        stamps = self._supervisor.executor.stamps(top_level, confined=True)
        versions = {}
        for name, mode in zip(self._tracked, self._read_modes(), strict=False):
            digest = ""
            if name in stamps and not mode.startswith("link"):  # A link's stamp is that of its target, maybe untracked.
                digest = stamps[name].digest
            versions[name] = (mode, digest)
        return versions

    def _read_modes(self) -> list[str]:
        """Return a line for each tracked file that says whether it is a link, an executable or a plain file."""
        supervisor = self._supervisor
        names = supervisor.paths.scratch / "tracked-names"
        modes = supervisor.paths.scratch / "tracked-modes"
        names.write_bytes(os.fsencode("".join(f"{name}\n" for name in self._tracked)))
        modes.unlink(missing_ok=True)
        supervisor.executor.send(names)
        paths = [supervisor.executor.path(supervisor.workspace.root), supervisor.executor.path(names)]
        supervisor.set_time_limit(max(supervisor.job.definition.timeout, _MIN_SECONDS_TO_READ))
        [exit] = supervisor.execute(ProcessSpec(command=["/bin/sh", "-c", _DESCRIBE_MODES, "sh", *paths], stdout=modes))
        if exit.stopped:
            raise Stopped
        if exit.code:
            raise JobError("the tracked files in its container could not be read, so no retry can be trusted")
        return modes.read_text(errors="replace").split("\n")
