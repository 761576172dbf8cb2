"""Wraps a plugin's publisher, and gives it only copies of files so that it cannot change the run's evidence."""

import shutil
import tempfile
from pathlib import Path

from lanes.plugins import Plugin
from lanes.publish.publisher import PublishTarget


class PluginPublisher:
    """A publisher that gives a plugin a copy of each file, and raises `PluginError` if the plugin fails."""

    def __init__(self, plugin: Plugin, target: PublishTarget, scratch: Path | None) -> None:
        self._plugin = plugin
        self._publisher = plugin.create(target, methods=["put", "close"])
        # The copies last until `close`, because a plugin may put off sending them until then.
        self._copies = tempfile.TemporaryDirectory(prefix="lanes-", dir=scratch)

    def put(self, name: str, file: Path) -> None:
        copy = Path(tempfile.mkdtemp(dir=self._copies.name), file.name)
        shutil.copyfile(file, copy)
        self._plugin.call(self._publisher, "put", name, copy)

    def close(self) -> None:
        with self._copies:
            self._plugin.call(self._publisher, "close")
