"""Assembles `report.html` from the style sheets, the run's data as JSON, and the scripts.

Every run writes the page, so the data is streamed to the file in pieces and never held in memory as a whole.
"""

from pathlib import Path

from msgspec.structs import replace

from lanes.report.html.case_rows import case_batches
from lanes.report.html.job_details import read_job_details
from lanes.report.html.job_files import CALLS_FILE
from lanes.report.html.json_element import json_element
from lanes.report.job_notes import combined_notes
from lanes.report.matrix_grid import Grid, build_grids
from lanes.results import GREEN, RunResult
from lanes.system.filesystem import atomic_write

ASSETS = Path(__file__).with_name("assets")
STYLE_SHEETS = ("theme.css", "components.css", "evals.css")
# The scripts are joined into one JavaScript module in this order, so they share their top-level names.
SCRIPTS = (
    "dom.js",
    "data.js",
    "job.js",
    "causes.js",
    "coverage.js",
    "conversation.js",
    "trials.js",
    "evals.js",
    "sections.js",
    "page.js",
)
MAX_DIFFERENCES = 1000  # This limits the differing tests that are listed for one matrix grid.
NO_SCRIPT = b"<noscript>This report needs JavaScript. The same results are in result.json and junit.xml.</noscript>\n"

# A CI server follows its SIGTERM with SIGKILL, and a page that lacks some tests is better than no page.
SECONDS_FOR_TESTS_WHEN_STOPPED = 1.0


def write_html(result: RunResult, folder: Path) -> None:
    """Write `report.html` in the run folder."""
    # The jobs that did not pass come first, so that they get their share before the size budgets run out.
    jobs = sorted(result.jobs, key=lambda job: job.outcome in GREEN)
    seconds_for_tests = SECONDS_FOR_TESTS_WHEN_STOPPED if result.signal else float("inf")
    with atomic_write(folder / "report.html") as page:
        page.write(_read_assets("head.html"))
        page.write(b"<style>\n" + _read_assets(*STYLE_SHEETS) + b"</style>\n<body>\n" + NO_SCRIPT)
        page.write(json_element(b"run", _without_details(result)))
        page.write(json_element(b"notes", combined_notes(result.jobs)))
        if result.coverage:
            from lanes.report.html.coverage_rows import coverage_data

            page.write(json_element(b"coverage", coverage_data(result, result.coverage)))
        # The cells of a repeated eval are compared by their pass rates, in a grid of their own.
        matrix_jobs = [job for job in result.jobs if not (job.vendor and job.trials)]
        for grid in build_grids(replace(result, jobs=matrix_jobs), folder):
            page.write(json_element(b"grid", _grid_data(grid)))
        with_transcript = set()
        for details in read_job_details(jobs, folder):
            page.write(json_element(b"evidence", details))
            if CALLS_FILE in details.files:
                with_transcript.add(details.job)
        if evals := [job for job in jobs if job.vendor or job.trials or job.id in with_transcript]:
            from lanes.report.html.eval_data import eval_elements

            page.writelines(eval_elements(result, evals, folder, seconds_for_tests))
        for batch in case_batches(jobs, folder, seconds_for_tests):
            page.write(json_element(b"cases", batch))
        page.write(b'<script type="module">\n' + _read_assets(*SCRIPTS) + b"</script>\n")


def _without_details(result: RunResult) -> RunResult:
    """Return the result without the parts that have elements, and size budgets, of their own."""
    jobs = [replace(job, rules=[], trial_results=[], rule_rates=[]) for job in result.jobs]
    return replace(result, coverage=None, jobs=jobs)


def _grid_data(grid: Grid) -> dict[str, object]:
    """Return a grid as the page's script reads it, with job ids in place of whole job results."""
    rows = []
    for row in grid.rows:
        job_ids = [cell.id if cell else None for cell in row.cells]
        rows.append((row.label, job_ids))
    return {
        "job": grid.job,
        "corner": grid.corner,
        "columns": grid.columns,
        "rows": rows,
        "differences": grid.differences[:MAX_DIFFERENCES],
        "difference_count": len(grid.differences),
    }


def _read_assets(*names: str) -> bytes:
    return b"\n".join((ASSETS / name).read_bytes() for name in names)
