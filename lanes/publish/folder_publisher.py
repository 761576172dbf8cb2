"""Publishes by copying files into a local or mounted folder."""

import os
import shutil
from pathlib import Path

from lanes.config.model.publish_settings import Publish
from lanes.publish.publisher import PublishTarget
from lanes.system.filesystem import atomic_write


class FolderPublisher:
    """The publisher for a plain path or a `file://` URL. A reader never sees a half-written file."""

    def __init__(self, target: PublishTarget) -> None:
        folder = Publish(to=target.url).folder
        assert folder is not None
        self._folder = target.root / os.path.expanduser(folder)

    def put(self, name: str, file: Path) -> None:
        copy = self._folder / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as source, atomic_write(copy, sole_writer=True) as destination:
            shutil.copyfileobj(source, destination)

    def close(self) -> None:
        """Do nothing, because no file stays open between calls."""
