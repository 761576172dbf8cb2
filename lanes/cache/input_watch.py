"""Checks that nothing that a job depends on changed while the job ran, even if the change was undone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from lanes.cache.cache_key import Uncacheable, describe_changes
from lanes.cache.dependencies import Dependencies
from lanes.cache.input_files import Snapshot
from lanes.system.filesystem import wait_out_timestamp
from lanes.system.inotify import Removal, watch_removals
from lanes.text import list_briefly


@contextmanager
def watch_inputs(before: Dependencies) -> Iterator[Callable[[Dependencies, bool], None]]:
    """Watch a job's inputs during the block, and yield a function that checks them once the job has ended.

    Pass that function the job's dependencies, read again after the job, and whether the narrow key is to be used.

    That function raises `Uncacheable` if an input has changed, and `OSError` if it cannot be sure.
    """
    scope = before.scope
    named_before: dict[str, str] = {}
    earlier_outputs: list[str] = []
    with suppress(OSError):  # If these cannot be read, the same error later keeps the pass from being stored.
        named_before = before.checkout_state(is_narrow=False).read_named_files()
        earlier_outputs = scope.written_files.load(scope.job)

    def changed_named_files(after: Dependencies) -> set[str]:
        # A named file counts as the job's output if the job has created it, or has rewritten it in an earlier run too.
        # When an existing file changes for the first time, somebody else may have edited it.
        named_after = after.checkout_state(is_narrow=False).read_named_files()
        newly_written = set(scope.written_files.load(scope.job)).difference(earlier_outputs)
        return {name for name in newly_written & named_before.keys() if named_after.get(name) != named_before[name]}

    def check_unchanged(after: Dependencies, is_narrow: bool) -> None:
        changed = _changed_inputs(before.snapshot, after.snapshot, list_removals())
        if not is_narrow:  # The observer tells the job's own writes from those of others.
            changed |= changed_named_files(after)
        if changed:
            raise Uncacheable(
                f"{list_briefly(sorted(changed))} changed while the job ran. "
                "If a job writes there, list it in 'artifacts' or in .gitignore"
            )
        old, new = before.key(is_narrow), after.key(is_narrow)
        # New parts are not compared. The key gains one when the job creates a virtual environment, as `uv run` does.
        common_parts = {part: new.parts.get(part, {}) for part in old.parts}
        if differences := describe_changes(old.parts, common_parts):
            raise Uncacheable(f"while the job ran, {list_briefly(differences)}")

    # Git still lists a tracked folder after it has been deleted, and such a folder cannot be watched.
    folders = [folder for folder in before.snapshot.folders if (scope.root / folder).is_dir()]
    with watch_removals(scope.root, folders) as list_removals:
        latest_change = max((change_time for _, change_time in before.snapshot.files.values()), default=0)
        if latest_change:
            wait_out_timestamp(latest_change)
        yield check_unchanged


def _changed_inputs(before: Snapshot, after: Snapshot, removals: list[Removal]) -> set[str]:
    """Return the input files that were edited, added or removed, even if that was undone.

    A file that was added and then removed again is found only on Linux.
    """
    changed = {name for name, _ in before.files.items() ^ after.files.items()}
    for removal in removals:
        if before.may_have_been_input(removal.folder, removal.name, removal.is_folder):
            changed.add(removal.folder + removal.name)
    return changed
