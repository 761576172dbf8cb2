"""Uploads through one of the built-in publishers that talk to a server. All threads share its connections."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from lanes.plugins import Plugin
from lanes.publish.parallel_upload import Batch, put_batches
from lanes.publish.publisher import Publisher, PublishTarget
from lanes.publish.staging import Content, JobArchive
from lanes.publish.upload_process import upload_in_child


def upload_to_server(plugin: Plugin, target: PublishTarget, batches: Sequence[Batch], scratch: Path | None) -> None:
    """Store the batches in order. Raise `LanesError` if that fails or runs out of time."""
    plugin.load()  # The client library is slow to import. Here that happens once, and not in each job's child.
    with ExitStack() as cleanup:
        # The reports need no folder, and crash recovery would not find one that a killed run had made for them.
        staging = None
        if any(map(_has_archive, batches)):
            staging = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lanes-", dir=scratch))
        upload = partial(_store, plugin, target, batches, staging)
        # A child process costs about 30 ms. Most jobs have only their zip, which HTTP sends without any thread.
        if plugin.name in ("http", "https") and all(len(batch) <= 1 for batch in batches):
            upload()
        else:
            upload_in_child(plugin, target, upload)


def _has_archive(batch: Batch) -> bool:
    return any(isinstance(content, JobArchive) for content in batch.values())


def _store(plugin: Plugin, target: PublishTarget, batches: Sequence[Batch], staging: str | None) -> None:
    publisher: Publisher = plugin.create(target, methods=["put", "close"])
    with closing(publisher):
        put_batches(partial(_put, publisher, staging), batches, target.parallel)


def _put(publisher: Publisher, staging: str | None, name: str, content: Content) -> None:
    """Store one file. A zip exists only while it is sent, so a large run does not need its size again in free space."""
    if not isinstance(content, JobArchive):
        publisher.put(name, content)
        return
    with tempfile.NamedTemporaryFile(suffix=".zip", dir=staging) as file:
        content.write_to(file)
        file.flush()
        publisher.put(name, Path(file.name))
