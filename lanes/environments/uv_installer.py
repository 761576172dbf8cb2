"""Runs `uv pip` on one virtual environment."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile

from lanes.environments.pip_settings import NeedsPip
from lanes.environments.resolution import Resolution, is_unreachable, parse_resolution
from lanes.system.inherited_variables import is_on

# Runs a command with these variables, and returns its exit code and its output.
RunCommand = Callable[[Sequence[str], dict[str, str]], tuple[int, str]]

# uv installs by hard link by default. A test that wrote to an installed file would then change uv's cache, and every
# environment made from it.
LINK_MODE = {"UV_LINK_MODE": "copy"}
_PLAIN_OUTPUT = ("--color=never", "--no-progress")


def refresh_options(names: Collection[str] = ()) -> list[str]:
    """Return the options that make uv ask the index again, as pip always does. uv would trust its copy for minutes.

    With `names`, uv asks again only for those packages, which saves it from examining the interpreter again too. A
    caller who finds another package in the answer has to repeat the question without names.
    """
    return [f"--refresh-package={name}" for name in names] or ["--refresh"]


class IndexUnreachable(NeedsPip):
    """uv could not reach the package index."""


class UvInstaller:
    """The program `uv`, with the variables `env`, for the environment `venv`. A failure raises `NeedsPip`."""

    def __init__(self, uv: str, venv: Path, env: dict[str, str], run: RunCommand) -> None:
        self.program = uv
        self.env = env | LINK_MODE
        self._venv = venv
        self._run = run

    @property
    def is_offline(self) -> bool:
        """Whether uv uses only its cache."""
        return is_on(self.env.get("UV_OFFLINE"))

    def go_offline(self) -> None:
        """Make uv use only its cache from now on."""
        self.env = self.env | {"UV_OFFLINE": "1"}

    def resolve(self, arguments: Sequence[str], patient: bool, names: Collection[str] = ()) -> Resolution:
        """Return what an installation would do. Unless `patient`, give up on the index after the first failure.

        `names` are as in `refresh_options`.
        """
        refresh = [] if self.is_offline else refresh_options(names)
        env = self.env if patient else {"UV_HTTP_RETRIES": "0"} | self.env
        return self._dry_run([*refresh, *arguments], env)

    def resolve_without(self, names: Iterable[str], arguments: Sequence[str]) -> Resolution:
        """Return what an installation would do if nothing required the named packages."""
        with NamedTemporaryFile("w", suffix=".txt") as overrides:
            overrides.writelines(f"{name}; sys_platform == 'never'\n" for name in names)
            overrides.flush()
            return self.resolve([f"--override={overrides.name}", *arguments], patient=False)

    def resolve_from_cache(self, arguments: Sequence[str]) -> Resolution:
        """Return what an installation would do if there were only the releases that uv has cached."""
        return self._dry_run(["--offline", *arguments], self.env)

    def _dry_run(self, arguments: Sequence[str], env: dict[str, str]) -> Resolution:
        resolution = parse_resolution(self._pip("install", ["--dry-run", *arguments], env))
        if resolution is None:
            raise NeedsPip("an answer from uv that Lanes cannot read")
        return resolution

    def install(self, arguments: Sequence[str], uncached: Iterable[str] = ()) -> None:
        """Install. The packages in `uncached` are not taken from uv's cache, which can miss edits to local files."""
        self._pip("install", [*arguments, *(f"--reinstall-package={name}" for name in uncached)], self.env)

    def install_from_cache(self, arguments: Sequence[str], resolution: Resolution) -> bool:
        """Install what has just been resolved without asking the index again. Return False if a wheel is not cached."""
        with NamedTemporaryFile("w", suffix=".txt") as pins:  # Without these, uv would settle for what it has cached.
            pins.writelines(
                f"{name}=={source}\n" for name, source in resolution.installs.items() if "://" not in source
            )
            pins.flush()
            try:
                self._pip("install", ["--offline", "--no-build", f"--constraint={pins.name}", *arguments], self.env)
            except NeedsPip:
                return False
        return True

    def uninstall(self, names: Iterable[str]) -> None:
        """Remove these packages."""
        self._pip("uninstall", list(names), self.env)

    def _pip(self, action: str, arguments: Sequence[str], env: dict[str, str]) -> str:
        python = f"--python={self._venv}/bin/python"
        code, output = self._run([self.program, "pip", action, python, *_PLAIN_OUTPUT, *arguments], env)
        if code == 0:
            return output
        if is_unreachable(output):
            raise IndexUnreachable("a package index that uv cannot reach")
        cause = next((line for line in output.splitlines() if line.lstrip().startswith(("error:", "\u00d7"))), "")
        raise NeedsPip(f"something that uv refuses ({cause.strip()})")
