"""Finds, in Linux's /proc, the processes that wait for a terminal without being blocked in a read of it."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

_EPOLL_ENTRY = r"tfd: *(\d+) +events: *([0-9a-f]+)"
_EPOLLIN = 1
_EPOLLET = 1 << 31


def polls_for_input(pid: int, device: str) -> bool:
    """Return whether the process waits in epoll for input from the terminal `device`, as Node.js does.

    Edge-triggered entries do not count, because Go makes one for each file that it opens.
    """
    with suppress(OSError):
        folder = Path(f"/proc/{pid}")
        targets = {link.name: os.readlink(link) for link in (folder / "fd").iterdir()}
        for descriptor, target in targets.items():
            if target != "anon_inode:[eventpoll]":
                continue
            for watched, events in re.findall(_EPOLL_ENTRY, (folder / "fdinfo" / descriptor).read_text()):
                if targets.get(watched) == device and int(events, 16) & (_EPOLLIN | _EPOLLET) == _EPOLLIN:
                    return True
    return False


def is_stopped_by_terminal(pid: int) -> bool:
    """Return whether the process was suspended because it used its terminal from the background."""
    with suppress(OSError):
        state, *_, stop_signal = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:50]
        return state == b"T" and int(stop_signal) in (signal.SIGTTIN, signal.SIGTTOU)  # See exit_code in proc(5).
    return False
