"""Reads and writes the files in the home folder of an agent or a judge, on the host or in the job's container."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lanes.engine.cancellation import Stopped
from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.system.filesystem import remove_tree


class AgentHome:
    """A home folder. `path` is written as the job's processes see it."""

    def __init__(self, supervisor: Supervisor, path: str) -> None:
        self.path = path
        self._supervisor = supervisor
        self._on_host = supervisor.executor.sees_host_files
        self._transfer = supervisor.paths.scratch / "home-transfer"

    def read(self, name: str) -> bytes | None:
        """Return the content of a file in the home, or None if there is none."""
        if self._on_host:
            file = Path(self.path, name)
            return file.read_bytes() if file.is_file() else None
        remove_tree(self._transfer)
        self._in_container('rm -rf "$2"; if [ -f "$1" ]; then cp "$1" "$2"; fi', f"{self.path}/{name}")
        self._supervisor.executor.fetch(self._transfer)
        return self._transfer.read_bytes() if self._transfer.exists() else None

    def write(self, files: Mapping[str, bytes | Path]) -> None:
        """Put files in the home, each given by its content or by a file on the host to copy."""
        if not files:
            return
        folder = Path(self.path) if self._on_host else self._transfer
        remove_tree(self._transfer)
        for name, source in files.items():
            if self._on_host:
                self._refuse_linked_folders(Path(name))
            target = folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # `setup` may have linked it to a file of the user's.
            if isinstance(source, Path):
                shutil.copy2(source, target)
            else:
                target.write_bytes(source)
        if not self._on_host:
            self._in_container('rm -rf "$2"', self.path)
            self._supervisor.executor.send(self._transfer)
            self._in_container('mkdir -p "$1" && cp -R "$2/." "$1" && rm -rf "$2"', self.path)

    def add_settings(self, settings: Mapping[str, Mapping[str, Any]]) -> None:
        """Add values to JSON files in the home. A value that is there already, as from the job's `setup`, stays."""
        files = {}
        for name, values in settings.items():
            try:
                existing = json.loads(self.read(name) or b"{}")
            except ValueError as error:
                raise JobError(f"Lanes cannot add the job's settings to ~/{name}, which is not JSON: {error}") from None
            files[name] = json.dumps(_merged(existing, values), indent=2).encode()
        self.write(files)

    def _refuse_linked_folders(self, name: Path) -> None:
        """Raise `JobError` if a link would put this file in a folder that is not the job's, such as the user's own."""
        supervisor = self._supervisor
        job = supervisor.job.definition
        own_folders = [Path(self.path)] + ([] if job.workspace_kind == "checkout" else [supervisor.workspace.top])
        for part in name.parents[:-1]:
            folder = self.path / part
            is_link = folder.is_symlink() and "~" / part not in map(Path, job.caches)
            if is_link and not any(folder.resolve().is_relative_to(own.resolve()) for own in own_folders):
                raise JobError(
                    f"~/{part} is a link to {folder.readlink()}, and Lanes would change the files there. "
                    "Copy or link only the files that the agent needs."
                )

    def _in_container(self, script: str, path: str) -> None:
        """Run a script that gets `path` as $1, and the container's path of the transfer folder as $2."""
        command = ["sh", "-c", script, "sh", path, self._supervisor.executor.path(self._transfer)]
        [exit_status] = self._supervisor.execute(ProcessSpec(command=command, may_use_terminal=False))
        if exit_status.stopped:
            raise Stopped
        if exit_status.code:
            raise JobError(f"{path} could not be prepared in its container. The log has the details.")


def _merged(existing: Any, added: Any) -> Any:
    """Return `existing` with the keys and list items of `added` that it lacks, at any depth."""
    if isinstance(existing, dict) and isinstance(added, dict):
        return existing | {key: _merged(existing.get(key, value), value) for key, value in added.items()}
    if isinstance(existing, list) and isinstance(added, list):
        return existing + [item for item in added if item not in existing]
    return existing
