"""Writes and reads `changed.json` in a job's folder, which says why each test file ran under `--changed`."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from lanes.secrets.masker import Masker
from lanes.system.filesystem import atomic_write

_NAME = "changed.json"
_FORMAT = 1


class Reasons(msgspec.Struct, kw_only=True):
    """The test files of a job, by whether they ran."""

    format: int
    ran: dict[str, str]  # Each file maps to a clause that says why.
    reused: list[str]


def write_reasons(job_folder: Path, calls: Iterable[Mapping[str, str | None]], masker: Masker) -> None:
    """Write the file. In each of the `calls` of pytest, a test file maps to why it ran, or to None if it was reused."""
    ran: dict[str, str] = {}
    reused = set()
    for reasons in calls:
        for name, reason in reasons.items():
            if reason:
                ran.setdefault(masker.clean(name), masker.clean(reason))
            else:
                reused.add(masker.clean(name))
    if ran or reused:
        document = Reasons(format=_FORMAT, ran=ran, reused=sorted(reused.difference(ran)))
        with suppress(OSError), atomic_write(job_folder / _NAME) as file:  # The job's log has the main reasons too.
            file.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def read_reasons(job_folder: Path) -> Reasons | None:
    """Return what `write_reasons` has written, or None if the job's pytest did not get that far."""
    try:
        return msgspec.json.decode((job_folder / _NAME).read_bytes(), type=Reasons)
    except FileNotFoundError:
        return None
