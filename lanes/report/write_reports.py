"""Writes the three reports of a run folder: `junit.xml`, `result.json` and `report.html`."""

from pathlib import Path

import msgspec

from lanes.engine.bug_report import describe_error
from lanes.report.html import write_html
from lanes.report.run_junit import write_junit
from lanes.results import RunResult
from lanes.run_outcome import conclude
from lanes.secrets.mask_fields import mask_fields
from lanes.secrets.masker import Masker
from lanes.system.filesystem import atomic_write


def write_reports(result: RunResult, folder: Path, masker: Masker | None = None) -> None:
    """Set the totals, outcome and exit code in `result`, and write the three reports with their secrets masked.

    If a report cannot be written, the error is added to `result.problems`, which makes the run red. The reports are
    then written again, so that they show this.
    """
    if masker is None:
        masker = Masker.for_process()
    writers = {"junit.xml": write_junit, "result.json": _write_result, "report.html": write_html}
    failed_reports: set[str] = set()
    pending = list(writers)
    while pending:
        name = pending.pop(0)
        try:
            writers[name](mask_fields(conclude(result), masker), folder)
        except Exception as error:
            (folder / name).unlink(missing_ok=True)  # An earlier version of the file may say that the run is green.
            if name not in failed_reports:
                failed_reports.add(name)
                cause = error.strerror if isinstance(error, OSError) else describe_error(error, masker)
                problem = f"{name} could not be written: {cause}"
                if problem not in result.problems:
                    result.problems.append(problem)
                    pending = list(writers)


def _write_result(result: RunResult, folder: Path) -> None:
    with atomic_write(folder / "result.json") as file:
        file.write(msgspec.json.format(msgspec.json.encode(result), indent=1) + b"\n")
