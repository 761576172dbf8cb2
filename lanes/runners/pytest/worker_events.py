"""Defines the records that the injected pytest plugin writes, and reads them from a worker's stream.

A record's tag is its class name in lower case. Crash recovery reads the streams that earlier runs have left, so those
names must not change.
"""

from collections.abc import Callable, Iterator

import msgspec

from lanes.errors import JobError
from lanes.injected.grouping import DeclaredGroups
from lanes.results import Case, Status


class _Record(msgspec.Struct, kw_only=True, tag=str.lower):
    call: int  # A command may call pytest several times. The calls are numbered from 1.


class Interpreter(msgspec.Struct, frozen=True):
    """The Python in which pytest runs."""

    implementation: str  # This is `sys.implementation.name`, such as "cpython" or "pypy".
    version: tuple[int, int, int]
    free_threaded: bool
    executable: str


class Started(_Record):
    """A pytest session has started."""

    hash_seed: str
    junit: str | None  # This is the path of the JUnit report that pytest itself writes.
    root: str = ""  # This is pytest's rootdir, to which ids and files are relative.
    interpreter: Interpreter | None = None
    lost_import_guard: bool = False


class Listed(_Record):
    """pytest was told to run no test, as by `--collect-only`. Such an invocation gets no call number, and no audit."""


class Note(_Record):
    """The plugin has a sentence for the job's notes."""

    text: str


class Restricted(_Record):
    """pytest leaves out test files that the selection does not need. `Collected` follows only if the rest is enough."""


class Collected(_Record):
    """pytest has collected its tests. The fields are those of an `Inventory`, and `narrowed_by` for result.json."""

    tests: list[str]
    deselected: list[str]
    deselected_count: int
    skipped_modules: dict[str, str]
    narrowed_by: list[str]
    declared: DeclaredGroups
    in_first_worker: bool
    marked_skip: list[str] = []
    marked_xfail: list[str] = []


class Broken(_Record):
    """pytest could not collect a module or a class."""

    id: str
    message: str
    details: str
    file: str = ""
    line: int | None = None


class Running(_Record):
    """A test has started."""

    id: str


class Assigned(_Record):
    """A subprocess of pytest-xdist, or a worker of a pool, has started a test. Before its first, the id is empty."""

    id: str
    process: int


class Depends(_Record):
    """A plugin has checked a running test's prerequisites."""

    id: str
    prerequisites: list[str]
    absent: list[str]  # The plugin skipped the test only because these did not run in the same process.


class Snapshots(_Record):
    """syrupy has ended its session, and this process used these snapshots. The fields are those of a `SnapshotUse`."""

    passed: list[str]
    skipped: list[str]
    used: dict[str, list[str]]
    unused: dict[str, list[str]]


class Unwinding(_Record):
    """The teardown of a fixture that tests share has begun."""

    process: int


class Unwound(_Record):
    """The teardown of a fixture that tests share has ended without an error."""

    process: int


class Finished(_Record):
    """A test has ended with this result."""

    id: str
    status: Status
    seconds: float | None = None
    flaky: bool = False
    expected_failure: bool = False
    reused: bool = False
    message: str = ""
    details: str = ""
    output: str = ""
    file: str = ""
    line: int | None = None
    pytest_id: str = ""  # It differs from `id` where pytest gives several tests the same one.

    def case(self) -> Case:
        """Return the result as a case, with the class and name that pytest's own JUnit would give it."""
        address, bracket, parameters = self.id.partition("[")
        if "::" not in address:  # The bracket is part of the file's path.
            address = self.id
            bracket = parameters = ""
        path, *names = address.split("::")
        module = path.removesuffix(".py").replace("/", ".")
        *classes, name = [module, *names]
        fields = msgspec.structs.asdict(self)
        del fields["call"], fields["pytest_id"]
        return Case(classname=".".join(classes), name=name + bracket + parameters or "(collection)", **fields)


class Ended(_Record):
    """A pytest session has ended."""

    code: int
    at_failure_limit: bool  # pytest stopped because of `-x` or `--maxfail`.
    interruption: str  # This describes the exception that ended the session, if one did.
    failed_by_a_hook: bool  # A hook, and not only a test, has made the session fail.


Record = (
    Started
    | Listed
    | Note
    | Restricted
    | Collected
    | Broken
    | Running
    | Assigned
    | Depends
    | Snapshots
    | Unwinding
    | Unwound
    | Finished
    | Ended
)
_decode = msgspec.json.Decoder(Record).decode


class Call(msgspec.Struct):
    """What one invocation of pytest in one worker has reported so far."""

    started: Started
    pending: set[str] | None = None  # These tests have yet to report. It is None until pytest has collected.
    is_restricted: bool = False  # Test files were left out of the collection.
    running: set[str] = set()
    hung: set[str] = set()  # These tests were running at the time limit, and never finished.
    node_tests: dict[int, str] = {}  # The process id of each subprocess of pytest-xdist maps to its latest test.
    in_shared_teardown: set[int] = set()  # These processes began a shared fixture's teardown, and it has not passed.
    collection_errors: list[str] = []
    absent_prerequisites: dict[str, list[str]] = {}  # Each test that skipped for lack of others maps to those others.
    failed: bool = False  # A test has failed.
    ended: Ended | None = None

    @property
    def exit_code(self) -> int | None:
        """pytest's exit code, or None if it has not reported its end."""
        return self.ended.code if self.ended else None


class Worker:
    """Reads the records that the plugin writes in one worker and attempt, and holds the state of each pytest call."""

    def __init__(self, number: int, read: Callable[[], bytes], read_stacks: Callable[[], bytes]) -> None:
        self.number = number
        self.calls: dict[int, Call] = {}
        self.has_listed = False
        self.read_stacks = read_stacks
        self._read = read
        self._unfinished_line = b""

    def records(self) -> Iterator[Record]:
        """Yield the complete records that have arrived since the last call. Raise `JobError` for a damaged one."""
        while data := self._read():
            *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
            try:
                yield from map(_decode, lines)
            except msgspec.DecodeError as error:
                raise JobError(f"the pytest plugin's report is damaged ({error}). Is the disk full?") from None
