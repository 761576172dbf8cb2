"""Asks uv which packages a fresh build environment would hold, in the background."""

import os
import re
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from lanes.environments.build_system import BuildFailed
from lanes.environments.resolution import Resolution
from lanes.environments.uv_installer import refresh_options
from lanes.system.file_status import hash_file
from lanes.system.inherited_variables import is_on

# These settings of uv are meant for a session's packages, and uv does not apply them to a build either.
_NOT_FOR_BUILDS = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_REQUIRE_HASHES", "UV_SYSTEM_PYTHON")
_NO_RETRIES = {"UV_HTTP_RETRIES": "0"}
_COMMENT = "  # "

Pins = dict[str, str]  # This maps a package's normalized name to its line, such as `setuptools==80.9.0`.

# A job may ask for the same wheel again, and then the index need not be.
_resolved: dict[tuple[object, ...], Pins] = {}


class Uv:
    """Runs uv for the build environments of one interpreter. Leaving the context ends any unfinished resolution."""

    def __init__(self, argv: Sequence[str], python: Path, env: Mapping[str, str], run_id: str) -> None:
        self.python = python
        self.is_offline = is_on(env.get("UV_OFFLINE"))
        self._argv = argv
        self._env = {name: value for name, value in env.items() if name not in _NOT_FOR_BUILDS}
        if "UV_BUILD_CONSTRAINT" in env:
            self._env["UV_CONSTRAINT"] = env["UV_BUILD_CONSTRAINT"]
        self._settings = (run_id, python, *sorted(item for item in self._env.items() if item[0].startswith("UV_")))
        self._running: dict[frozenset[str], _Command] = {}
        self._refreshed: dict[frozenset[str], Collection[str]] = {}

    def __enter__(self) -> "Uv":
        return self

    def __exit__(self, *_exception: object) -> None:
        for command in self._running.values():
            command.kill()

    def start_resolving(self, requirements: Iterable[str], earlier: Collection[str] = ()) -> None:
        """Start to resolve the requirements, unless that is under way or done.

        `earlier` names last time's packages. As those can stand in, uv then does not repeat a request that fails.
        """
        wanted = frozenset(requirements)
        if not wanted or wanted in self._running or (*self._settings, wanted) in _resolved:
            return
        arguments = ["pip", "compile", "-", "--python", str(self.python), "--no-header", "--no-annotate"]
        if not self.is_offline:
            arguments += refresh_options(earlier)
        self._refreshed[wanted] = earlier
        self._running[wanted] = self._start(arguments, sorted(wanted), patient=not earlier)

    def has_resolved(self, requirements: Iterable[str]) -> bool:
        """Return whether `resolve` would answer at once."""
        return (*self._settings, frozenset(requirements)) in _resolved

    def resolve(self, requirements: Iterable[str]) -> Pins:
        """Return the packages that the requirements resolve to now."""
        wanted = frozenset(requirements)
        if not wanted:
            return {}
        self.start_resolving(wanted)
        key = (*self._settings, wanted)
        if command := self._running.pop(wanted, None):
            lines = command.output("The build requirements cannot be resolved").splitlines()
            pins = {package_name(line): line for line in lines if line[:1].isalnum()}
            if self._refreshed[wanted] and not pins.keys() <= set(self._refreshed[wanted]):
                return self.resolve(wanted)
            _resolved[key] = self._with_file_digests(pins)
        return _resolved[key]

    def create_venv(self, venv: Path) -> None:
        """Create an empty virtual environment."""
        arguments = ["venv", "--no-project", "--python", str(self.python), str(venv)]
        self._start(arguments, []).output("The build environment cannot be created")

    def install(self, venv: Path, lines: Sequence[str]) -> None:
        """Install exactly these packages. They are copied, so that a write to one cannot reach uv's cache."""
        if lines:
            arguments = ["pip", "install", "--python", str(venv), "--no-deps", "--link-mode=copy", "-r", "-"]
            arguments += [f"--reinstall-package={package_name(line)}" for line in lines if not _is_release(line)]
            failure = "The build requirements cannot be installed"
            if all(map(_is_release, lines)):
                with suppress(BuildFailed):  # The index has just been asked, and is needed only for a download.
                    self._start([*arguments, "--offline", "--no-build"], lines).output(failure)
                    return
            self._start(arguments, lines).output(failure)

    def _with_file_digests(self, pins: Pins) -> Pins:
        """Add a comment with its digest to each package in a `find-links` folder, where a file can be replaced."""
        versions = {name: _version(line) for name, line in pins.items() if _version(line)}
        files = Resolution(versions, {}).local_files(self._env.get("UV_FIND_LINKS", "").split(","))
        comments = {name: " ".join(sorted(map(hash_file, paths))) for name, paths in files.items()}
        return pins | {name: f"{pins[name]}{_COMMENT}{comment}" for name, comment in comments.items()}

    def _start(self, arguments: Sequence[str], lines: Iterable[str], patient: bool = True) -> "_Command":
        env = self._env if patient else _NO_RETRIES | self._env
        return _Command([*self._argv, *arguments, "--color=never"], env, "\n".join(lines))


class _Command:
    """A process whose input and output are files, so that it never waits for Lanes."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], stdin: str) -> None:
        self._stdout = tempfile.TemporaryFile()  # noqa: SIM115
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        with tempfile.TemporaryFile() as file:
            file.write(os.fsencode(stdin))
            file.seek(0)
            self._process = subprocess.Popen(argv, env=env, stdin=file, stdout=self._stdout, stderr=self._stderr)

    def output(self, failure: str) -> str:
        """Wait for the process and return its output. If it fails, raise `BuildFailed`, starting with `failure`."""
        with self._stdout, self._stderr:
            exit_code = self._process.wait()
            file = self._stderr if exit_code else self._stdout
            file.seek(0)
            text = file.read().decode(errors="replace")
        if exit_code:
            raise BuildFailed(f"{failure}:\n{text.rstrip()}")
        return text

    def kill(self) -> None:
        with self._stdout, self._stderr:
            self._process.kill()
            self._process.wait()


def package_name(requirement: str) -> str:
    """Return the normalized name in a requirement."""
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


def changed_package(old: Pins, new: Pins) -> str | None:
    """Return how the first package differs between two resolutions, or None if they are equal."""
    for name in sorted(old.keys() & new.keys()):
        if old[name] != new[name]:
            before, after = _version(old[name]), _version(new[name])
            change = f"is now at {after}" if after not in ("", before) else "has changed"
            return f"the build requirement {name} {change}"
    for name in sorted(old.keys() ^ new.keys()):
        return f"the build {'now' if name in new else 'no longer'} requires {name}"
    return None


def _is_release(line: str) -> bool:
    """Return whether a package comes from an index. uv's cache can miss a change to any other."""
    return " " not in line


def _version(line: str) -> str:
    """Return the version in a package's line. This is empty for a URL, which may hold a password."""
    return line.split()[0].partition("==")[2]


def unversioned_package(pins: Pins) -> str | None:
    """Return the name of a package that can change while its line stays the same, such as a local folder."""
    for name, line in pins.items():
        if " @ " in line and "git+" not in line:  # uv pins a git repository to its commit.
            return name
    return None
