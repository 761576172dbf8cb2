"""Creates the kept environment of one Nox session, and carries out the session's installations in it."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import nox.command
import nox.virtualenv
from nox.logger import logger
from uv import find_uv_bin

from lanes.environments.install_request import InstallRequest, LocalProject, parse_request
from lanes.environments.installation import Installation
from lanes.environments.interpreter_identity import identity_of
from lanes.environments.kept import KeptEnvironment
from lanes.environments.layers import Manifest
from lanes.environments.lookahead import Lookahead
from lanes.environments.pip_settings import NeedsPip, environment_for_uv
from lanes.environments.project_layer import BuiltProject
from lanes.environments.python_bounds import excludes_python
from lanes.environments.resolution import metadata_folders
from lanes.environments.session_builds import SessionBuilds
from lanes.environments.session_settings import SessionSettings
from lanes.environments.uv_installer import LINK_MODE, UvInstaller
from lanes.environments.wheel_update import read_metadata
from lanes.injected.build_lock import builds_in_place
from lanes.system.file_status import hash_file
from lanes.system.subprocesses import capture
from lanes.system.value_digest import digest_of

Result = TypeVar("Result")


class SessionEnvironment:
    """The virtual environment `venv` of a running session, which is a `nox.virtualenv.VirtualEnv`.

    `names_backend` says whether the noxfile has chosen the backend, and with it the installer.
    """

    def __init__(self, venv: Any, settings: SessionSettings, *, names_backend: bool, fresh: bool) -> None:
        self._venv = venv
        self._settings = settings
        self._fresh = fresh
        self._uses_uv = venv.venv_backend == "uv"
        self._uses_pip = names_backend and not self._uses_uv
        self._kept = KeptEnvironment(Path(venv.location), logger.info, self._note)
        self.lookahead = Lookahead(self._kept, self._uses_uv)
        self._steps = 0
        self._leading_steps = 0  # How many of the installations have had their builds started early.
        self._python = self._interpreter()
        self._builds = SessionBuilds(settings, self._python, logger.info, self._note)
        for name, value in LINK_MODE.items():  # This is for the session's own calls of uv.
            if name not in os.environ:
                venv.env[name] = value

    def next_step(self) -> int:
        """Count one more installation, and return its number. Every worker counts, whichever of them installs."""
        self._steps += 1
        return self._steps

    def create(self, create_with_nox: Callable[[], object], installs: list[list[str]], env: dict[str, str]) -> None:
        """Leave the environment as a new one would be.

        `installs` are the session's `leading_installs`, which get the variables `env`. The first builds begin at once.
        """
        with suppress(NeedsPip):
            for arguments in installs:
                self._builds.start(self._uv(env, is_created=False), parse_request(arguments, self._uses_uv))
                self._leading_steps += 1
                if builds_in_place(["pip", "install", *arguments], os.getcwd()):
                    break  # This build may generate files that a later one reads.
        key = {
            "the interpreter": f"{self._python} {identity_of(self._python)}",
            "the project's folder": self._venv.location,
            "the session's backend": digest_of((self._venv.venv_backend, self._venv.venv_params, self._seed_key())),
        }
        self._kept.reset(key, create_with_nox, self._fresh)

    def install(
        self, step: int, arguments: Sequence[str], env: dict[str, str], install_with_nox: Callable[..., None]
    ) -> None:
        """Install as `session.install(*arguments)` does. What Lanes cannot keep is left to `install_with_nox`."""
        try:
            if self._kept.layer(step).is_in:
                raise NeedsPip("other arguments than in another worker")
            if step > self._leading_steps:
                self._builds.forget()
            request = parse_request(arguments, self._uses_uv)
            uv = self._uv(env)
            build = partial(self._build, uv)
            installation = Installation(
                self._kept,
                step,
                request,
                uv=uv,
                is_written_for_uv=self._uses_uv,
                build=partial(build, request),
                install_with_pip=(lambda words: install_with_nox(*words)) if self._uses_pip else None,
                on_ci=self._settings.on_ci,
            )
            with self.lookahead.around(step, arguments, request, uv, build) as resolution:
                installation.run(resolution)
        except NeedsPip as obstacle:
            self.lookahead.discard()
            logger.info(f"Nox does this installation, and Lanes does not keep it, because it has {obstacle}")
            install_with_nox(*arguments)

    def sync(self, step: int, command: Sequence[str], run: Callable[[], Result]) -> Result:
        """Run `uv sync` on what the same command installed last time. It corrects whatever is out of date by itself."""
        layer = self._kept.layer(step)
        key = {"the command": digest_of((command[1:], os.getcwd()))}
        manifest = self._kept.usable_manifest(layer)
        before = self._kept.snapshot()
        if not (manifest and manifest.key == key and not manifest.displaces and layer.put_in()):
            layer.discard()
        layer.back_up(before, () if layer.manifest else metadata_folders(self._kept.venv).values())
        result = run()
        layer.record(Manifest(key=key), before, self._kept.known_files())
        return result

    def _uv(self, env: dict[str, str], is_created: bool = True) -> UvInstaller:
        """Return the installer for these variables. Until the environment `is_created`, nothing in it counts."""
        if self._uses_uv:
            own = shutil.which("uv", path=self._venv.bin) if is_created else None
            program = own or shutil.which(nox.virtualenv.UV) or find_uv_bin()
        else:
            program = find_uv_bin()
            env = environment_for_uv(env, self._kept.venv if is_created else None)
        return UvInstaller(program, self._kept.venv, env, _run_command)

    def _build(self, uv: UvInstaller, request: InstallRequest, project: LocalProject) -> BuiltProject:
        built = self._builds.build(uv, request, project)
        if not self._uses_uv and excludes_python(b"\n".join(read_metadata(built.wheel)), self._kept.venv):
            raise NeedsPip(f"{built.name}, which does not support this Python")
        return built

    def _interpreter(self) -> Path:
        """Return the real path of the environment's base Python. Raise as Nox does if it is missing."""
        name = self._venv._resolved_interpreter
        program = os.path.realpath(shutil.which(name) or name)
        if os.path.exists(program):
            with open(program, "rb") as file:
                if file.read(2) != b"#!":
                    return Path(program)
            # The program is a shim, as pyenv's are, and only running it shows which Python it starts.
            command = [program, "-c", "import sys; print(sys.executable)"]
        else:  # Nox has had uv download this Python, which is not on the PATH.
            command = [find_uv_bin(), "python", "find", "--system", "--no-project", name]
        return Path(capture(command, Path.cwd(), os.environ).strip()).resolve()

    def _seed_key(self) -> object:
        """Return what decides which versions of pip and setuptools virtualenv puts into a new environment."""
        if self._venv.venv_backend != "virtualenv":
            return None
        spec = find_spec("virtualenv")
        # The time of virtualenv's installation would not do, because each CI machine installs it anew.
        version_files = Path(spec.origin).parent.glob("*version.py") if spec and spec.origin else ()
        release = sorted(hash_file(str(file)) for file in version_files)
        return release, sorted(item for item in os.environ.items() if item[0].startswith("VIRTUALENV_"))

    def _note(self, sentence: str) -> None:
        logger.warning(f"Lanes: {sentence}")
        with open(self._settings.notes, "a", encoding="utf-8", errors="backslashreplace") as notes:
            print(" ".join(sentence.split()), file=notes)


def _run_command(command: Sequence[str], env: dict[str, str]) -> tuple[int, str]:
    """Run a command as Nox does, so that it waits for the other builds of the project if it has to."""
    return nox.command.popen(command, env=env, silent=True)  # type: ignore[attr-defined]
