"""Keeps the virtual environment in which a source folder's build backend runs, and runs the backend in it."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

import msgspec

from lanes import injected
from lanes.environment_folders import STORE
from lanes.environments import contents
from lanes.environments.build_inputs import Used
from lanes.environments.build_requirements import Pins, Uv, unversioned_package
from lanes.environments.build_system import BuildFailed, BuildSystem
from lanes.environments.store import discard, read_record, write_record

_RECORD_FILE = "record-1"  # The number is the version of the format.
_MAX_ATTEMPTS = 4
_INJECTED = Path(injected.__file__).parent
# This loads `build_backend` without putting a folder on `sys.path`, where it could shadow the backend's modules.
_RUN_BACKEND = """\
import sys
del sys.path[0]
package = sys.modules["_lanes"] = type(sys)("_lanes")
package.__path__ = [sys.argv.pop()]
from _lanes.build_backend import main
main(sys.argv.pop())
"""


class _Record(msgspec.Struct):
    python: str  # The interpreter's identity.
    run_id: str
    extra_requirements: list[str]  # What the backend has asked for, beyond `build-system.requires`.
    pins: Pins
    snapshot: contents.Snapshot


class _BackendReport(msgspec.Struct):
    """What `injected/build_backend.py` reports. Without a wheel, the backend needs other requirements first."""

    requires: list[str]
    wheel: str | None = None
    used: Used | None = None


class BuildEnvironment:
    """One kept build environment. The caller holds the lock of its `entry`."""

    def __init__(
        self, entry: Path, project: Path, system: BuildSystem, uv: Uv, python_identity: str, run_id: str
    ) -> None:
        self._entry = entry
        self._project = project
        self._venv = entry / "venv"
        self._system = system
        self._uv = uv
        self._python_identity = python_identity
        self._run_id = run_id
        self._record = read_record(entry / _RECORD_FILE, _Record)
        self._extra_requirements = self._record.extra_requirements if self._record else []

    @property
    def requirements(self) -> list[str]:
        return [*self._system.requires, *self._extra_requirements]

    @property
    def pins(self) -> Pins:
        return self._record.pins if self._record else {}

    def build(self, source: Path, editable: bool, env: Mapping[str, str], work: Path, fresh: bool) -> tuple[Path, Used]:
        """Build a wheel below the folder `work`, and return it with what its build has used.

        A kept environment is used at once, while uv looks for new releases. If it finds one, the build is repeated.
        With `fresh`, an environment from an earlier run is not used.
        """
        if not self._uv.is_offline:
            self._uv.start_resolving(self.requirements, self.pins)
        if not self._is_intact(fresh):
            self._create()
        elif self._uv.has_resolved(self.requirements) and self._is_outdated():
            self._update()
        for attempt in range(_MAX_ATTEMPTS):
            folder = work / str(attempt)
            try:
                report = self._run_backend(source, "editable" if editable else "wheel", env, folder)
            except BuildFailed:
                if not self._is_outdated():
                    raise
            else:
                self._extra_requirements = report.requires
                if report.wheel and report.used and not self._is_outdated():
                    self._check_build_folder(source, report.used)
                    return folder / "dist" / report.wheel, report.used
            self._update()
        raise BuildFailed(f"{self._system.build_backend} asks for other build requirements each time that it runs.")

    def _is_intact(self, fresh: bool) -> bool:
        """Return whether the environment is as it was created. With `fresh`, this run must have created it."""
        record = self._record
        if record is None or record.python != self._python_identity:
            return False
        if record.run_id != self._run_id and (fresh or unversioned_package(record.pins)):
            return False
        return contents.first_difference(self._venv, record.snapshot) is None

    def _is_outdated(self) -> bool:
        """Return whether a new environment would hold other packages. Without the index, the kept ones have to do."""
        return not self._uv.is_offline and self.pins != self._uv.resolve(self.requirements)

    def _create(self) -> None:
        """Create the environment anew, with only the packages that `build-system.requires` resolves to."""
        self._extra_requirements = []
        self._uv.start_resolving(self.requirements)
        if self._record:
            self._uv.resolve(self.requirements)  # If the index is unreachable, the old environment is still needed.
        self._start_empty()
        self._update()

    def _update(self) -> None:
        """Make an intact environment hold the packages that its requirements resolve to."""
        pins = self._uv.resolve(self.requirements)
        if not self.pins.items() <= pins.items():
            self._start_empty()
        self._uv.install(self._venv, [line for name, line in pins.items() if name not in self.pins])
        snapshot = contents.snapshot(self._venv, self._record.snapshot if self._record else None)
        self._record = _Record(self._python_identity, self._run_id, self._extra_requirements, pins, snapshot)
        write_record(self._entry / _RECORD_FILE, self._record)

    def _run_backend(self, source: Path, kind: str, env: Mapping[str, str], work: Path) -> _BackendReport:
        """Let the backend build into `work / "dist"`, and return its report. `kind` is "wheel" or "editable"."""
        for name in ("dist", "tmp"):
            (work / name).mkdir(parents=True)
        own_folders = [f"{folder}/" for folder in ((self._project / STORE).parent, self._project / ".lanes")]
        request = {
            "backend": self._system.build_backend,
            "backend_path": self._system.backend_path,
            "kind": kind,
            "requires": self._extra_requirements,
            "tool_folders": [folder for folder in own_folders if not f"{source}/".startswith(folder)],
        }
        (work / "request.json").write_text(json.dumps(request))
        argv = [f"{self._venv}/bin/python", "-c", _RUN_BACKEND, str(work), str(_INJECTED)]
        with (work / "log").open("w+b") as log:
            backend = subprocess.run(
                argv, cwd=source, env=self._variables(env, work), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            if backend.returncode or not (work / "report.json").exists():
                log.seek(0)
                raise BuildFailed(
                    f"{self._system.build_backend} could not build {source} (exit code {backend.returncode}):\n"
                    + log.read().decode(errors="replace").rstrip()
                )
        return msgspec.convert(json.loads((work / "report.json").read_bytes()), _BackendReport)

    def _check_build_folder(self, source: Path, used: Used) -> None:
        """Raise `BuildFailed` if the build expects setuptools to pack the project's own `build/lib`."""
        defaults = (f"{source}/build/lib/", f"{source}/build/lib.")
        if "setuptools" in self.pins and any(path.startswith(defaults) for path in used.contents):
            raise BuildFailed("The build uses the folder build/lib by name, but Lanes gives setuptools another.")

    def _start_empty(self) -> None:
        self._record = None
        discard(self._entry)
        self._uv.create_venv(self._venv)

    def _variables(self, env: Mapping[str, str], work: Path) -> dict[str, str]:
        return {
            **env,
            "PATH": os.pathsep.join([str(self._venv / "bin"), env.get("PATH", os.defpath)]),
            "VIRTUAL_ENV": str(self._venv),
            "TMPDIR": str(work / "tmp"),
            "DIST_EXTRA_CONFIG": str(_setuptools_config(env, work)),
        }


def _setuptools_config(env: Mapping[str, str], work: Path) -> Path:
    """Write a config file that gives setuptools an empty `build` folder, and return its path.

    In the project's own `build` folder, setuptools keeps a deleted module, and misses an edit that leaves the file's
    time as it was: https://github.com/pypa/setuptools/issues/1871
    """
    import configparser

    config = configparser.RawConfigParser()
    config.read(env.get("DIST_EXTRA_CONFIG", ()), encoding="utf-8")
    config.read_dict({"build": {"build_base": str(work / "build").replace("%", "%%")}})
    with (work / "setuptools.cfg").open("w", encoding="utf-8") as file:
        config.write(file)
    return work / "setuptools.cfg"
