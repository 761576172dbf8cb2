"""Prepares a session's next installations while its current one is being checked.

A session asks for one installation after another, and each would wait for the package index and for its builds. So an
installation that directly follows another one is remembered, with the metadata of the packages that it found installed.
In the next run it is resolved against that copy ahead of time. The answer counts only if nothing turns out to differ.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from msgspec import Struct

from lanes.environments.install_request import InstallRequest, LocalProject, parse_request
from lanes.environments.kept import KeptEnvironment
from lanes.environments.pip_settings import NeedsPip
from lanes.environments.project_layer import previous_wheels
from lanes.environments.quick_check import quick_check
from lanes.environments.resolution import Resolution, metadata_folders
from lanes.environments.store import read_record, write_record
from lanes.environments.uv_installer import UvInstaller
from lanes.system.filesystem import remove_tree

_RECORD = "lookahead-1"  # The number is the version of the format.
_BASELINE = "baseline"

_Build = Callable[[InstallRequest, LocalProject], object]


class _Remembered(Struct):
    arguments: list[str]
    installed: list[str]  # The names of the packages that the installation found.


class _Prepared(Struct):
    request: InstallRequest
    env: dict[str, str]
    cwd: str
    resolution: Future[Resolution]


class Lookahead:
    """The installations of one session that have been resolved ahead of time."""

    def __init__(self, kept: KeptEnvironment, uses_uv: bool) -> None:
        self._kept = kept
        self._uses_uv = uses_uv
        self._prepared: dict[int, _Prepared] = {}
        self._follows_installation = False

    def discard(self) -> None:
        """Drop the answers, because a command is about to run, which may change anything."""
        self._prepared.clear()
        self._follows_installation = False

    @contextmanager
    def around(
        self,
        step: int,
        arguments: Sequence[str],
        request: InstallRequest,
        uv: UvInstaller,
        build: _Build,
    ) -> Iterator[Resolution | None]:
        """Wrap an installation, and yield its resolution for the projects' earlier wheels if that is already known.

        All work for later installations ends with the block, so it cannot collide with the session's own code.
        """
        folder = self._kept.layer(step).folder
        installed = list(metadata_folders(self._kept.venv))
        baseline = _read_baseline(self._kept.venv) if self._follows_installation else {}
        is_same_baseline = self._follows_installation and baseline == _read_copy(folder / _BASELINE)
        known = None
        if prepared := self._prepared.pop(step, None):
            is_same = (prepared.request, prepared.env, prepared.cwd) == (request, uv.env, os.getcwd())
            if is_same and is_same_baseline and not prepared.resolution.exception():
                known = prepared.resolution.result()
        with ThreadPoolExecutor() as pool:
            if not prepared:
                self._prepare_steps_after(step, pool, uv, build)
            yield known
        # A URL may hold a password, and the session's own code may have filled a folder for --find-links.
        can_prepare = self._follows_installation and not request.find_links and "://" not in " ".join(arguments)
        manifest = self._kept.layer(step).manifest
        if can_prepare and manifest and not manifest.source_folders:
            if not (known and (folder / _RECORD).exists()):
                _write_copy(folder / _BASELINE, baseline)
                write_record(folder / _RECORD, _Remembered(list(arguments), installed))
        else:
            (folder / _RECORD).unlink(missing_ok=True)
        self._follows_installation = True

    def _prepare_steps_after(self, current: int, pool: ThreadPoolExecutor, uv: UvInstaller, build: _Build) -> None:
        for step in count(current + 1):
            layer = self._kept.layer(step)
            folder = layer.folder
            remembered = read_record(folder / _RECORD, _Remembered)
            if remembered is None or layer.manifest is None:
                return
            try:
                request = parse_request(remembered.arguments, self._uses_uv)
                wheels = previous_wheels(self._kept, step, len(request.projects))
                if wheels is None:
                    return
                arguments = [f"--target={folder / _BASELINE}", *request.arguments(wheels, not self._uses_uv)]
            except NeedsPip:
                return
            resolution = pool.submit(quick_check, uv, arguments, layer.manifest, remembered.installed, patient=False)
            self._prepared[step] = _Prepared(request, uv.env, os.getcwd(), resolution)
            for project in request.projects:
                pool.submit(
                    build, request, project
                )  # The installation itself finds the wheel, or meets the failure again.


def _read_baseline(venv: Path) -> dict[str, bytes]:
    return _read_metadata(list(metadata_folders(venv).values()))


def _read_copy(folder: Path) -> dict[str, bytes]:
    return _read_metadata(list(folder.glob("*.dist-info")))


def _read_metadata(folders: Sequence[Path]) -> dict[str, bytes]:
    """Return the files from which uv learns about installed packages."""
    paths = [folder / name for folder in folders for name in ("METADATA", "WHEEL", "direct_url.json")]
    return {f"{path.parent.name}/{path.name}": path.read_bytes() for path in paths if path.is_file()}


def _write_copy(folder: Path, files: dict[str, bytes]) -> None:
    remove_tree(folder)
    folder.mkdir()
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
