"""Tells whether a job's attempts have changed tracked files. A retry on changed files would not test the commit."""

from lanes.engine.session import Session
from lanes.engine.snapshots import Stamp
from lanes.system.working_tree import content_digest, read_working_tree


class TrackedFileWatch:
    """Make it before the first attempt."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._before = read_working_tree(session.workspace.top)
        # A container works on its own copy of the workspace, which git on the host does not see.
        self._in_container = self._tracked_files() if session.ctx.job.definition.container else set()
        self._stamps = self._container_stamps()

    def changed(self) -> list[str]:
        """Return the tracked files that are no longer as they were."""
        names = read_working_tree(self._session.workspace.top).changed_since(self._before)
        return names or self._changed_in_container()

    def _tracked_files(self) -> set[str]:
        if self._before.top is None:
            return set()
        from lanes.system.git import git, records

        return set(records(git(self._session.workspace.root, "ls-files", "-z", "--recurse-submodules")))

    def _container_stamps(self) -> dict[str, Stamp]:
        if not self._in_container:
            return {}
        top_level = sorted({name.partition("/")[0] for name in self._in_container})
        stamps = self._session.place.stamps(top_level, confined=True)
        return {name: stamp for name, stamp in stamps.items() if name in self._in_container}

    def _changed_in_container(self) -> list[str]:
        stamps, root = self._container_stamps(), self._session.workspace.root
        removed = self._stamps.keys() - stamps.keys()
        touched = [name for name, stamp in stamps.items() if stamp != self._stamps.get(name)]
        copies = self._session.place.fetch_files(touched) if touched else {}
        rewritten = [name for name, copy in copies.items() if content_digest(copy) != content_digest(root / name)]
        return sorted([*removed, *rewritten])
