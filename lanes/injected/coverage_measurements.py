"""Reports to Lanes what coverage.py measures, and gives a retry the data of the attempts before it.

The data is copied as coverage.py stores it. So Lanes gets exactly what this job's processes executed, wherever the data
file is, whatever that file held before, and whatever becomes of it.

A *measurement* is one `coverage run` or `pytest --cov`, together with its subprocesses. A worker's measurements are
numbered from 1 in each attempt. Number 0 is for the processes that coverage.py measures from their start-up, outside
any other measurement.

The workers inside a pytest find the recorder as `coverage._lanes_recorder`. See `pytest_pool_coverage`.
"""

from __future__ import annotations

import functools
import glob
import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .coverage_hook import Channel

_ENCLOSING_MEASUREMENT = "LANES_COVERAGE_MEASUREMENT"  # For subprocesses: its number, a space, and its data file.
_FOLLOWER = "LANES_COVERAGE_FOLLOWER"  # For subprocesses: the token of the ancestor that wants their data.


def source_checksum(path: str) -> str:
    """Return a checksum of a source file that ignores its kind of line ends, or "" if the file cannot be read."""
    try:
        with open(path, "rb") as file:
            content = file.read().replace(b"\r\n", b"\n")
    except OSError:
        return ""
    return f"{zlib.crc32(content):08x}-{len(content)}"


class _Recorder:
    """Follows the measurements of one process."""

    def __init__(self, channel: Channel, coverage: Any) -> None:
        self._channel = channel
        self._coverage = coverage
        number, _, self._data_file = os.environ.get(_ENCLOSING_MEASUREMENT, "0").partition(" ")
        self._number = int(number)
        self._is_subprocess = bool(self._data_file)
        self._owner: tuple[int, object] | None = None  # The process and the `Coverage` that began the measurement.
        self._sources: dict[str, tuple[str, str]] = {}
        self._token = os.urandom(6).hex()
        self._follower = ""
        self.has_retries: bool = channel.settings["has_retries"]

    def before_start(self, cov: Any) -> None:
        """Begin a measurement, unless one is under way. It counts as unfinished until `after_stop`."""
        if self._owner != (os.getpid(), cov):  # The owner starts again after pytest-cov has paused it.
            if _ENCLOSING_MEASUREMENT in os.environ or self._channel.is_in_test:
                return
            self._owner = (os.getpid(), cov)
            self._number = self._channel.next_number("measurement")
            self._data_file = os.path.abspath(cov.get_option("run:data_file"))
        os.environ[_ENCLOSING_MEASUREMENT] = f"{self._number} {self._data_file}"
        self._set_state("measuring")

    def after_stop(self, cov: Any) -> None:
        if self._owner == (os.getpid(), cov):
            os.environ.pop(_ENCLOSING_MEASUREMENT, None)
            self._set_state("")

    def before_save(self, cov: Any) -> None:
        """In a retry, which runs only some tests, add the data that the same measurement had in earlier attempts."""
        channel = self._channel
        if channel.attempt == 1 or not channel.worker or self._is_subprocess or channel.is_in_test:
            return
        data = cov.get_data()
        for entry in self._earlier_entries():
            executed = {name: file["executed"] for name, file in entry["files"].items()}
            # A subprocess with other settings may have measured lines where this one measures branches.
            with suppress(self._coverage.CoverageException):
                if entry["has_arcs"]:
                    data.add_arcs({name: set(map(tuple, arcs)) for name, arcs in executed.items()})
                else:
                    data.add_lines(executed)
                data.add_file_tracers({name: file["plugin"] for name, file in entry["files"].items() if file["plugin"]})

    def after_adding(self, data: Any, executed: dict[str, Iterable[Any]]) -> None:
        """Report the lines or arcs that were added to `data`, unless a test measures a project of its own."""
        if self._data_file in ("", data.base_filename()):
            # Only a data file with a suffix is combined with the others.
            follower = os.environ.get(_FOLLOWER, "") if data.data_filename() != data.base_filename() else ""
            self.report(data, executed, follower)

    def report(self, data: Any, executed: dict[str, Iterable[Any]], follower: str = "") -> None:
        """Report the lines or arcs that were executed, for each file of `data`."""
        if not executed:
            return
        files = {}
        for name, items in executed.items():
            path, checksum = self._source(name)
            plugin = "" if name.endswith(".py") else data.file_tracer(name) or ""
            files[name] = {"path": path, "checksum": checksum, "executed": list(items), "plugin": plugin}
        report = self._channel.path("data", self._number, f"-{os.getpid()}-{self._token}-{follower}")
        entry = {"has_arcs": data.has_arcs(), "context": getattr(data, "_current_context", None) or "", "files": files}
        with suppress(FileNotFoundError), open(report, "a", encoding="utf-8") as file:  # The job may have ended.
            file.write(json.dumps(entry) + "\n")

    def follow_subprocesses(self) -> None:
        """Make `subprocess_entries` yield the reports of this process's later descendants, if results are reused."""
        if self._channel.settings["reuses_results"]:
            self._follower = os.environ[_FOLLOWER] = os.urandom(6).hex()

    def subprocess_entries(self) -> Iterator[dict[str, Any]]:
        if self._follower:
            for path in glob.glob(f"{glob.escape(self._channel.reports)}/data-*-{self._follower}"):
                yield from _entries_in(path)

    def _source(self, name: str) -> tuple[str, str]:
        """Return the absolute path and the checksum of a measured file. With `relative_files`, `name` is relative."""
        if name not in self._sources:
            path = os.path.abspath(os.path.join(self._coverage.files.relative_directory(), name))
            self._sources[name] = (path, source_checksum(path))
        return self._sources[name]

    def _set_state(self, state: str) -> None:
        with suppress(FileNotFoundError), open(self._channel.path("measurement", self._number), "w") as file:
            file.write(state)

    def _earlier_entries(self) -> Iterator[dict[str, Any]]:
        for attempt in range(1, self._channel.attempt):
            pattern = f"{glob.escape(self._channel.reports)}/data-{attempt}-*"
            for path in glob.glob(pattern):
                _, _, worker, number, *_ = os.path.basename(path).split("-")
                if int(worker) and int(number) == self._number:
                    yield from _entries_in(path)


def _entries_in(path: str) -> list[dict[str, Any]]:
    with open(path, encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.endswith("\n")]  # A killed process may leave half a line.


def _wrap(
    owner: type, name: str, before: Callable[[Any], None] | None = None, after: Callable[..., None] | None = None
) -> None:
    """Make a method call `before` with its object first, and `after` with all of its arguments last."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if before:
            before(self)
        result = method(self, *args, **kwargs)
        if after:
            after(self, *args, *kwargs.values())
        return result

    setattr(owner, name, wrapper)


def install(channel: Channel) -> None:
    """Wrap the methods of coverage.py that start, stop and store a measurement."""
    import coverage

    recorder = vars(coverage)["_lanes_recorder"] = _Recorder(channel, coverage)

    def after_naming(data: Any, names: Iterable[str], *_plugin: object) -> None:
        recorder.after_adding(data, dict.fromkeys(names, ()))

    _wrap(coverage.Coverage, "start", before=recorder.before_start)
    _wrap(coverage.Coverage, "stop", after=recorder.after_stop)
    _wrap(coverage.Coverage, "save", before=recorder.before_save)
    _wrap(coverage.CoverageData, "add_lines", after=recorder.after_adding)
    _wrap(coverage.CoverageData, "add_arcs", after=recorder.after_adding)
    _wrap(coverage.CoverageData, "add_file_tracers", after=after_naming)
    if hasattr(coverage.CoverageData, "touch_files"):  # This names the files of `source` that were never imported.
        _wrap(coverage.CoverageData, "touch_files", after=after_naming)
