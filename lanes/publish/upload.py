"""Publishes a job's files and a run's reports below `<to>/<run id>/`. Sending them again does no harm."""

import math
import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

from lanes.config.model.secret import Publish
from lanes.errors import LanesError
from lanes.publish.folder_publisher import FolderPublisher
from lanes.publish.staging import stage
from lanes.secrets.masker import Masker

# result.json goes last: whoever finds it there may take the run to be complete.
REPORTS = ("junit.xml", "report.html", "result.json")


class Publisher(Protocol):
    def put(self, name: str, file: Path) -> None: ...

    def close(self) -> None: ...


def publish_job(
    target: Publish,
    root: Path,
    run_folder: Path,
    run_id: str,
    job_dir: str,
    seconds: float = math.inf,
    scratch: Path | None = None,
) -> None:
    """The job's folder must have been scrubbed. The zip is made in `scratch`, which a killed run's teardown removes."""
    with (
        _store(target, root, seconds, job_dir, run_folder) as store,
        tempfile.TemporaryDirectory(prefix="lanes-", dir=scratch) as staging,
    ):
        for name, file in stage(run_folder, job_dir, Path(staging)).items():
            store.put(f"{run_id}/{name}", file)


def publish_reports(target: Publish, root: Path, run_folder: Path, run_id: str, seconds: float = math.inf) -> None:
    with _store(target, root, seconds, "the reports", run_folder) as store:
        for name in REPORTS:
            if (run_folder / name).is_file():
                store.put(f"{run_id}/{name}", run_folder / name)


@contextmanager
def _store(target: Publish, root: Path, seconds: float, what: str, run_folder: Path) -> Iterator[Publisher]:
    """Whatever fails inside the block becomes one message, with the remedy and without the token."""
    token = os.environ.get(target.token or "", "").strip()
    try:
        with closing(_open(target, root, token, seconds)) as store:
            yield store
    except (LanesError, OSError, ValueError) as error:
        message = (
            f"Could not publish {what} to {target.to}: {error}. "
            f"The files are kept; to try again: lanes publish {shlex.quote(str(run_folder))}"
        )
        raise LanesError(Masker([token]).mask_text(message)) from None


def _open(target: Publish, root: Path, token: str, seconds: float) -> Publisher:
    if not target.is_url:
        return FolderPublisher(root / os.path.expanduser(target.to))
    if target.token and not token and target.if_missing != "run":
        raise LanesError(f"{target.token} is not set")
    from lanes.publish.http_publisher import HttpPublisher

    return HttpPublisher(target.to, token, seconds)
