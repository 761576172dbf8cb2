"""Run folders for the terminal's and the page's tests."""

import hashlib
import struct
import zlib

from lanes.junit.writer import write_cases
from lanes.results import Artifact, Counts, Coverage, FileCoverage, JobResult, RunResult
from lanes.text import safe_name

STARTED = 1_800_000_000.0
HOSTILE = "</script><img src=x onerror=alert(1)><!-- ' \" & ${{ x }} [bold] \U0001f6a6"
COVERAGE = Coverage(
    percent=75,
    display="75",
    statements=100,
    covered_statements=80,
    branches=20,
    covered_branches=10,
    fail_under=90,
    verdict="missed",
    files=[
        FileCoverage(path="src/all.py", percent=100, statements=10),
        FileCoverage(path="src/almost.py", percent=99.9, statements=70, missing="4->6"),
        FileCoverage(path="src/worst.py", percent=5, statements=20, missing="2-20"),
    ],
)


def job_in(folder, id, outcome="passed", *, log="", cases=(), artifacts=None, **fields):
    lane, _, name = id.partition("/")
    fields = {"started": STARTED, "seconds": 1.0, "attempts": 1, "name": name.partition("[")[0]} | fields
    job = JobResult(id=id, lane=lane, outcome=outcome, dir=f"jobs/{safe_name(id)}", **fields)
    if job.started is None:
        return job
    (folder / job.dir / "artifacts").mkdir(parents=True)
    (folder / job.dir / "output.log").write_text(log)
    if cases:
        written = write_cases(cases, folder / job.dir / "junit.xml", job=id, label="")
        job.tests, job.failures, job.flaky_tests = written.counts, written.failures, written.flaky_tests
    for path, data in (artifacts or {}).items():
        (folder / job.dir / "artifacts" / path).write_bytes(data)
        job.artifacts.append(Artifact(path=path, size=len(data), sha256=hashlib.sha256(data).hexdigest()))
    return job


def run_of(*jobs, **fields):
    is_red = any(job.outcome in ("failed", "error") for job in jobs) or "problems" in fields
    verdict = {"outcome": "failed", "exit_code": 1} if is_red else {"outcome": "passed", "exit_code": 0}
    tests = Counts.sum(job.tests for job in jobs)
    return RunResult(id="a-run", started=STARTED, seconds=2.0, jobs=list(jobs), tests=tests, **verdict | fields)


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\x80" * width) * height)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
