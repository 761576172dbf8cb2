"""Makes Nox keep its sessions' environments. The Nox hook calls `install` in a job's Nox process.

Nox has no public hook for this, so these are wrapped: the creation of an environment, `Session.install`,
`Session.create_tmp`, `Session.cache_dir`, and the private method that runs every command.
"""

import functools
import os
import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import msgspec
import nox
import nox.sessions
from nox.logger import logger
from nox.virtualenv import VirtualEnv

from lanes.environments.installer_commands import is_exact_sync, is_installer, is_sync
from lanes.environments.kept import KeptEnvironment
from lanes.environments.leading_installs import leading_installs
from lanes.environments.nox_session import SessionEnvironment
from lanes.environments.resolution import copied_projects
from lanes.environments.session_settings import SessionSettings
from lanes.environments.worker_steps import WorkerSteps
from lanes.injected.nox_internals import require

_KEPT_BACKENDS = {"virtualenv", "venv", "uv"}
# Lanes carries out an `install` only if it has no other keyword arguments than these.
_UNDERSTOOD_KEYWORDS = {"env", "include_outer_env", "silent", "log", "external"}
# With one of these, a new environment gets its pip from the package index, so a kept one could be out of date.
_SEEDING_PARAMETERS = {"--seed", "--download", "--upgrade-deps"}

Method = Callable[..., Any]


class _UnchosenBackend(str):
    """The name of Nox's default backend. Its type tells it from the same name when a noxfile has chosen that."""


_NOX_DEFAULT = _UnchosenBackend("virtualenv")


def install(settings_json: str) -> None:
    """Patch Nox. `settings_json` holds the `SessionSettings`."""
    for name in ("SessionRunner.envdir", "SessionRunner.reuse_existing_venv"):
        require(f"nox.sessions:{name}")
    for name in ("VirtualEnv.create", "VirtualEnv._resolved_interpreter"):
        require(f"nox.virtualenv:{name}")
    settings = msgspec.json.decode(settings_json, type=SessionSettings)
    patch = _Patch(settings)
    if nox.options.default_venv_backend == _NOX_DEFAULT:
        nox.options.default_venv_backend = _NOX_DEFAULT
    _wrap(nox.sessions.SessionRunner, "_create_venv", patch.prepare_session)
    _wrap(VirtualEnv, "create", patch.create)
    _wrap(nox.Session, "install", patch.install)
    _wrap(nox.Session, "_run", patch.run)
    _wrap(nox.Session, "create_tmp", patch.create_tmp)
    if settings.cache_dir:
        cache_dir = property(lambda _: _created(Path(settings.cache_dir)))
        nox.Session.cache_dir = cache_dir  # type: ignore[method-assign, assignment]


def _created(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _wrap(owner: type, name: str, replacement: Method) -> None:
    """Replace a method. The replacement gets the bound original, then the instance, and then the arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(self: object, *args: object, **keywords: object) -> object:
        return replacement(functools.partial(original, self), self, *args, **keywords)

    setattr(owner, name, method)


class _Patch:
    """The replacements for Nox's methods, and the state that they share."""

    def __init__(self, settings: SessionSettings) -> None:
        self._settings = settings
        self._steps = WorkerSteps(Path(settings.steps), settings.worker)
        self._environments: dict[object, SessionEnvironment] = {}  # By Nox's object for the environment.
        self._starting: Any = None  # The runner of the session whose kept environment Nox is about to create.
        self._nox_envdir = ""
        self._is_in_step = False

    def prepare_session(self, create_venv: Method, runner: Any) -> None:
        """Point Nox to the kept environments, unless the user has chosen Nox's own reuse, or a backend like conda.

        Nox's reuse checks nothing, so a removed requirement would stay installed. On CI, Lanes keeps those too.
        """
        config = runner.global_config
        self._nox_envdir = self._nox_envdir or config.envdir
        backends = set((_chosen_backend(runner) or _NOX_DEFAULT).split("|"))
        if backends <= _KEPT_BACKENDS and (self._settings.on_ci or not runner.reuse_existing_venv()):
            # A relative path is shorter, and Nox replaces a session's name with a hash if the path is too long.
            config.envdir = min(self._settings.envdir, os.path.relpath(self._settings.envdir), key=len)
            self._starting = runner
        else:
            config.envdir = self._nox_envdir
            _remove_if_unfit_for_reuse(Path(runner.envdir), self._settings.fresh)
        try:
            create_venv()
        finally:
            self._starting = None

    def create(self, create: Method, venv: VirtualEnv) -> bool:
        """Reset the session's kept environment, in place of making a new one."""
        runner = self._starting
        if runner is None:
            return bool(create())
        never_reuse = runner.func.reuse_venv is False or runner.global_config.reuse_venv == "never"
        fresh = self._settings.fresh or never_reuse or not _SEEDING_PARAMETERS.isdisjoint(venv.venv_params)
        environment = SessionEnvironment(venv, self._settings, names_backend=bool(_chosen_backend(runner)), fresh=fresh)
        self._environments[venv] = environment
        installs = [] if venv.venv_params else leading_installs(runner.func.func)  # Those may call for pip.
        self._once([], lambda: environment.create(create, installs, _command_environment(venv, {})))
        return True

    def install(self, install: Method, session: Any, *args: str, **keywords: Any) -> None:
        """Install from the kept layers where that gives the same result."""
        environment = self._environment_of(session)
        if environment is None or not args:
            install(*args, **keywords)
            return
        step = environment.next_step()
        install_with_nox = functools.partial(install, **keywords)
        arguments = list(map(os.fspath, args))
        if not keywords.keys() <= _UNDERSTOOD_KEYWORDS:
            self._once(arguments, lambda: install_with_nox(*args))
            return
        env = _command_environment(session.virtualenv, keywords)
        if keywords.get("log", True):  # A session turns this off to hide a password.
            logger.info(f"install {shlex.join(arguments)}")
        self._once(arguments, lambda: environment.install(step, arguments, env, install_with_nox))

    def run(self, run: Method, session: Any, *args: Any, **keywords: Any) -> object:
        """Run a command. If it is an installer, only one of the workers that share the environment runs it."""
        environment = self._environment_of(session)
        command = [os.fspath(word) for word in args if isinstance(word, str | os.PathLike)]
        run_command = functools.partial(run, *args, **keywords)
        if environment is None or self._is_in_step:
            return run_command()
        environment.lookahead.discard()
        if not is_installer(command):
            return run_command()
        env = _command_environment(session.virtualenv, keywords)
        if is_sync(command):
            run_command = functools.partial(_sync_with_new_builds, run_command, Path(session.virtualenv.location))
        if is_exact_sync(command) and env.get("UV_PROJECT_ENVIRONMENT") == session.virtualenv.location:
            step = environment.next_step()
            return self._once(command, lambda: environment.sync(step, command, run_command))
        return self._once(command, run_command)

    def create_tmp(self, create_tmp: Method, session: Any) -> str:
        """Give each of the workers that share an environment a temporary folder of its own."""
        folder: str = create_tmp()
        if self._environment_of(session) and self._steps.has_other_workers:
            folder = os.path.join(folder, f"worker-{self._settings.worker}")
            os.makedirs(folder, exist_ok=True)
            session.env["TMPDIR"] = os.path.abspath(folder)
        return folder

    def _environment_of(self, session: Any) -> SessionEnvironment | None:
        return self._environments.get(session.virtualenv)

    def _once(self, arguments: list[str], change: Callable[[], object]) -> object:
        """Make a change to the environment, unless another worker makes it with the same arguments."""
        # Each worker has its own temporary files, such as the requirements that it has exported from a lock file.
        own_file = rf"/tmp/worker-{self._settings.worker}/|{re.escape(gettempdir())}/"
        self._is_in_step = True
        try:
            return self._steps.once([word for word in arguments if not re.search(own_file, word)], change)
        finally:
            self._is_in_step = False


def _sync_with_new_builds(sync: Method, venv: Path) -> object:
    """Run `uv sync`, and have it build again each local project that it has copied, as with `--no-editable`.

    uv takes such a project's wheel from its cache until pyproject.toml changes, and so misses an edit to the source:
    https://docs.astral.sh/uv/concepts/cache/#dynamic-metadata
    """
    result = sync()
    if names := copied_projects(venv):
        sync(*(f"--reinstall-package={name}" for name in names))
    return result


def _chosen_backend(runner: Any) -> str | None:
    """Return the backend that the user has named for the session, or None if it gets Nox's default."""
    config = runner.global_config
    option = nox.options.default_venv_backend
    is_default_named = (option and option is not _NOX_DEFAULT) or os.environ.get("NOX_DEFAULT_VENV_BACKEND")
    default = config.default_venv_backend if is_default_named else None
    backend: str | None = config.force_venv_backend or runner.func.venv_backend or default
    return backend


def _remove_if_unfit_for_reuse(venv: Path, fresh: bool) -> None:
    """Delete an environment that Nox is about to manage itself, if it is to be rebuilt or if Lanes has kept it."""
    kept = KeptEnvironment(venv, print, print)
    if fresh or kept.exists:
        kept.forget()


def _command_environment(venv: VirtualEnv, keywords: Mapping[str, Any]) -> dict[str, str]:
    """Return the variables that Nox would give a command of the session that has these keyword arguments."""
    outer = os.environ if keywords.get("include_outer_env", True) else {}
    variables = {**outer, **venv.env, **(keywords.get("env") or {})}
    variables["PATH"] = os.pathsep.join(filter(None, [venv.bin, variables.get("PATH")]))
    return {name: value for name, value in variables.items() if value is not None}
