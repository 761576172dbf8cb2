"""Builds the wheel of a local source folder, and reuses it for as long as a fresh build would give the same one."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

from lanes.environment_folders import STORE
from lanes.environments import build_inputs, kept_wheels, store, wheel_sharing
from lanes.environments.build_environment import BuildEnvironment
from lanes.environments.build_requirements import Uv, changed_package, package_name, unversioned_package
from lanes.environments.build_system import BuildFailed, read_build_system
from lanes.environments.interpreter_identity import identity_of
from lanes.environments.kept_wheels import Wheel, WheelRecord
from lanes.environments.pip_settings import NeedsPip
from lanes.environments.uv_build_settings import uv_build_setting
from lanes.injected.build_lock import LOCK_VARIABLE, take_lock
from lanes.system.filesystem import short_temp_folder
from lanes.text import safe_name

__all__ = ["BuildFailed", "Wheel", "build_wheel"]

_MAX_WHEELS_FOR_OTHER_VARIABLES = 8

# A build does not get the variables that describe the session or its tests, so its wheel cannot depend on them.
_WITHHELD_PREFIXES = (
    *("LANES_", "NOX_CURRENT_SESSION", "COVERAGE_FILE", "COVERAGE_PROCESS_"),
    *("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_"),
)
_WITHHELD = ("PYTHONPATH", "PYTHONHOME", "PYTHONSAFEPATH", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV", "UV_PYTHON")
_PROCESS_MARKERS = ("LANES_RUN_ID", "LANES_JOB", "LANES_TRIAL")  # Crash recovery finds a job's processes by these.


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
    only what this run has built is reused. `say` is told why a wheel is built again. Raise `BuildFailed` on failure,
    and `NeedsPip` if uv would build in another way.
    """
    if setting := uv_build_setting(source, env):
        raise NeedsPip(f"uv's setting {setting}")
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
        self._python_identity = identity_of(uv.python)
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
            elif wheel := kept_wheels.use(entry, record):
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
            environment = BuildEnvironment(
                entry, self._project, self._system, self._uv, self._python_identity, self._run_id
            )
            date = build_inputs.today()
            built, used = environment.build(self._source, self._editable, self._env, work, self._fresh)
            record = WheelRecord(
                built.name,
                kept_wheels.digest_of(built),
                self._editable,
                str(self._uv.python),
                self._python_identity,
                self._system,
                environment.requirements,
                environment.pins,
                build_inputs.record_inputs(used, self._source, self._env, date),
            )
            wheel = kept_wheels.keep(self.folder, built, record)
        for old in self._outdated + self._for_other_variables[_MAX_WHEELS_FOR_OTHER_VARIABLES:]:
            store.remove_entry(old)
        return wheel

    def _unseen_wheels(self) -> Iterator[tuple[Path, WheelRecord]]:
        """Yield the wheels of the wanted kind, the newest first."""
        for entry, record in kept_wheels.newest_first(self.folder):
            if entry not in self._seen and record.editable == self._editable:
                self._seen.add(entry)
                yield entry, record

    def _obstacle(self, entry: Path, record: WheelRecord, is_own: bool) -> str | None:
        """Return why a kept wheel may differ from a fresh one, or None. `is_own` says that this Python has built it."""
        if not is_own and (reason := self._obstacle_to_sharing(record)):
            return reason
        if reason := self._changed_source(record, is_own):
            self._outdated.append(entry)
            return reason
        if not (is_own and self._uv.is_offline):
            self._uv.start_resolving(record.requirements, record.pins)
        if reason := build_inputs.changed_variable(record.inputs, self._env):
            self._for_other_variables.append(entry)
            return reason
        reason = build_inputs.changed_answer(record.inputs, self._env) or self._changed_requirement(record, is_own)
        if not reason and not kept_wheels.is_intact(entry, record):
            reason = "the kept wheel was changed"
        if reason and is_own:
            self._outdated.append(entry)
        return reason

    def _obstacle_to_sharing(self, record: WheelRecord) -> str | None:
        if reason := wheel_sharing.obstacle_to_sharing(record.file_name, record.inputs.used):
            return reason
        if not wheel_sharing.fits(record.file_name, Path(record.python), self._uv.python):
            return "the kept wheel does not fit this Python"
        return None

    def _changed_source(self, record: WheelRecord, is_own: bool) -> str | None:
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

    def _changed_requirement(self, record: WheelRecord, is_own: bool) -> str | None:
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


def _hold(stack: ExitStack, lock: int | None) -> None:
    if lock is not None:
        stack.callback(os.close, lock)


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


def _folder_name(label: str, key: str) -> str:
    return f"{safe_name(label)}-{sha256(os.fsencode(key)).hexdigest()[:12]}"
