"""The three reports of a run folder."""

from pathlib import Path

import msgspec

from lanes.report.html import write_html
from lanes.report.run_junit import write_junit
from lanes.results import RunResult
from lanes.run_outcome import conclude
from lanes.system.filesystem import atomic_write


def write_reports(result: RunResult, folder: Path) -> None:
    """Concludes the result first. A report that cannot be written is a problem of the run, in those that can."""
    writers = {"junit.xml": write_junit, "result.json": _write_result, "report.html": write_html}
    for name, write in writers.items():
        try:
            write(conclude(result), folder)
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
            problem = f"{name} could not be written: {cause}"
            (folder / name).unlink(missing_ok=True)  # an earlier version may say that the run is green
            if problem not in result.problems:
                result.problems.append(problem)
                return write_reports(result, folder)
    return None


def _write_result(result: RunResult, folder: Path) -> None:
    with atomic_write(folder / "result.json") as file:
        file.write(msgspec.json.format(msgspec.json.encode(result), indent=1) + b"\n")
