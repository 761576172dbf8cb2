"""A tox plugin that passes a job's variables on to its commands, and lets several tox processes share a project.

It uses tox's hooks where there is one: https://tox.wiki/en/4.71.1/plugin/index.html. tox has none around the setup of
an environment or around a command, so those methods of `ToxEnv` are wrapped.

`$LANES_TOX` holds the settings, as JSON with the fields of `Settings`.
"""

from __future__ import annotations

import fcntl
import functools
import importlib
import importlib.util
import json
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from .build_lock import LOCK_VARIABLE, builds_in_place, take_lock
from .job_variables import restore_variables

SETTINGS_VARIABLE = "LANES_TOX"
JOURNAL_KEY = "lanes"  # The plugin says under this key of tox's result JSON how far an environment got.

_PLUGIN_ENTRY = os.path.dirname(os.path.dirname(__file__))
_STARTUP_ENTRY = os.path.dirname(_PLUGIN_ENTRY)
_NOT_FOR_COMMANDS = (SETTINGS_VARIABLE, LOCK_VARIABLE)
_RUN_TOX_WITH_PLUGIN = (
    f"import runpy, sys; sys.path.append({_PLUGIN_ENTRY!r}); runpy.run_module('tox', None, '__main__', True)"
)


class Settings(NamedTuple):
    """What Lanes tells the plugin about the job."""

    pass_env: list[str]  # The names and globs of the variables that every environment gets.
    locks: str  # The folder for lock files.
    python: str | None  # The Python for an environment that names none.
    folder_suffix: str  # This is added to an environment's folder, so that each matrix cell keeps its own.
    has_secrets: bool
    needs_tox_uv: bool
    outer_test: str | None  # The value of `$PYTEST_CURRENT_TEST` in the job. It has another inside the job's tests.


class _Plugin:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._original_env = dict(os.environ)
        self._folder_locks: dict[str, int] = {}  # The lock on the folder of each environment that is set up.
        for name in _NOT_FOR_COMMANDS:
            os.environ.pop(name, None)
        entries = [entry for entry in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if entry != _STARTUP_ENTRY]
        if any(entries):
            os.environ["PYTHONPATH"] = os.pathsep.join(entries)

    def tox_add_core_config(self, core_conf: Any) -> None:
        """Have tox provision tox-uv, if the config names a runner of that plugin but does not require it."""
        if self._settings.needs_tox_uv and importlib.util.find_spec("tox_uv") is None:
            core_conf["requires"].append(_tox("provision").Requirement("tox-uv"))

    def tox_add_env_config(self, env_conf: Any, state: Any) -> None:
        """Give a selected environment the job's Python, and a folder that no other tox process is using."""
        name = env_conf.name
        selected = list(getattr(state.conf.options, "env", None) or ())
        if name.startswith(".") or (selected and name not in selected):
            return
        memory_loader = _tox("config.loader.memory").MemoryLoader
        if self._settings.python and not _has_own_python(env_conf):
            env_conf.loaders.append(memory_loader(base_python=[self._settings.python]))
        folder = self._reserve_folder(state.conf.core["work_dir"] / f"{name}{self._settings.folder_suffix}")
        if folder.name != name:
            folders = memory_loader(env_dir=folder, env_tmp_dir=folder / "tmp", env_log_dir=folder / "log")
            env_conf.loaders.insert(0, folders)

    def tox_before_run_commands(self, tox_env: Any) -> None:
        """Restore what `set_env` has replaced, such as Lanes' entries in `PYTHONPATH`."""
        env = tox_env.environment_variables
        restored = restore_variables(env, os.environ)
        tox_env.conf["set_env"].update({name: value for name, value in restored.items() if env.get(name) != value})
        tox_env.journal[JOURNAL_KEY] = {"status": "ready"}

    def setup(self, setup: Callable[[Any], None], tox_env: Any) -> None:
        """Set the environment up with the job's variables, and record why that is skipped."""
        pass_env = tox_env.conf["pass_env"]
        pass_env.extend(name for name in self._settings.pass_env if name not in pass_env)
        if not getattr(tox_env.options, "list_dependencies", False) and _is_for_lanes(tox_env.options):
            tox_env.installer.installed = list  # tox would run `pip freeze` only to fill the result JSON.
        if not _is_run_environment(tox_env) or tox_env.name in self._folder_locks:
            return setup(tox_env)
        # Environments of different names have one folder if their `env_dir` says so.
        self._folder_locks[tox_env.name] = self._wait_for_folder(tox_env.env_dir)
        if tox_env.package_env is not None and "perform_packaging" not in vars(tox_env.package_env):
            tox_env.package_env.perform_packaging = self._build_lock()(tox_env.package_env.perform_packaging)
        try:
            setup(tox_env)
        except _tox("tox_env.errors").Skip as skip:
            status = "no interpreter" if "could not find python" in str(skip) else "skipped"
            tox_env.journal[JOURNAL_KEY] = {"status": status, "reason": str(skip)}
            raise
        except _tox("tox_env.python.api").NoInterpreter as error:
            tox_env.journal[JOURNAL_KEY] = {"status": "no interpreter", "reason": str(error)}
            raise

    def teardown(self, teardown: Callable[[Any], None], tox_env: Any) -> None:
        """Tear the environment down, and then free its folder."""
        try:
            teardown(tox_env)
        finally:
            if tox_env.name in self._folder_locks:
                os.close(self._folder_locks.pop(tox_env.name))

    def execute(self, execute: Callable[..., Any], tox_env: Any, cmd: Sequence[Any], *args: Any, **options: Any) -> Any:
        """Run one command, under the build lock if it builds the project in place as `pip install -e .` does."""
        words = list(map(str, cmd))
        if options.get("run_id") == "provision":
            self._become_provisioned_tox(words, tox_env.environment_variables)
        folder = str(options.get("cwd") or tox_env.core["tox_root"])
        if not _is_run_environment(tox_env) or not builds_in_place(" ".join(words).split(), folder):
            return execute(tox_env, cmd, *args, **options)
        with self._build_lock():
            return execute(tox_env, cmd, *args, **options)

    def _become_provisioned_tox(self, command: list[str], env: dict[str, str]) -> None:
        """Replace this process with the provisioned tox.

        Otherwise tox would hold the lock on the provisioned environment until the end, and jobs would take turns.
        """
        if command[1:4] == ["-I", "-m", "tox"]:  # Python ignores PYTHONPATH under -I.
            command[2:4] = ["-c", _RUN_TOX_WITH_PLUGIN]
        for name in (*_NOT_FOR_COMMANDS, "PYTHONPATH"):
            if name in self._original_env:
                env[name] = self._original_env[name]
        sys.stdout.flush()
        os.execve(command[0], command, env)

    @contextmanager
    def _build_lock(self) -> Iterator[None]:
        lock = take_lock(self._original_env.get(LOCK_VARIABLE) or os.path.join(self._settings.locks, "build"))
        try:
            yield
        finally:
            os.close(lock)

    def _reserve_folder(self, wanted: Any) -> Any:
        """Return the first of `wanted`, `wanted+2` and so on that is free, and keep it until this process ends."""
        folder = wanted
        number = 1
        while True:
            lock = self._open_lock("name", folder)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(lock)
                number += 1
                folder = wanted.with_name(f"{wanted.name}+{number}")
            else:
                return folder

    def _wait_for_folder(self, folder: Any) -> int:
        lock = self._open_lock("folder", folder)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def _open_lock(self, kind: str, folder: Any) -> int:
        os.makedirs(self._settings.locks, exist_ok=True)
        name = f"tox-{kind}-{zlib.crc32(os.fsencode(folder)):08x}"
        return os.open(os.path.join(self._settings.locks, name), os.O_RDONLY | os.O_CREAT, 0o666)


def _tox(module: str) -> Any:
    """Return one of tox's modules. Lanes imports this file too, where tox need not be installed."""
    return importlib.import_module(f"tox.{module}")


def _is_run_environment(tox_env: Any) -> bool:
    """Return False for an environment in which tox builds packages. tox locks those itself."""
    return isinstance(tox_env, _tox("tox_env.runner").RunToxEnv)


def _is_for_lanes(options: Any) -> bool:
    """Return whether Lanes asked for the result JSON. It then lies in the job's scratch folder, as the plugin does."""
    return str(getattr(options, "result_json", "")).startswith(_STARTUP_ENTRY)


def _has_own_python(env_conf: Any) -> bool:
    """Return whether the environment's name or its `base_python_file` decides on its Python."""
    if _tox("tox_env.python.api").Python.extract_base_python(env_conf.name) not in (None, "py3"):
        return True
    return "base_python_file" in env_conf and bool(env_conf["base_python_file"])


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a method with one that calls `wrapper`, with the original method as the first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*args: Any, **options: Any) -> Any:
        return wrapper(original, *args, **options)

    setattr(owner, name, method)


def install() -> object:
    """Patch tox and return the object with the plugin's hooks, which has none if this tox is not the job's own."""
    if SETTINGS_VARIABLE not in os.environ or sys.modules["tox"].__version__.startswith("3."):
        return object()
    settings = Settings(**json.loads(os.environ[SETTINGS_VARIABLE]))
    if os.environ.get("PYTEST_CURRENT_TEST") != settings.outer_test:
        return object()
    for name, function in vars(_Plugin).items():
        if name.startswith("tox_"):
            _tox("plugin").impl(function)
    plugin = _Plugin(settings)
    environment_class = _tox("tox_env.api").ToxEnv
    for name in ("setup", "teardown", "execute"):
        _wrap(environment_class, name, getattr(plugin, name))
    if settings.has_secrets:  # tox's own logs hold each command's variables and output, which Lanes cannot mask there.
        _wrap(environment_class, "_log_execute", lambda *_: None)
    return plugin


if __name__ == "lanes_hooks.tox_plugin":
    PLUGIN = install()
