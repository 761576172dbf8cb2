"""Publishes a job's files and a run's reports below `<to>/<run id>/`. Sending them again does no harm."""

import math
import os
import shlex
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Protocol

from lanes.config.model.secret import Publish
from lanes.errors import LanesError
from lanes.publish.folder import Folder
from lanes.publish.staging import stage
from lanes.secrets.masker import Masker

# result.json goes last: whoever finds it there may take the run to be complete.
REPORTS = ("junit.xml", "report.html", "result.json")


class Store(Protocol):
    def put(self, name: str, file: Path) -> None: ...

    def close(self) -> None: ...


def publish_job(
    target: Publish, root: Path, run_folder: Path, run_id: str, job_dir: str, seconds: float = math.inf
) -> None:
    """The job's folder must have been scrubbed."""
    _publish(target, root, run_folder, run_id, seconds, job_dir, lambda into: stage(run_folder, job_dir, into))


def publish_reports(target: Publish, root: Path, run_folder: Path, run_id: str, seconds: float = math.inf) -> None:
    reports = {name: run_folder / name for name in REPORTS if (run_folder / name).is_file()}
    _publish(target, root, run_folder, run_id, seconds, "the reports", lambda _: reports)


def _publish(
    target: Publish,
    root: Path,
    run_folder: Path,
    run_id: str,
    seconds: float,
    what: str,
    files: Callable[[Path], dict[str, Path]],
) -> None:
    token = os.environ.get(target.token or "", "").strip()
    try:
        if target.token and not token and target.if_missing != "run":
            raise LanesError(f"{target.token} is not set")
        with (
            tempfile.TemporaryDirectory(prefix="lanes-") as staging,
            closing(_store(target, root, token, seconds)) as store,
        ):
            for name, file in files(Path(staging)).items():
                store.put(f"{run_id}/{name}", file)
    except (LanesError, OSError, ValueError) as error:
        message = (
            f"Could not publish {what} to {target.to}: {error}. "
            f"The files are kept; to try again: lanes publish {shlex.quote(str(run_folder))}"
        )
        raise LanesError(Masker([token]).mask_text(message)) from None


def _store(target: Publish, root: Path, token: str, seconds: float) -> Store:
    if not target.is_url:
        return Folder(root / os.path.expanduser(target.to))
    from lanes.publish.http import Server

    return Server(target.to, token, seconds)
