"""Uploads a job's files and a run's reports to `<publish.to>/<run id>/`. An upload can safely be repeated."""

import math
import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from lanes.config.model.publish_settings import Publish
from lanes.errors import LanesError
from lanes.plugins import find_plugin
from lanes.publish.publisher import Publisher, PublishTarget
from lanes.publish.staging import stage
from lanes.run_dir import COVERAGE_XML
from lanes.secrets.masker import Masker

# result.json is sent last, because a reader that finds it may assume that the other files have arrived.
REPORTS = ("junit.xml", "report.html", COVERAGE_XML, "result.json")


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
        _explaining_failure(target, job_dir, run_folder),
        tempfile.TemporaryDirectory(prefix="lanes-", dir=scratch) as staging,
    ):
        staged = stage(run_folder, job_dir, Path(staging))
        _upload(target, root, {f"{run_id}/{name}": file for name, file in staged.items()}, seconds, scratch)


def publish_reports(target: Publish, root: Path, run_folder: Path, run_id: str, seconds: float = math.inf) -> None:
    """Publish those of the run's reports that exist. Raise `LanesError` on failure."""
    with _explaining_failure(target, "the reports", run_folder):
        reports = {f"{run_id}/{name}": run_folder / name for name in REPORTS if (run_folder / name).is_file()}
        _upload(target, root, reports, seconds, scratch=None)


@contextmanager
def _explaining_failure(target: Publish, what: str, run_folder: Path) -> Iterator[None]:
    """Turn a failure inside the block into one `LanesError` that gives the remedy and does not show the token."""
    try:
        yield
    except (LanesError, OSError, ValueError) as error:
        message = (
            f"Could not publish {what} to {target.to}: {error}. "
            f"The files are kept; to try again: lanes publish {shlex.quote(str(run_folder))}"
        )
        raise LanesError(Masker([_token(target)]).mask_text(message)) from None


def _token(target: Publish) -> str:
    return os.environ.get(target.token or "", "").strip()


def _upload(target: Publish, root: Path, files: Mapping[str, Path], seconds: float, scratch: Path | None) -> None:
    """Store each file under its name, in order, through the publisher for the target's URL scheme."""
    token = _token(target)
    if target.token and not token and target.if_missing != "run":
        raise LanesError(f"{target.token} is not set")
    plugin = find_plugin("publisher", target.scheme)
    destination = PublishTarget(url=target.to, root=root, token=token, seconds=seconds)
    if not plugin.is_builtin:
        from lanes.publish.plugin_publisher import publish_through_plugin

        publish_through_plugin(plugin, destination, files, scratch)
        return
    publisher: Publisher = plugin.create(destination, methods=["put", "close"])
    with closing(publisher):
        for name, file in files.items():
            publisher.put(name, file)
