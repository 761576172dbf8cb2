"""Publishes by copying files into a local or mounted folder."""

import os

from lanes.config.model.publish_settings import Publish
from lanes.publish.publisher import PublishTarget
from lanes.publish.staging import Content, write_content


class FolderPublisher:
    """The publisher for a plain path or a `file://` URL. A reader never sees a half-written file."""

    def __init__(self, target: PublishTarget) -> None:
        folder = Publish(to=target.url).folder
        assert folder is not None
        self._folder = target.root / os.path.expanduser(folder)

    def put(self, name: str, file: Content) -> None:
        """Copy the file into the folder. A job's zip is written straight there, which saves a copy."""
        copy = self._folder / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_content(file, copy)

    def close(self) -> None:
        """Do nothing, because no file stays open between calls."""
