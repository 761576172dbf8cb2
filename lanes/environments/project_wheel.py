"""Builds the wheel of a local source folder, and reuses it for as long as a fresh build would give the same one.

Each source folder has a folder in the store, with an entry for each of its wheels. An entry never changes. It holds
the wheel, and the record of what its build has used.
"""

import json
import os
import shutil
import stat
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from lanes.environment_folders import STORE
from lanes.environments import build_inputs, store, wheel_sharing
from lanes.environments.build_environment import BuildEnvironment
from lanes.environments.build_inputs import Inputs, Used
from lanes.environments.build_requirements import Pins, Uv, changed_package, package_name, unversioned_package
from lanes.environments.build_system import BuildFailed, BuildSystem, read_build_system
from lanes.injected.build_lock import LOCK_VARIABLE, take_lock
from lanes.system.file_status import file_signature
from lanes.system.filesystem import atomic_write, short_temp_folder
from lanes.text import safe_name

__all__ = ["BuildFailed", "Wheel", "build_wheel"]

_RECORD_FILE = "record-1.json"  # The number is the version of the format.
_MAX_WHEELS_FOR_OTHER_VARIABLES = 8
_MAX_REQUIREMENT_ROUNDS = 3

# A build does not get the variables that describe the session or its tests, so its wheel cannot depend on them.
_WITHHELD_PREFIXES = ("LANES_", "PYTEST_", "COVERAGE_", "NOX_CURRENT_SESSION")
_WITHHELD = ("PYTHONPATH", "PYTHONHOME", "PYTHONSAFEPATH", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV", "UV_PYTHON")
_PROCESS_MARKERS = ("LANES_RUN_ID", "LANES_JOB")  # Crash recovery finds a job's processes by these.


class Wheel(NamedTuple):
    """A built wheel. The file stays in place until this process ends."""

    path: Path
    digest: str  # This covers the names, contents and executable bits of the files, but not their times.


class _Record(msgspec.Struct):
    """How a kept wheel was built."""

    file_name: str
    digest: str
    editable: bool
    python: str
    python_identity: str
    system: BuildSystem
    requirements: list[str]
    pins: Pins
    inputs: Inputs


def build_wheel(
    source: Path,
    *,
    project: Path,
    python: Path,
    editable: bool,
    uv: Sequence[str],
    env: Mapping[str, str],
    fresh: bool,
    say: Callable[[str], None],
) -> Wheel:
    """Return the wheel of `source` for the base interpreter `python`. Build it, unless a kept one is still right.

    `project` holds the store, `uv` is the start of a command that runs uv, and `env` holds all variables. With `fresh`,
    only what this run has built is reused. `say` is told why a wheel is built again. Raise `BuildFailed` on failure.
    """
    variables = _build_variables(env)
    with Uv(uv, python, variables, variables["LANES_RUN_ID"]) as installer:
        wheels = _SourceWheels(source.resolve(), project.resolve(), editable, installer, variables, fresh)
        if wheel := wheels.find():
            return wheel
        with ExitStack() as locks:
            _hold(locks, store.lock_entry(wheels.folder / "build", wait=True))
            if wheel := wheels.find():  # Another job may have built it in the meantime.
                return wheel
            if LOCK_VARIABLE in env:
                _hold(locks, take_lock(env[LOCK_VARIABLE]))
            return wheels.build(say)


class _SourceWheels:
    """The kept wheels of one source folder, as one call of `build_wheel` sees them."""

    def __init__(self, source: Path, project: Path, editable: bool, uv: Uv, env: dict[str, str], fresh: bool) -> None:
        self._source = source
        self._project = project
        self._editable = editable
        self._uv = uv
        self._env = env
        self._fresh = fresh
        self._run_id = env["LANES_RUN_ID"]
        self._system = read_build_system(source)
        self._python_identity = _identity_of(uv.python)
        self.folder = store.wheel_folder(project, _folder_name(source.name, str(source)), source)
        self._seen: set[Path] = set()
        self._reasons: dict[bool, str] = {}  # Why the newest wheel of this Python (True) or another is not reused.
        self._outdated: list[Path] = []
        self._for_other_variables: list[Path] = []

    def find(self) -> Wheel | None:
        """Return a kept wheel that a fresh build would equal, among those that no earlier call has looked at."""
        for entry, record in self._unseen_wheels():
            is_own = record.python == str(self._uv.python)
            if reason := self._obstacle(entry, record, is_own):
                self._reasons.setdefault(is_own, reason)
            elif wheel := _keep_in_place(entry, record):
                return wheel
        return None

    def build(self, say: Callable[[str], None]) -> Wheel:
        """Build and keep a wheel, and remove those that it replaces."""
        if reason := self._reasons.get(True) or self._reasons.get(False):
            say(f"The wheel of {self._source.name} is built again, because {reason}.")
        with ExitStack() as stack:
            work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="build-", dir=short_temp_folder())))
            entry = self._environment_entry()
            _hold(stack, store.lock_entry(entry, wait=True))
            environment = BuildEnvironment(entry, self._system, self._uv, self._python_identity, self._run_id)
            date = build_inputs.today()
            built, used = self._run_backend(environment, work)
            if "setuptools" in environment.pins and _uses_default_build_folder(used, self._source):
                raise BuildFailed("The build uses the folder build/lib by name, but Lanes gives setuptools another.")
            record = _Record(
                built.name,
                _digest_of(built),
                self._editable,
                str(self._uv.python),
                self._python_identity,
                self._system,
                environment.requirements,
                environment.pins,
                build_inputs.record_inputs(used, self._source, self._env, date),
            )
            wheel = self._store(built, record)
        for old in self._outdated + self._for_other_variables[_MAX_WHEELS_FOR_OTHER_VARIABLES:]:
            store.remove_entry(old)
        return wheel

    def _unseen_wheels(self) -> Iterator[tuple[Path, _Record]]:
        """Yield the wheels of the wanted kind, the newest first."""
        for file in sorted(self.folder.glob(f"*[0-9a-f]/{_RECORD_FILE}"), reverse=True):
            if file not in self._seen:
                self._seen.add(file)
                record = _read_record(file)
                if record and record.editable == self._editable:
                    yield file.parent, record

    def _obstacle(self, entry: Path, record: _Record, is_own: bool) -> str | None:
        """Return why a kept wheel may differ from a fresh one, or None. `is_own` says that this Python has built it."""
        if not is_own and (reason := self._obstacle_to_sharing(record)):
            return reason
        if reason := self._changed_source(record, is_own):
            self._outdated.append(entry)
            return reason
        if not (is_own and self._uv.is_offline):
            self._uv.start_resolving(record.requirements)
        if reason := build_inputs.changed_variable(record.inputs, self._env):
            self._for_other_variables.append(entry)
            return reason
        reason = build_inputs.changed_answer(record.inputs, self._env) or self._changed_requirement(record, is_own)
        if not reason and not _holds_its_wheel(entry, record):
            reason = "the kept wheel was changed"
        if reason and is_own:
            self._outdated.append(entry)
        return reason

    def _obstacle_to_sharing(self, record: _Record) -> str | None:
        if reason := wheel_sharing.obstacle_to_sharing(record.file_name, record.inputs.used):
            return reason
        if not wheel_sharing.fits(record.file_name, Path(record.python), self._uv.python):
            return "the kept wheel does not fit this Python"
        return None

    def _changed_source(self, record: _Record, is_own: bool) -> str | None:
        if record.inputs.run_id != self._run_id:
            if self._fresh:
                return "--fresh was given"
            if name := unversioned_package(record.pins):
                return f"the build requirement {name} comes from a path or a URL, and may have changed"
        if is_own and record.python_identity != self._python_identity:
            return "the interpreter has changed"
        if record.system != self._system:
            return "its build-system table has changed"
        return build_inputs.changed_file(record.inputs, self._source, self._env)

    def _changed_requirement(self, record: _Record, is_own: bool) -> str | None:
        if is_own:
            return None if self._uv.is_offline else changed_package(record.pins, self._uv.resolve(record.requirements))
        try:
            pins = self._uv.resolve(record.requirements)
        except BuildFailed:
            if self._uv.is_offline:
                return None
            raise
        # A backend needs backports such as tomli on older Pythons, and those have no effect on the wheel.
        compared = (record.pins.keys() & pins.keys()) | set(map(package_name, record.requirements))
        for name in sorted(compared):
            if record.pins.get(name) != pins.get(name):
                return f"this Python gets another release of the build requirement {name}"
        return None

    def _environment_entry(self) -> Path:
        """Return the entry of the build environment. The copies of a project share one."""
        python = self._uv.python
        place = self._source.relative_to(self._project) if self._source.is_relative_to(self._project) else ""
        key = repr((str(python), str(place), self._system, self._editable))
        backend = self._system.build_backend.partition(".")[0]
        return store.store_folder(self._project, store.BUILD_ENVIRONMENTS) / _folder_name(backend, key)

    def _run_backend(self, environment: BuildEnvironment, work: Path) -> tuple[Path, Used]:
        """Return a new wheel and what its build has used.

        A kept environment is used at once, while uv looks for new releases. If it finds one, the build is repeated.
        """
        kind = "editable" if self._editable else "wheel"
        is_verified = self._uv.is_offline
        if not is_verified:
            self._uv.start_resolving(environment.requirements)
        if not environment.is_intact(self._fresh):
            environment.create()
        elif self._uv.has_resolved(environment.requirements) and environment.outdated_package():
            environment.update()
        for attempt in range(_MAX_REQUIREMENT_ROUNDS + 1):
            folder = work / str(attempt)
            try:
                report = environment.run_backend(self._source, kind, self._env, folder, self._project)
            except BuildFailed:
                if is_verified or not environment.outdated_package():
                    raise
            else:
                environment.extra_requirements = report.requires
                if report.wheel and report.used and (is_verified or not environment.outdated_package()):
                    return folder / "dist" / report.wheel, report.used
            environment.update()
        raise BuildFailed(f"{self._system.build_backend} asks for other build requirements each time that it runs.")

    def _store(self, built: Path, record: _Record) -> Wheel:
        entry = self.folder / f"{time.time_ns():016x}"
        store.lock_entry(entry, shared=True, wait=True)
        entry.mkdir()
        shutil.move(built, entry / built.name)
        _write_record(entry / _RECORD_FILE, record)
        return Wheel(entry / built.name, record.digest)


def _read_record(path: Path) -> _Record | None:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), _Record)
    except (OSError, ValueError):
        return None


def _write_record(path: Path, record: _Record) -> None:
    with atomic_write(path) as file:  # Unlike msgspec, `json` can store a file name that is not valid UTF-8.
        file.write(json.dumps(msgspec.to_builtins(record)).encode())


def _hold(stack: ExitStack, lock: int | None) -> None:
    if lock is not None:
        stack.callback(os.close, lock)


def _uses_default_build_folder(used: Used, source: Path) -> bool:
    """Return whether the build has opened a file in the folder that setuptools packs by default."""
    return any(path.startswith((f"{source}/build/lib/", f"{source}/build/lib.")) for path in used.contents)


def _keep_in_place(entry: Path, record: _Record) -> Wheel | None:
    """Return a kept wheel, or None if it has just been removed. Its lock is never released, so nobody removes it."""
    store.lock_entry(entry, shared=True, wait=True)
    path = entry / record.file_name
    return Wheel(path, record.digest) if path.exists() else None


def _holds_its_wheel(entry: Path, record: _Record) -> bool:
    try:
        return _digest_of(entry / record.file_name) == record.digest
    except BuildFailed:
        return False


def _build_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for a build. Its PATH leads into no session's environment."""
    variables = {}
    for name, value in env.items():
        if name in _PROCESS_MARKERS or not (name in _WITHHELD or name.startswith(_WITHHELD_PREFIXES)):
            variables[name] = value
    folders = env.get("PATH", os.defpath).split(os.pathsep)
    variables["PATH"] = os.pathsep.join(folder for folder in folders if f"/{STORE}/" not in folder)
    variables.setdefault("LANES_RUN_ID", os.urandom(8).hex())  # Outside a run, each call counts as a run of its own.
    return variables


def _identity_of(python: Path) -> str:
    """Return a text that changes when the interpreter is replaced."""
    return file_signature(python.stat()).hex()


def _folder_name(label: str, key: str) -> str:
    return f"{safe_name(label)}-{sha256(os.fsencode(key)).hexdigest()[:12]}"


def _digest_of(wheel: Path) -> str:
    """Return the digest of a wheel's files. `RECORD` only repeats them, in an order that may vary."""
    digest = sha256()
    try:
        with zipfile.ZipFile(wheel) as archive:
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                if not member.filename.endswith(".dist-info/RECORD"):
                    is_executable = bool(member.external_attr >> 16 & stat.S_IXUSR)
                    digest.update(f"{member.filename!r} {is_executable} {member.file_size}\n".encode())
                    digest.update(archive.read(member))
    except (OSError, zipfile.BadZipFile) as error:
        raise BuildFailed(f"The build backend has not produced a readable wheel: {error}") from None
    return digest.hexdigest()
