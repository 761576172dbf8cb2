"""Putting the page together. It is written after every run, so it stays cheap and holds little in memory."""

from pathlib import Path

import msgspec

from lanes.report.html.case_rows import case_batches
from lanes.report.html.job_details import evidence
from lanes.report.matrix_grid import Grid, grids
from lanes.results import GREEN, RunResult
from lanes.system.filesystem import atomic_write

ASSETS = Path(__file__).with_name("assets")
STYLES = ("theme.css", "parts.css")
SCRIPTS = ("dom.js", "data.js", "job.js", "sections.js", "page.js")
MAX_DIFFERENCES = 1000
NO_SCRIPT = b"<noscript>This report needs JavaScript. The same results are in result.json and junit.xml.</noscript>\n"

# A CI server follows its SIGTERM with SIGKILL, and a page that lacks some tests is better than none.
SECONDS_FOR_TESTS_WHEN_STOPPED = 1.0


def write_html(result: RunResult, folder: Path) -> None:
    # Where there is no room for everything, the jobs that did not pass come first.
    jobs = sorted(result.jobs, key=lambda job: job.outcome in GREEN)
    seconds = SECONDS_FOR_TESTS_WHEN_STOPPED if result.signal else float("inf")
    with atomic_write(folder / "report.html") as page:
        page.write(_assets("head.html") + b"<style>\n" + _assets(*STYLES) + b"</style>\n<body>\n" + NO_SCRIPT)
        page.write(_data(b"run", result))
        page.writelines(_data(b"grid", _shown(grid)) for grid in grids(result, folder))
        page.writelines(_data(b"evidence", found) for found in evidence(jobs, folder))
        page.writelines(_data(b"cases", batch) for batch in case_batches(jobs, folder, seconds))
        page.write(b'<script type="module">\n' + _assets(*SCRIPTS) + b"</script>\n")


def _shown(grid: Grid) -> dict[str, object]:
    return msgspec.structs.asdict(grid) | {
        "rows": [(row.label, [cell and cell.id for cell in row.cells]) for row in grid.rows],
        "differences": grid.differences[:MAX_DIFFERENCES],
        "differing": len(grid.differences),
    }


def _assets(*names: str) -> bytes:
    return b"\n".join((ASSETS / name).read_bytes() for name in names)


def _data(kind: bytes, value: object) -> bytes:
    # Without "<", nothing in the data can end the element or open a comment.
    data = msgspec.json.encode(value).replace(b"<", rb"\u003c")
    return b'<script type="application/json" data-kind="%s">%s</script>\n' % (kind, data)
