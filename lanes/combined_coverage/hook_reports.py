"""Reads what `lanes.injected.coverage_hook` has reported from the processes of one job."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from lanes.combined_coverage.record import MeasuredFile, Threshold


class Source(NamedTuple):
    """One version of a measured file, with its absolute path as the job saw it."""

    path: str
    checksum: str


class _Report(NamedTuple):
    attempt: int
    worker: int  # It is 0 for a command that no worker runs, such as `check`.
    number: int
    path: Path


class _ReportedFile(msgspec.Struct):
    path: str
    checksum: str
    executed: list[int | tuple[int, int]]
    plugin: str


class _DataEntry(msgspec.Struct):
    files: dict[str, _ReportedFile]


class HookReports:
    """The reports in one folder."""

    def __init__(self, folder: Path) -> None:
        self._by_kind: defaultdict[str, list[_Report]] = defaultdict(list)
        for path in folder.glob("*-*-*-*"):
            if not path.suffix:
                kind, attempt, worker, number, *_ = path.name.split("-")
                self._by_kind[kind].append(_Report(int(attempt), int(worker), int(number), path))
        for reports in self._by_kind.values():
            reports.sort()

    @property
    def has_measured(self) -> bool:
        """Whether any process has started to measure."""
        return bool(self._by_kind["measurement"] or self._by_kind["data"])

    @property
    def measuring_workers(self) -> set[int]:
        """The workers that have measured anything."""
        return {report.worker for report in self._by_kind["measurement"] + self._by_kind["data"]} - {0}

    @property
    def has_unfinished_measurement(self) -> bool:
        """Whether a process died while it measured, and no retry has taken its place."""
        return any(report.path.stat().st_size for report in self._of_last_attempts("measurement"))

    def measured_files(self) -> dict[Source, MeasuredFile]:
        """Return all that the job's processes have executed."""
        measured: dict[Source, MeasuredFile] = {}
        for reported in self._reported_files():
            source = Source(reported.path, reported.checksum)
            file = measured.setdefault(source, MeasuredFile(checksum=source.checksum))
            file.plugin = file.plugin or reported.plugin
            for item in reported.executed:
                if isinstance(item, int):
                    file.lines.add(item)
                else:
                    file.arcs.add(item)
        return measured

    def thresholds_by_worker(self) -> dict[int, list[Threshold]]:
        """Return the thresholds that each worker has handed over, in order.

        Those of its last attempt count, because a retry's data includes that of the attempts before it.
        """
        by_worker = defaultdict(list)
        for report in self._of_last_attempts("threshold"):
            if content := report.path.read_bytes():  # The file stays empty if the command's report has failed.
                by_worker[report.worker].append(msgspec.json.decode(content, type=Threshold))
        return by_worker

    def missed_thresholds(self) -> list[tuple[float, float]]:
        """Return the total and the threshold of each miss that a command has judged itself, in the last attempt."""
        last_attempt = max((report.attempt for reports in self._by_kind.values() for report in reports), default=0)
        contents = [report.path.read_bytes() for report in self._by_kind["missed"] if report.attempt == last_attempt]
        return [msgspec.json.decode(content, type=tuple[float, float]) for content in contents if content]

    def _of_last_attempts(self, kind: str) -> list[_Report]:
        last_attempts = {report.worker: report.attempt for report in self._by_kind[kind]}
        return [report for report in self._by_kind[kind] if report.attempt == last_attempts[report.worker]]

    def _reported_files(self) -> Iterator[_ReportedFile]:
        decoder = msgspec.json.Decoder(_DataEntry)
        for report in self._by_kind["data"]:
            # The last piece is empty, or half a line from a process that was killed.
            for line in report.path.read_bytes().split(b"\n")[:-1]:
                yield from decoder.decode(line).files.values()
