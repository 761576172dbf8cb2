"""A folder as the place to publish to."""

import shutil
from pathlib import Path

from lanes.system.filesystem import atomic_write


class FolderPublisher:
    def __init__(self, path: Path) -> None:
        self._path = path

    def put(self, name: str, file: Path) -> None:
        copy = self._path / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as source, atomic_write(copy, sole_writer=True) as target:
            shutil.copyfileobj(source, target)

    def close(self) -> None:
        """It holds nothing open."""
