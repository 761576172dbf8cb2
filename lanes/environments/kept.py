"""Keeps a virtual environment from run to run, and returns it to the state of a new one before each use."""

import os
from collections.abc import Callable
from pathlib import Path

from lanes import text
from lanes.environment_folders import ENVIRONMENTS
from lanes.environments.contents import Snapshot, display_name, snapshot
from lanes.environments.layers import Layer, Manifest, read_manifest, restore
from lanes.environments.store import write_record
from lanes.system.filesystem import remove_tree

_LAYERS = ".layers"  # This folder, beside an environment, holds the records and layers of that environment.


class KeptEnvironment:
    """A virtual environment, with the layers of the installations that were made in it.

    `log` receives sentences for the job's log, and `note` those that the summary should show too.
    """

    def __init__(self, venv: Path, log: Callable[[str], None], note: Callable[[str], None]) -> None:
        self.venv = venv
        self.log = log
        self.note = note
        self._state = venv.parent / _LAYERS / venv.name
        self._manifest_path = self._state / "manifest"

    def reset(self, key: dict[str, str], create: Callable[[], object], fresh: bool) -> None:
        """Leave the environment as `create` makes it. Call that only if the kept one is damaged, or had another key."""
        manifest = read_manifest(self._manifest_path)
        if manifest and not fresh and self.venv.is_dir() and not self.venv.is_symlink():
            problem = describe_key_change(manifest.key, key) or self._take_layers_out(manifest)
            if problem is None:
                self.log(f"Reusing the environment in {os.path.relpath(self.venv)}")
                return
            self.note(f"its environment was rebuilt, because {problem}")
        self.forget()
        create()
        self._state.mkdir(parents=True)
        write_record(self._manifest_path, Manifest(key=key, files=snapshot(self.venv)))

    def forget(self) -> None:
        """Delete the environment and its layers."""
        remove_tree(self._state)
        remove_tree(self.venv)

    @property
    def exists(self) -> bool:
        """Whether Lanes has been keeping an environment in this folder."""
        return self._state.exists()

    def layer(self, step: int, part: int = 0) -> Layer:
        """Return the layer of one part of the session's installation number `step`."""
        return Layer(self._state / f"{step:04}-{part:04}", self.venv)

    def usable_manifest(self, layer: Layer) -> Manifest | None:
        """Check a layer that is out, and return its manifest if it is intact."""
        if layer.manifest is None:
            return None
        damage, deleted = layer.check()
        if damage:
            self.note(f"its packages were installed again, because {damage}")
        self._report_deleted(deleted)
        return layer.manifest

    def snapshot(self) -> Snapshot:
        """Return what the environment holds now."""
        return snapshot(self.venv, self.known_files())

    def known_files(self) -> Snapshot:
        """Return the recorded files of the new environment and of all layers, whether or not they are in it now."""
        known: Snapshot = {}
        for manifest in (read_manifest(self._manifest_path), *(layer.manifest for layer in self.layers())):
            known |= manifest.files if manifest else {}
        return known

    def layers(self) -> list[Layer]:
        """Return every stored layer, in the order in which they go into the environment."""
        return [Layer(folder, self.venv) for folder in sorted(self._state.glob("[0-9]*-[0-9]*"))]

    def _take_layers_out(self, manifest: Manifest) -> str | None:
        """Reduce the environment to what it held when it was new. Return a phrase that says why, if that fails."""
        try:
            remove_tree(self.venv / "tmp")
            for layer in reversed(self.layers()):
                layer.take_out()
        except OSError as error:
            return f"its files cannot be moved ({error.strerror})"
        damage, deleted = restore(self.venv, manifest, self._manifest_path)
        self._report_deleted(deleted)
        return damage

    def _report_deleted(self, paths: list[bytes]) -> None:
        if paths:
            names = text.list_briefly([display_name(path) for path in paths])
            self.log(f"Removed from the environment what was added to it after the installation: {names}")


def describe_key_change(old: dict[str, str], new: dict[str, str]) -> str | None:
    """Return a phrase for how two keys differ, such as "the interpreter changed", or None if they are equal."""
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    return f"{text.list_briefly(changed)} changed" if changed else None


def kept_paths(entry: Path) -> list[Path]:
    """Return the folders of the environments that Lanes keeps in an entry of the store, and those of their layers.

    The environments that Nox manages by itself are not among them.
    """
    paths = []
    for folder in (entry, *entry.glob(".worker-*")):
        for state in folder.glob(f"{_LAYERS}/*/"):
            paths += [state, folder / state.name]
    return paths


def find_environment(project: Path, job_folder: str) -> Path | None:
    """Return the folder of the Nox environment that the job has used last, or None if it has none."""
    configs = list((project / ENVIRONMENTS / job_folder).glob("[0-9]*/*/pyvenv.cfg"))
    if not configs:
        return None
    return max(configs, key=lambda config: config.parent.parent.with_suffix(".lock").stat().st_mtime).parent
