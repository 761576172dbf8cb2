"""Installs a local project's wheel as a layer of its own, and updates that layer after an edit to the project."""

import os
import shutil
from pathlib import Path

from msgspec import Struct

from lanes.environments.contents import describe_file
from lanes.environments.install_request import LocalProject
from lanes.environments.kept import KeptEnvironment
from lanes.environments.layers import Layer, Manifest
from lanes.environments.resolution import metadata_folders
from lanes.environments.uv_installer import UvInstaller
from lanes.environments.wheel_update import changed_files, origin_file, package_in_wheel, write_files

_WHEEL = "the wheel"


class BuiltProject(Struct, frozen=True):
    """A local project with its wheel. `digest` changes with the wheel's contents."""

    source: LocalProject
    wheel: Path
    digest: str

    @property
    def is_built(self) -> bool:
        """Whether Lanes has built the wheel. Each build has a new path, so uv's cache cannot mistake it for another."""
        return self.wheel != self.source.path

    @property
    def name(self) -> str:
        """The normalized name of the package."""
        return package_in_wheel(self.wheel)


def previous_wheels(kept: KeptEnvironment, step: int, count: int) -> list[Path] | None:
    """Return the wheels that an installation's `count` local projects had last time, or None if one is missing."""
    wheels = [wheel for part in range(1, count + 1) if (wheel := _previous_wheel(kept.layer(step, part)))]
    return wheels if len(wheels) == count else None


def _previous_wheel(layer: Layer) -> Path | None:
    """Return the copy of the wheel that the layer holds the files of."""
    return next(layer.folder.glob("*.whl"), None) if layer.manifest else None


def install_project(kept: KeptEnvironment, layer: Layer, project: BuiltProject, uv: UvInstaller) -> None:
    """Put the project into the environment, without its dependencies."""
    manifest = kept.usable_manifest(layer)
    earlier = _previous_wheel(layer)
    if manifest and earlier:
        is_current = manifest.key[_WHEEL] == project.digest
        changes = {} if is_current else changed_files(earlier, project.wheel)
        if changes is not None and earlier.name == project.wheel.name and layer.put_in():
            for path in _write(kept, project, changes):
                manifest.files[os.fsencode(path.relative_to(kept.venv))] = describe_file(os.fsencode(path))
                is_current = False
            if not is_current:
                manifest.key[_WHEEL] = project.digest
                earlier.unlink()  # Without its wheel the layer is not reused, so a crash here does no harm.
                layer.save(manifest)
                _keep_wheel(layer, project)
            return
    layer.discard()
    before = kept.snapshot()
    layer.back_up(before)
    uv.install(["--no-deps", str(project.wheel)], uncached=[] if project.is_built else [project.name])
    _write(kept, project, {})
    if layer.record(Manifest(key={_WHEEL: project.digest}), before, before):
        _keep_wheel(layer, project)


def _write(kept: KeptEnvironment, project: BuiltProject, changes: dict[str, bytes]) -> list[Path]:
    """Write the changed files into the installed project, and record which folder it came from."""
    metadata_folder = metadata_folders(kept.venv)[project.name]
    if project.is_built:
        changes = changes | origin_file(metadata_folder, project.source.path, project.source.editable)
    return write_files(metadata_folder, changes)


def _keep_wheel(layer: Layer, project: BuiltProject) -> None:
    draft = shutil.copyfile(project.wheel, layer.folder / "wheel.part")
    draft.replace(layer.folder / project.wheel.name)
