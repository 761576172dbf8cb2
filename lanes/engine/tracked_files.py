"""Tells whether a job's attempts have changed tracked files. A retry on changed files would not test the commit."""

import os

from lanes.engine.cancellation import Stopped
from lanes.engine.protocols import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.system.git import ANY_OWNER, git, records
from lanes.system.working_tree import read_working_tree

_MIN_SECONDS_TO_LOOK = 60

# It prints a line for each name in the file $2: what git records about that file besides its content.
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
    """Make it before the first attempt."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._before = read_working_tree(supervisor.workspace.top)
        # A container works on its own copy of the workspace, which git on the host does not see.
        self._tracked = self._tracked_files() if supervisor.job.definition.container else []
        self._in_container = self._read_container() if self._tracked else {}

    def changed(self) -> list[str]:
        """Return the tracked files that are no longer as they were."""
        if not self._tracked:
            return read_working_tree(self._supervisor.workspace.top).changed_since(self._before)
        now = self._read_container()
        return [name for name in self._tracked if now[name] != self._in_container[name]]

    def _tracked_files(self) -> list[str]:
        if self._before.top is None:
            return []
        listing = git(self._supervisor.workspace.root, *ANY_OWNER, "ls-files", "-z", "--recurse-submodules")
        return [name for name in records(listing) if "\n" not in name]

    def _read_container(self) -> dict[str, tuple[str, str]]:
        """Return the mode of each tracked file in the container, and a digest of its content."""
        top_level = sorted({name.partition("/")[0] for name in self._tracked})
        stamps = self._supervisor.executor.stamps(top_level, confined=True)
        versions = {}
        for name, mode in zip(self._tracked, self._read_modes(), strict=False):
            # A container's stamp ends with the digest. That of a link is its target's, which may be untracked.
            has_content = name in stamps and not mode.startswith("link")
            versions[name] = mode, stamps[name].content.rpartition(" ")[2] if has_content else ""
        return versions

    def _read_modes(self) -> list[str]:
        supervisor, scratch = self._supervisor, self._supervisor.paths.scratch
        names, modes = scratch / "tracked-names", scratch / "tracked-modes"
        names.write_bytes(os.fsencode("".join(f"{name}\n" for name in self._tracked)))
        modes.unlink(missing_ok=True)
        supervisor.executor.send(names)
        paths = map(supervisor.executor.path, (supervisor.workspace.root, names))
        supervisor.limit(max(supervisor.job.definition.timeout, _MIN_SECONDS_TO_LOOK))
        [exit] = supervisor.execute(ProcessSpec(command=["/bin/sh", "-c", _DESCRIBE_MODES, "sh", *paths], stdout=modes))
        if exit.stopped:
            raise Stopped
        if exit.code:
            raise JobError("the tracked files in its container could not be read, so no retry can be trusted")
        return modes.read_text(errors="replace").split("\n")
