"""Writes the records that the pytest plugin sends to Lanes.

`lanes.runners.pytest.worker_events` defines the records, and reads them.
"""

from __future__ import annotations

import json
import os


def next_number(prefix: str) -> int:
    """Return the next number, from 1, of a counter that several processes share.

    A process claims a number by creating the folder `<prefix>-<number>`, which only one process can do.
    """
    number = 1
    while True:
        try:
            os.mkdir(f"{prefix}-{number}")
        except FileExistsError:
            number += 1
        else:
            return number


class Stream:
    """Appends JSON records to a worker's file, one on each line, for one call of pytest.

    Each record is a single unbuffered write, so a crash loses nothing and processes can share the file.
    """

    def __init__(self, path: str, call: int) -> None:
        self.call = call
        self.copies: list[str] | None = None  # If this is a list, it gets each record that says more than what runs.
        # The file and the encoder are bound now, because tests may replace `open`, `os.write` and `json.dumps`.
        self._file = open(path, "ab", buffering=0)  # noqa: SIM115
        self._encode = json.JSONEncoder(ensure_ascii=False).encode

    def write(self, kind: str, **fields: object) -> None:
        """Write a record. `kind` is the name of its class in `worker_events`, in lower case."""
        self._write_line(self._encode({"type": kind, "call": self.call, **fields}))

    # Nearly all records are of the next three kinds. They are formatted by hand, which is quicker than encoding a dict.

    def write_running(self, test: str) -> None:
        """Write that a test has started."""
        self._write_line(f'{{"type":"running","call":{self.call},"id":{self._encode(test)}}}', is_copied=False)

    def write_assigned(self, test: str, process: int) -> None:
        """Write which process runs a test."""
        record = f'{{"type":"assigned","call":{self.call},"id":{self._encode(test)},"process":{process}}}'
        self._write_line(record, is_copied=False)

    def write_passed(self, test: str, seconds: float, file: str, line: int) -> None:
        """Write that a test has passed at its first try."""
        self._write_line(
            f'{{"type":"finished","call":{self.call},"id":{self._encode(test)},"status":"passed",'
            f'"seconds":{seconds:f},"file":{self._encode(file)},"line":{line}}}'
        )

    def _write_line(self, record: str, is_copied: bool = True) -> None:
        self._file.write(f"{record}\n".encode(errors="replace"))
        if is_copied and self.copies is not None:
            self.copies.append(record)

    def close(self) -> None:
        self._file.close()
