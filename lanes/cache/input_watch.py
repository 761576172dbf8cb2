"""Tells whether all that a job depends on stayed as it was for as long as the job ran."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from lanes.cache.dependencies import Dependencies
from lanes.cache.input_files import Snapshot
from lanes.cache.key import changes
from lanes.cache.output_files import written_by
from lanes.cache.source_tree import Uncacheable
from lanes.engine.job_context import JobContext
from lanes.system.filesystem import wait_out_timestamp
from lanes.system.inotify import Departure, watch_removals
from lanes.text import list_briefly


@contextmanager
def watching(ctx: JobContext, before: Dependencies) -> Iterator[Callable[[Dependencies], None]]:
    """Give a function that takes the job's dependencies after its run, and raises `Uncacheable` if any was touched.

    The function raises `OSError` if it cannot be sure.
    """
    root = ctx.paths.project
    named_before: dict[str, str] = {}
    earlier_outputs: list[str] = []
    with suppress(OSError):  # If they cannot be read, the same error keeps the pass out later.
        named_before = before.checkout.named_files()
        earlier_outputs = written_by(ctx.run, ctx.job)

    def check_unchanged(after: Dependencies) -> None:
        names = _touched(before.snapshot, after.snapshot, departed())
        # A named file may be the job's output. That is believed if it is new, or has changed in an earlier run too.
        rewritten = {name for name, _ in named_before.items() - after.checkout.named_files().items()}
        names |= rewritten.intersection(written_by(ctx.run, ctx.job)).difference(earlier_outputs)
        if names:
            raise Uncacheable(
                f"{list_briefly(sorted(names))} changed while the job ran. "
                "If a job writes there, list it in 'artifacts' or in .gitignore"
            )
        # A whole part is new when the job has made a virtual environment, as `uv run` does.
        common = {part: after.key.parts.get(part, {}) for part in before.key.parts}
        if differences := changes(before.key.parts, common):
            raise Uncacheable(f"while the job ran, {list_briefly(differences)}")

    # Git still lists a tracked folder after it has been deleted.
    with watch_removals(root, [folder for folder in before.snapshot.folders if (root / folder).is_dir()]) as departed:
        if latest := max((stamp for _, stamp in before.snapshot.files.values()), default=0):
            wait_out_timestamp(latest)
        yield check_unchanged


def _touched(before: Snapshot, after: Snapshot, departed: list[Departure]) -> set[str]:
    """Return the input files that were edited, added or removed, even if that was undone."""
    names = {name for name, _ in before.files.items() ^ after.files.items()}
    for folder, name, is_folder in departed:
        if before.may_have_been_input(folder, name, is_folder):
            names.add(folder + name)
    return names
