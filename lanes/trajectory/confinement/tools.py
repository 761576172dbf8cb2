"""Lets a sandboxed agent run programs that live in the checkout, without opening the rest of it."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import lanes
from lanes.errors import JobError
from lanes.trajectory.confinement.file_view import FileView
from lanes.trajectory.confinement.hidden_paths import real_path

_MAX_LINKS = 40  # Linux follows no more than these.
_SCRIPT_START_BYTES = 2048
_SYSTEM_FOLDERS = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
_NODE_SUFFIXES = (".js", ".mjs", ".cjs", ".ts")
# pip and uv use the second form, under sh, if the interpreter's path is too long for `#!`.
_INTERPRETER = re.compile(r"\A#! *(/\S+)|^'''exec' [\"']?(/[^\"'\n]+?)[\"']? \"\$0\"", re.MULTILINE)
_ENTRY_POINT = re.compile(r"^from (\w+)[\w.]* import \w+\n(?=.*sys\.exit\()", re.MULTILINE | re.DOTALL)
# This finds the package in arguments such as those of `python -u -m app.server`.
_MODULE_OPTION = re.compile(r"(?:-[WX] ?\S+ |-[A-Za-z]+ )*?-[bBdEIOPqsSuv]*m ?(\w+)")


class Tools:
    """Adds programs, with the files that they need, to a `FileView`.

    A tool keeps its real path, because scripts and environments have that written into them. The agent is told a path
    through a link in the folder `links`, which does not name the checkout. No tool may hold one of the `secrets`.
    """

    def __init__(self, view: FileView, secrets: Sequence[Path], links: Path) -> None:
        self._view = view
        self._secrets = secrets
        self._links = links
        self._link_by_folder: dict[Path, Path] = {}
        self._roots = view.checkout_roots
        self._listed: list[Path] = []
        self._seen: set[Path] = set()

    def add(self, path: Path, subject: str) -> None:
        """Show a file or folder that the job names. Raise `JobError` about `subject` if that would reveal the rules."""
        if secret := self._secret_in(real_path(path)):
            raise JobError(f"{subject} would reveal {secret} to the agent. Name only what the agent's tools need.")
        self._show(path)

    def add_listed(self, path: Path, subject: str) -> None:
        """Show an entry of the job's `tools`, as `add` does. Other tools can reach it by a relative path."""
        self.add(path, subject)
        self.add_program(path)
        self._listed.append(Path(os.path.normpath(path)))

    def add_program(self, path: Path, arguments: Sequence[str] = ()) -> None:
        """Show a program that the job runs. If it comes from an editable install, show the package that it starts."""
        self._show(path)
        real = real_path(path)
        environment = _environment_around(path) or _environment_around(real)
        package = _ENTRY_POINT.search(_start_of(real)) or _MODULE_OPTION.match(" ".join(arguments))
        if environment and package:
            for source in _editable_sources(environment, package[1]):
                self._show(source)

    def add_lanes(self) -> None:
        """Show Lanes' own package, and the Python that runs it."""
        for path in (sys.executable, sys.prefix, sys.base_prefix, *lanes.__path__):
            self._show(Path(path))

    def add_path_entry(self, folder: Path) -> None:
        """Show the programs in a folder on the PATH. Its other files stay hidden, unless it is in an environment."""
        real = real_path(folder)
        if str(real) in _SYSTEM_FOLDERS:
            return
        is_hidden = self._view.is_hidden(real)
        if _environment_around(real):
            self._show(folder)
        with suppress(OSError):
            for entry in os.scandir(folder):
                if (is_hidden or entry.is_symlink()) and entry.is_file() and os.access(entry, os.X_OK):
                    self._show(Path(entry.path))

    def neutral_path(self, path: Path) -> Path:
        """Return a path for the same file that does not name the checkout."""
        location = real_path(path.parent) / path.name
        is_in_checkout = any(path.is_relative_to(root) or location.is_relative_to(root) for root in self._roots)
        if not is_in_checkout or path.is_relative_to(self._links):
            return path
        path = Path(os.path.normpath(location)) if ".." in path.parts else path
        # A program finds its environment and the job's other tools from its own path, so the link must hold them all.
        folder = _environment_around(path) or (path if path.is_dir() else path.parent)
        for tool in self._listed:
            common = Path(os.path.commonpath([folder, tool]))
            if any(map(real_path(common).is_relative_to, self._roots)):
                folder = common
        if folder not in self._link_by_folder:
            link = self._links / str(len(self._link_by_folder) + 1)
            link.symlink_to(real_path(folder))
            self._link_by_folder[folder] = link
        return self._link_by_folder[folder] / path.relative_to(folder)

    def _secret_in(self, path: Path) -> Path | None:
        return next((secret for secret in self._secrets if secret.is_relative_to(path)), None)

    def _show(self, path: Path) -> None:
        """Show a path, the links on the way to it, the environment that it is in, and its interpreter."""
        if path in self._seen or not os.path.exists(path):
            return
        self._seen.add(path)
        real = real_path(path)
        for link in _links_on_the_way(path):
            self._show_environment_of(link)
            self._view.show_link(link)
        self._show_environment_of(real)
        if not self._secret_in(real):
            self._view.show(real)
        for match in _INTERPRETER.finditer(_start_of(real)):
            self._show(Path(match[1] or match[2]))
        if real.suffix in _NODE_SUFFIXES:
            for folder in real.parents:
                self._show(folder / "node_modules")

    def _show_environment_of(self, path: Path) -> None:
        environment = _environment_around(path)
        if not environment or self._secret_in(real_path(environment)):
            return
        self._view.show(real_path(environment))
        if home := re.search(r"^home *= *(/.*?)\s*$", _start_of(environment / "pyvenv.cfg"), re.MULTILINE):
            self._show(Path(home[1]).parent)  # This is the installation from which the environment was made.


def _environment_around(path: Path) -> Path | None:
    """Return the virtual environment, conda environment or outermost `node_modules` that holds the path, if any."""
    for folder in reversed((path, *path.parents)):
        if folder.name == "node_modules" or os.path.exists(folder / "pyvenv.cfg"):
            return folder
        if os.path.isdir(folder / "conda-meta"):
            return folder
    return None


def _links_on_the_way(path: Path) -> Iterator[Path]:
    """Yield each symbolic link that the system follows to resolve the path."""
    resolved = Path("/")
    pending = list(reversed(path.parts))
    followed = 0
    while pending and followed < _MAX_LINKS:
        resolved = Path(os.path.normpath(resolved / pending.pop()))
        if os.path.islink(resolved):
            yield resolved
            followed += 1
            pending += reversed(resolved.readlink().parts)
            resolved = resolved.parent


def _start_of(file: Path) -> str:
    """Return the first bytes of a regular file as text, or "" if it cannot be read."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return os.fsdecode(stream.read(_SCRIPT_START_BYTES)).partition("\0")[0]
    return ""


def _editable_sources(environment: Path, package: str) -> Iterator[Path]:
    """Yield the places in which an editable install of this environment may have the top-level package."""
    for site in environment.glob("lib/*/site-packages"):
        folders = []
        for file in site.glob("*.pth"):
            folders += [line for line in _start_of(file).splitlines() if line.startswith("/")]
        for finder in site.glob("__editable___*_finder.py"):  # setuptools writes this for a flat layout.
            folders += re.findall(rf"'{package}': '(/[^']*)/{package}'", _start_of(finder))
        for folder in folders:
            yield from (Path(folder, package), Path(folder, f"{package}.py"))
