"""Keeps the bytecode of Lanes' pytest plugin from run to run.

Each attempt gets a new copy of the plugin. Compiling it would add a fifth to the time that pytest takes to start.
"""

import os
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from lanes.system.filesystem import atomic_write

_CHECKSUM_BYTES = 4
_EARLIEST_TIME = 2**29  # In Unix time, this is in 1987. A file's time is then never in the future.


class PluginBytecode:
    """The `__pycache__` of one copy of the plugin, and the folder `store` that keeps its files between runs.

    Only a job's own Python can compile the plugin for its version, so the files are taken from the copy after a run.
    """

    def __init__(self, package: Path, store: Path) -> None:
        self._package = package
        self._store = store
        self._restored: dict[str, bytes] = {}

    def restore(self) -> None:
        """Put the stored bytecode beside the copy's modules.

        Python uses bytecode only if the source still has the same size and time. Each module's time is made a checksum
        of its content, so the bytecode from another release of Lanes is never used.
        """
        modules = list(self._package.glob("*.py"))
        for module in modules:
            stamp = _EARLIEST_TIME + zlib.crc32(module.read_bytes()) % 2**30
            os.utime(module, (stamp, stamp))
        with suppress(OSError):  # Without the bytecode, the plugin is only slower.
            self._restored = _read_stored(self._store, {module.stem for module in modules})
            (self._package / "__pycache__").mkdir()
            for name, content in self._restored.items():
                with atomic_write(self._package / "__pycache__" / name) as file:
                    file.write(content)

    def save(self) -> None:
        """Store the bytecode that the job's Python has written."""
        with suppress(OSError):
            for path in self._package.glob("__pycache__/*.pyc"):
                name, content = path.name, path.read_bytes()
                if content != self._restored.get(name):
                    self._store.mkdir(exist_ok=True)
                    with atomic_write(self._store / name) as file:
                        file.write(content + _checksum(content))


def _read_stored(store: Path, modules: Collection[str]) -> dict[str, bytes]:
    """Return the stored bytecode of these modules. Python would run a damaged file, so that is left out."""
    intact = {}
    for name in os.listdir(store):
        if name.partition(".")[0] in modules:
            data = (store / name).read_bytes()
            content = data[:-_CHECKSUM_BYTES]
            if content and data.endswith(_checksum(content)):
                intact[name] = content
    return intact


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)
