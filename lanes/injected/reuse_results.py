"""Decides which test files of one call of pytest have to run, and updates that call's record with those that did."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from os.path import isdir
from pathlib import Path
from typing import Any

from .pytest_pool_coverage_data import move_lines
from .pytest_reuse_protocol import EndedUnit, FileInventory
from .reuse_context import first_difference
from .reuse_dependencies import Dependencies, DependencyReader, Unrecordable, same_line
from .reuse_file_states import FileStates
from .reuse_places import Places
from .reuse_record import FAILED, Record, RecordedFile
from .reuse_settings import LANES_VERSION, ReuseSettings
from .reuse_trace import Trace

_NO_RECORD = "it has no record"


class RecordedResults:
    """The record of one call of pytest, checked against the files as they are now."""

    def __init__(
        self, settings: ReuseSettings, places: Places, call: int, context: dict[str, str], start_up: Trace
    ) -> None:
        self._folder = Path(settings.folder)
        self._call = call
        self._places = places
        self._start_up_trace = start_up
        # These are the folders that the start-up has made.
        self._new_folders = {places.portable(path) for path, seen in start_up.files.items() if not seen and isdir(path)}
        self._start_up: Dependencies | None = None
        self._start_up_changes: dict[int, str | None] = {}
        self._reason_without_record = _NO_RECORD
        self._is_modified = False
        self._record = self._load(context)
        self._states = FileStates(places, self._record.digests, self._record.outlines)
        self._reader = DependencyReader(places, self._states, settings.repository)

    def _load(self, context: dict[str, str]) -> Record:
        record = Record()
        with suppress(FileNotFoundError):
            stored = Record.decode((self._folder / f"old-{self._call}").read_bytes())
            if stored is None:
                self._reason_without_record = "the record is damaged, or is from another version of Lanes"
            elif difference := first_difference(stored.context, context):
                self._reason_without_record = difference
                if stored.context.get(LANES_VERSION) == context[LANES_VERSION]:
                    record.digests, record.outlines = stored.digests, stored.outlines
                record.unrecorded = {file: FAILED for file, why in stored.unrecorded.items() if why == FAILED}
            else:
                record = stored
        record.context = context
        return record

    @property
    def failed_files(self) -> list[str]:
        return [file for file, reason in self._record.unrecorded.items() if reason == FAILED]

    @property
    def checked_states(self) -> Mapping[tuple[str, str], str]:
        """The state of each thing that was read to check the record, by the kind and path of its `Fact`."""
        return self._reader.current_states

    @property
    def must_collect_all(self) -> bool:
        """Whether an earlier run has found a group of tests that may span files, so that all have to be collected."""
        return self._record.tests_span_files

    def remember_that_tests_span_files(self) -> None:
        self._is_modified |= not self._record.tests_span_files
        self._record.tests_span_files = True

    def reason_to_run(self, file: str) -> str | None:
        """Return a clause that says why the file has to run, or None if nothing that it depends on has changed."""
        recorded = self._record.files.get(file)
        if recorded is None:
            return self._record.unrecorded.get(file, self._reason_without_record)
        start_up = id(recorded.start_up)
        if start_up not in self._start_up_changes:
            self._start_up_changes[start_up] = self._reader.first_change(recorded.start_up, self._new_folders)
        return self._start_up_changes[start_up] or self._reader.first_change(recorded.own)

    def inventory(self, file: str) -> FileInventory:
        return FileInventory(*self._record.files[file].inventory)

    def recorded_run(self, file: str, tests: Sequence[str]) -> tuple[list[Mapping[str, Any]], Any] | None:
        """Return the stream's records and the coverage data for these tests of an unchanged file, if they have run."""
        recorded = self._record.files[file]
        wanted = set(tests)
        if wanted == set(recorded.share):
            return list(recorded.records), self._current_coverage(recorded)
        # Coverage data and other records belong to all the tests of a run, and cannot be divided.
        has_only_results = all(record["type"] == "finished" for record in recorded.records)
        if not wanted or (wanted < set(recorded.share) and has_only_results and recorded.coverage is None):
            return [record for record in recorded.records if record.get("id") in wanted], None
        return None

    def _current_coverage(self, recorded: RecordedFile) -> Any:
        if recorded.coverage is None:
            return None
        files = {source.file.path: source.file for source in (*recorded.start_up.sources, *recorded.own.sources)}
        return move_lines(recorded.coverage, self._places.absolute, lambda path: self._reader.line_map(files.get(path)))

    def add(self, unit: EndedUnit) -> None:
        """Record a unit that has run, or else why it has to run again."""
        try:
            [(file, inventory)] = self._check_is_reusable(unit).items()
            start_up = self._start_up = self._start_up or self._read_start_up()
            own = self._reader.from_trace(Trace(*unit.dependencies))
        except Unrecordable as cause:
            for file in unit.files:
                self._forget(file, str(cause))
            return
        coverage = unit.coverage and move_lines(unit.coverage, self._places.portable, lambda _: same_line)
        self._record.files[file] = RecordedFile(start_up, own, inventory, unit.share, unit.records, coverage)
        self._record.unrecorded.pop(file, None)
        self._is_modified = True

    def _read_start_up(self) -> Dependencies:
        try:
            return self._reader.from_trace(self._start_up_trace)
        except Unrecordable as cause:
            raise Unrecordable(f"while pytest loaded its plugins and conftest.py files, {cause}") from None

    def _check_is_reusable(self, unit: EndedUnit) -> Mapping[str, FileInventory]:
        """Return the unit's inventories. Raise `Unrecordable` unless it is one file whose tests have ended well."""
        results = [record for record in unit.records if record["type"] == "finished"]
        if any(result["status"] in ("failed", "error") or result.get("flaky") for result in results):
            raise Unrecordable(FAILED)
        has_all_results = sorted(result["id"] for result in results) == sorted(unit.share)
        if not (unit.is_clean and has_all_results and unit.dependencies and unit.inventories):
            raise Unrecordable("last time, its own process collected other tests than expected, or ended early")
        if len(unit.inventories) > 1:
            raise Unrecordable("its tests are grouped with those of another file")
        return unit.inventories

    def _forget(self, file: str, reason: str) -> None:
        self._is_modified |= self._record.unrecorded.get(file) != reason
        self._record.forget(file, reason)

    def save(self, root: Path) -> None:
        """Write the record for Lanes to store, unless it is as it was. `root` is pytest's rootdir."""
        record = self._record
        if not self._is_modified and self._states.digests_to_keep.keys() <= record.digests.keys():
            return
        if self._start_up:
            start_up = self._reader.without_replaced_outputs(self._start_up)
            for file, recorded in record.files.items():
                if recorded.start_up is self._start_up:
                    own = self._reader.without_replaced_outputs(recorded.own)
                    record.files[file] = recorded._replace(start_up=start_up, own=own)
        record.files = {file: recorded for file, recorded in record.files.items() if (root / file).exists()}
        record.unrecorded = {file: reason for file, reason in record.unrecorded.items() if (root / file).exists()}
        states = [source.file.state for dependencies in record.dependencies() for source in dependencies.sources]
        record.outlines = self._states.outlines_in_use(states)
        record.digests = self._states.digests_to_keep
        (self._folder / f"new-{self._call}").write_bytes(record.encode())
