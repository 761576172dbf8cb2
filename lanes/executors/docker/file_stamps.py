"""Reads the modification time and content digest of files in a container, to tell which ones a job has written.

Change times are not used, because on fuse-overlayfs they shift by themselves, which would make a stale file look new.
The image's `stat` and `md5sum` are the quick way. For an image that lacks them, the caller asks the daemon, which is
slow, and converts its answers with the functions here.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

_MAX_FILES_PER_COMMAND = 200
_TIME = re.compile(r"(?P<seconds>-?\d+) \S+ [\d:]+\.(?P<fraction>\d{9}) \S+")
_DIGEST = re.compile(r"\\?(?P<digest>[0-9a-f]{32}) .*")
_FRACTION = re.compile(r"\.(\d+)")
_WHOLE_SECOND = "0" * 9
_PIN_TIMES = """
while read -r _ mount_point kind _; do
    case "$mount_point $kind" in "/ fuse"*) for file in {files}; do touch -c -r "$file" "$file"; done;; esac
done </proc/mounts
"""


def pin_modification_times(ask: Callable[[str], bytes], paths: Sequence[str]) -> None:
    """On fuse-overlayfs, `touch` each file with its own modification time, so that the time cannot shift later.

    On that file system, the time in the kernel's cache differs slightly from that of the file on disk. The visible time
    would change when the cache entry is dropped, and an old report would then look new.
    """
    for start in range(0, len(paths), _MAX_FILES_PER_COMMAND):
        ask(_PIN_TIMES.format(files=shlex.join(paths[start : start + _MAX_FILES_PER_COMMAND])))


def modification_times(ask: Callable[[str], bytes], paths: Sequence[str]) -> dict[str, str]:
    """Return the files' modification times, from the image's `stat` program.

    The result is empty if `stat` is missing or prints only whole seconds. It may also lack single files.
    """
    # Some builds of BusyBox print zeros for every fraction. The time of /proc/self shows whether this is one.
    times = dict(_run_for_paths(ask, ["stat", "-Lc", "%Y %y"], _TIME, ["/proc/self", *paths]))
    if all(time["fraction"] == _WHOLE_SECOND for time in times.values()):
        return {}
    return {path: f"{time['seconds']}.{time['fraction']}" for path, time in times.items()}


def time_from_daemon(text: str) -> str:
    """Convert a time such as 2026-01-02T03:04:05.6Z to the format that `modification_times` returns."""
    fraction = _FRACTION.search(text)
    seconds = int(datetime.fromisoformat(_FRACTION.sub("", text)).timestamp())
    digits = fraction[1] if fraction else ""
    return f"{seconds}.{digits:0<9}"


def digests(ask: Callable[[str], bytes], paths: Sequence[str]) -> dict[str, str]:
    """Return the files' digests, from the image's `md5sum` program. Files that it could not read may be missing.

    MD5 is enough, because the digests only have to show a change.
    """
    return {path: line["digest"] for path, line in _run_for_paths(ask, ["md5sum"], _DIGEST, paths)}


def digest_of_copy(path: Path) -> str:
    """Return the digest of a file on the host, in the format that `digests` returns."""
    import hashlib

    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _run_for_paths(
    ask: Callable[[str], bytes], command: list[str], line_format: re.Pattern[str], paths: Sequence[str]
) -> Iterator[tuple[str, re.Match[str]]]:
    """Run a command that prints one line for each path, and yield each path with its parsed line.

    A batch with a missing line yields nothing, because its lines cannot be matched to the paths.
    """
    paths = [path for path in paths if "\n" not in path]
    for start in range(0, len(paths), _MAX_FILES_PER_COMMAND):
        batch = paths[start : start + _MAX_FILES_PER_COMMAND]
        lines = os.fsdecode(ask(shlex.join([*command, *batch]))).split("\n")[:-1]
        if len(lines) == len(batch):
            for path, line in zip(batch, lines, strict=True):
                if answer := line_format.fullmatch(line):
                    yield path, answer
