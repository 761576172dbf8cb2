"""Uploads a job's files and a run's reports to `<publish.to>/<run id>/`. An upload can safely be repeated."""

import math
import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from lanes.config.model.publish_settings import Publish
from lanes.errors import LanesError
from lanes.plugins import find_plugin
from lanes.publish.plugin_publisher import PluginPublisher
from lanes.publish.publisher import Publisher, PublishTarget
from lanes.publish.staging import stage
from lanes.secrets.masker import Masker

# result.json is sent last, because a reader that finds it may assume that the other files have arrived.
REPORTS = ("junit.xml", "report.html", "result.json")


def publish_job(
    target: Publish,
    root: Path,
    run_folder: Path,
    run_id: str,
    job_dir: str,
    seconds: float = math.inf,
    scratch: Path | None = None,
) -> None:
    """Publish one job's folder as a zip, with its images and videos beside it. Raise `LanesError` on failure.

    The caller must already have removed secrets from the folder. Temporary files go in `scratch`, where crash recovery
    finds and removes them.
    """
    with (
        _publishing(target, root, seconds, job_dir, run_folder, scratch) as publisher,
        tempfile.TemporaryDirectory(prefix="lanes-", dir=scratch) as staging,
    ):
        for name, file in stage(run_folder, job_dir, Path(staging)).items():
            publisher.put(f"{run_id}/{name}", file)


def publish_reports(target: Publish, root: Path, run_folder: Path, run_id: str, seconds: float = math.inf) -> None:
    """Publish those of the run's reports that exist. Raise `LanesError` on failure."""
    with _publishing(target, root, seconds, "the reports", run_folder) as publisher:
        for name in REPORTS:
            if (run_folder / name).is_file():
                publisher.put(f"{run_id}/{name}", run_folder / name)


@contextmanager
def _publishing(
    target: Publish, root: Path, seconds: float, what: str, run_folder: Path, scratch: Path | None = None
) -> Iterator[Publisher]:
    """Open the publisher, and turn a failure inside the block into one `LanesError` that does not show the token."""
    token = os.environ.get(target.token or "", "").strip()
    try:
        with closing(_create_publisher(target, root, token, seconds, scratch)) as publisher:
            yield publisher
    except (LanesError, OSError, ValueError) as error:
        message = (
            f"Could not publish {what} to {target.to}: {error}. "
            f"The files are kept; to try again: lanes publish {shlex.quote(str(run_folder))}"
        )
        raise LanesError(Masker([token]).mask_text(message)) from None


def _create_publisher(target: Publish, root: Path, token: str, seconds: float, scratch: Path | None) -> Publisher:
    """Return the publisher for the target's URL scheme. Raise `LanesError` if a required token is missing."""
    if target.token and not token and target.if_missing != "run":
        raise LanesError(f"{target.token} is not set")
    plugin = find_plugin("publisher", target.scheme)
    destination = PublishTarget(url=target.to, root=root, token=token, seconds=seconds)
    if not plugin.is_builtin:
        return PluginPublisher(plugin, destination, scratch)
    publisher: Publisher = plugin.create(destination, methods=["put", "close"])
    return publisher
