"""What the injected plugin writes, and what one worker has said so far in one attempt."""

from collections.abc import Callable, Iterator

import msgspec

from lanes.errors import JobError
from lanes.injected.split_groups import DeclaredGroups
from lanes.results import Case, Status


class _Record(msgspec.Struct, kw_only=True, tag=str.lower):
    call: int  # from 1: a command may call pytest several times


class Started(_Record):
    hash_seed: str
    junit: str | None  # pytest's own report


class Listed(_Record):
    """pytest was told to run no test, as by `--collect-only`. That is not one of the suite's calls."""


class Collected(_Record):
    tests: list[str]
    deselected: list[str]
    deselected_count: int
    skipped_modules: dict[str, str]
    narrowed_by: list[str]
    declared: DeclaredGroups
    in_first_worker: bool


class Broken(_Record):
    """A collection error."""

    id: str
    message: str
    details: str


class Running(_Record):
    id: str


class Depends(_Record):
    """A plugin has checked a running test's prerequisites."""

    id: str
    prerequisites: list[str]
    absent: list[str]  # It skips the test only because these did not run in the same process.


class Snapshots(_Record):
    """The fields of a `SnapshotUse`."""

    passed: list[str]
    skipped: list[str]
    used: dict[str, list[str]]
    unused: dict[str, list[str]]


class Unwinding(_Record):
    """The teardown of a fixture that tests share has begun."""

    process: int


class Unwound(_Record):
    """That teardown has ended well."""

    process: int


class Finished(_Record):
    id: str
    status: Status
    seconds: float | None = None
    flaky: bool = False
    expected_failure: bool = False
    message: str = ""
    details: str = ""
    output: str = ""
    file: str = ""
    line: int | None = None
    pytest_id: str = ""  # It differs from `id` where pytest gives several tests the same one.

    def case(self) -> Case:
        """Named as in pytest's own JUnit."""
        address, bracket, parameters = self.id.partition("[")
        if "::" not in address:  # the bracket is in the path
            address, bracket, parameters = self.id, "", ""
        path, *names = address.split("::")
        *classes, name = path.removesuffix(".py").replace("/", "."), *names
        fields = msgspec.structs.asdict(self)
        del fields["call"], fields["pytest_id"]
        return Case(classname=".".join(classes), name=name + bracket + parameters or "(collection)", **fields)


class Ended(_Record):
    code: int
    at_failure_limit: bool
    interruption: str
    failed_by_a_hook: bool


Record = Started | Listed | Collected | Broken | Running | Depends | Snapshots | Unwinding | Unwound | Finished | Ended
_decode = msgspec.json.Decoder(Record).decode


class Call(msgspec.Struct):
    started: Started
    due: set[str] | None = None  # once collected: what has yet to report
    running: set[str] = set()
    unwinding: set[int] = set()
    broken: list[str] = []
    absent_prerequisites: dict[str, list[str]] = {}  # by the test that was skipped for them
    failed: bool = False
    ended: Ended | None = None


class Worker:
    def __init__(self, number: int, read: Callable[[], bytes], read_stacks: Callable[[], bytes]) -> None:
        self.number = number
        self.calls: dict[int, Call] = {}
        self.has_listed = False
        self.read_stacks = read_stacks
        self._read = read
        self._unfinished_line = b""

    def records(self) -> Iterator[Record]:
        while data := self._read():
            *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
            try:
                yield from map(_decode, lines)
            except msgspec.DecodeError as error:
                raise JobError(f"the pytest plugin's report is damaged ({error}). Is the disk full?") from None
