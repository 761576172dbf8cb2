"""Says when the watched files are worth looking at, from the system's notifications through watchfiles, or by polling.

See https://watchfiles.helpmanual.io/api/watch/.
"""

import os
import sys
import time
from collections.abc import Callable, Generator, Iterator
from importlib.util import find_spec
from pathlib import Path

from lanes.watch.watched_files import WatchSnapshot

_TICK_SECONDS = 0.1
_QUIET_MILLISECONDS = 20

# Each pair is the shortest time between two looks, and how many times the cost of one look must pass between them.
_POLLING = (0.2, 10)
# Notifications miss some changes, such as those on a network drive or in the target of a link.
_BESIDE_NOTIFICATIONS = (2.0, 100)

# watchfiles tells these errors apart only by their text. The first is that of the `notify` crate, the second of EMFILE.
_LIMITS = {"file watch limit": "max_user_watches", "Too many open files": "max_user_instances"}


class Notifications:
    """Waits for changes below `top`. `say` is given a message if that has to be done by polling."""

    def __init__(self, top: Path, say: Callable[[str], None]) -> None:
        self._top = top
        self._say = say
        self._has_said_why = False

    def ticks(self, snapshot: WatchSnapshot) -> Generator[bool]:
        """Yield about ten times a second, with True if something may have changed in the snapshot's folders.

        The first value is True. It comes once the folders are being watched, so that no change falls into a gap.
        """
        if find_spec("watchfiles"):
            try:
                yield from _with_regular_looks(self._notified(snapshot), snapshot, *_BESIDE_NOTIFICATIONS)
            except FileNotFoundError:
                pass  # A folder has just been deleted, which the first look will show.
            except (ImportError, OSError, RuntimeError, UnicodeError) as error:
                self._say_once(_describe_failure(error, len(snapshot.listing.folders)))
        else:
            from lanes.extras import describe_missing_extra

            cause = describe_missing_extra("watch") or "watchfiles is not installed."
            self._say_once(f"Lanes polls for changes, because {cause}")
        yield from _with_regular_looks(_sleeping(), snapshot, *_POLLING)

    def _notified(self, snapshot: WatchSnapshot) -> Iterator[bool]:
        from watchfiles import Change, watch

        # inotify needs a watch for each folder, so a recursive one would spend thousands on .venv and node_modules.
        # On macOS one stream covers a whole tree.
        is_recursive = sys.platform == "darwin"
        folders = [""] if is_recursive else snapshot.listing.folders

        def matters(change: Change, path: str) -> bool:
            """Return False for a write to a file that is not watched, such as a log, and for other folders."""
            name = os.path.relpath(path, self._top)
            if name in snapshot.signatures:
                return True
            folder = name[: name.rfind("/") + 1]
            return change != Change.modified and folder in snapshot.listing.folders

        batches = watch(
            *(self._top / folder for folder in folders),
            watch_filter=None,  # With a filter, watchfiles yields nothing while only filtered files keep changing.
            debounce=round(_TICK_SECONDS * 1000),
            step=_QUIET_MILLISECONDS,
            rust_timeout=round(_TICK_SECONDS * 1000),
            yield_on_timeout=True,
            recursive=is_recursive,
            ignore_permission_denied=False,
        )
        for batch in batches:
            yield any(matters(change, path) for change, path in batch)

    def _say_once(self, problem: str) -> None:
        if not self._has_said_why:
            self._say(problem)
        self._has_said_why = True


def _sleeping() -> Iterator[bool]:
    while True:
        yield False
        time.sleep(_TICK_SECONDS)


def _with_regular_looks(
    ticks: Iterator[bool], snapshot: WatchSnapshot, min_seconds: float, factor: int
) -> Iterator[bool]:
    """Pass the ticks on, and make the first one True, and also each one that comes long enough after the last True."""
    next_look = 0.0
    for was_notified in ticks:
        is_due = was_notified or time.monotonic() >= next_look
        yield is_due
        if is_due:
            next_look = time.monotonic() + max(min_seconds, factor * snapshot.seconds)


def _describe_failure(error: Exception, folder_count: int) -> str:
    for text, setting in _LIMITS.items():
        if text in str(error) and sys.platform == "linux":
            return (
                f"The system's limit fs.inotify.{setting} is too low to watch {folder_count:,} more folders, "
                f"so Lanes polls for changes.\nRaise it with: sudo sysctl fs.inotify.{setting}=NUMBER"
            )
    return f"Lanes polls for changes, because it gets no notifications: {error}"
