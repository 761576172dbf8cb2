"""Uploads a job's files and a run's reports to `<publish.to>/<run id>/`. An upload can safely be repeated."""

import math
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lanes.config.model.publish_settings import Publish
from lanes.errors import LanesError
from lanes.plugins import find_plugin
from lanes.publish.folder_publisher import FolderPublisher
from lanes.publish.parallel_upload import put_batches
from lanes.publish.publisher import UPLOAD_ERRORS, PublishTarget
from lanes.publish.staging import Content, job_contents
from lanes.run_dir import COVERAGE_XML
from lanes.secrets.masker import Masker

# result.json is sent last, because a reader that finds it may assume that the other files have arrived.
_RESULT = "result.json"
REPORTS = ("junit.xml", "report.html", COVERAGE_XML, _RESULT)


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
    with _explaining_failure(target, job_dir, run_folder):
        _upload(target, root, run_id, [job_contents(run_folder, job_dir)], seconds, scratch)


def publish_reports(target: Publish, root: Path, run_folder: Path, run_id: str, seconds: float = math.inf) -> None:
    """Publish those of the run's reports that exist. Raise `LanesError` on failure."""
    with _explaining_failure(target, "the reports", run_folder):
        _upload(target, root, run_id, [_reports(run_folder)], seconds, scratch=None)


def publish_run(target: Publish, root: Path, run_folder: Path, run_id: str, job_dirs: Iterable[str]) -> None:
    """Publish the jobs' folders and the reports together. Raise `LanesError` on failure."""
    with _explaining_failure(target, "the run", run_folder):
        jobs = [job_contents(run_folder, job_dir) for job_dir in job_dirs]
        _upload(target, root, run_id, [*jobs, _reports(run_folder)], math.inf, scratch=None)


def _reports(run_folder: Path) -> dict[str, Content]:
    return {name: run_folder / name for name in REPORTS if (run_folder / name).is_file()}


@contextmanager
def _explaining_failure(target: Publish, what: str, run_folder: Path) -> Iterator[None]:
    """Turn a failure inside the block into one `LanesError` that gives the remedy and does not show the token."""
    try:
        yield
    except UPLOAD_ERRORS as error:
        message = (
            f"Could not publish {what} to {target.to}: {error}. "
            f"The files are kept; to try again: lanes publish {shlex.quote(str(run_folder))}"
        )
        raise LanesError(Masker([read_token(target)]).mask_text(message)) from None


def read_token(target: Publish) -> str:
    """Return the value of the variable that the target's `token` names, or ""."""
    return os.environ.get(target.token or "", "").strip()


def _upload(
    target: Publish, root: Path, run_id: str, groups: list[dict[str, Content]], seconds: float, scratch: Path | None
) -> None:
    """Store the files through the publisher for the target's URL scheme. A group is one job's files, or the reports."""
    token = read_token(target)
    if target.token and not token and target.if_missing != "run":
        raise LanesError(f"{target.token} is not set")
    plugin = find_plugin("publisher", target.scheme)
    destination = PublishTarget(
        url=target.to,
        root=root,
        token=token,
        seconds=seconds,
        parallel=target.parallel,
        may_be_anonymous=target.if_missing == "run",
    )
    if not plugin.is_builtin:
        from lanes.publish.plugin_publisher import publish_through_plugin

        for group in groups:
            publish_through_plugin(plugin, destination, _below(run_id, group), scratch)
        return
    contents: dict[str, Content] = {}
    for group in groups:
        contents |= group
    result = {_RESULT: contents.pop(_RESULT)} if _RESULT in contents else {}
    batches = [_below(run_id, contents), _below(run_id, result)]
    if target.scheme == "file":
        # A copy is not left waiting for a server, so it needs no process that could be killed.
        put_batches(FolderPublisher(destination).put, batches, target.parallel)
    else:
        from lanes.publish.server_upload import upload_to_server

        upload_to_server(plugin, destination, batches, scratch)


def _below(run_id: str, contents: Mapping[str, Content]) -> dict[str, Content]:
    return {f"{run_id}/{name}": content for name, content in contents.items()}
