"""Publishes through a plugin, which gets one file at a time because it need not be thread-safe.

The plugin gets only copies of the files, so that it cannot change the run's evidence.
"""

import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.cancellation import MAX_UPLOAD_SECONDS_AFTER_STOP, stop_time
from lanes.plugins import Plugin
from lanes.publish.publisher import PublishTarget
from lanes.publish.staging import Content, write_content
from lanes.publish.upload_process import upload_in_child


def publish_through_plugin(
    plugin: Plugin, target: PublishTarget, contents: Mapping[str, Content], scratch: Path | None
) -> None:
    """Have the plugin store each file under its name, in order. Raise `LanesError` if it fails or runs out of time."""
    if stop_time() is not None:
        target = replace(target, seconds=min(target.seconds, MAX_UPLOAD_SECONDS_AFTER_STOP))
    with tempfile.TemporaryDirectory(prefix="lanes-", dir=scratch) as folder:
        copies = {}
        for name, content in contents.items():
            copies[name] = Path(tempfile.mkdtemp(dir=folder), Path(name).name)
            write_content(content, copies[name])
        upload_in_child(plugin, target, partial(_store, plugin, target, copies))


def _store(plugin: Plugin, target: PublishTarget, files: Mapping[str, Path]) -> None:
    publisher = plugin.create(target, methods=["put"])
    try:
        for name, file in files.items():
            plugin.call(publisher, "put", name, file)
    finally:
        if hasattr(publisher, "close"):
            plugin.call(publisher, "close")
