"""Made-up run folders, so that a test can have other systems, commits and damage without running anything."""

from hashlib import sha256
from itertools import count

import msgspec
import pytest

from lanes.cli import main
from lanes.junit.reader import read_cases
from lanes.junit.writer import write_cases
from lanes.results import Artifact, Case, JobResult, RunResult, Scope
from lanes.run_outcome import conclude
from lanes.runners.suites.suite_record import RECORD, CallRecord, Record
from lanes.text import safe_name
from tests.support import RunFolder


class InputRuns:
    def __init__(self, root, capfd):
        self.root = root / "inputs"
        self.out = root / "out"
        self._capfd = capfd
        self._clock = count(1)

    def run(self, name, *jobs, signal=None, problems=(), **scope):
        """Each job is what `job` returns. Later calls are later runs."""
        folder = self.root / name
        folder.mkdir(parents=True)
        scope = {"commit": "c1", "config": "k1", "os": "linux", "lanes": ["main"], "defined": ["main"]} | scope
        results = [make(folder, scope.get("shard")) for make in jobs]
        result = RunResult(
            id=name,
            started=next(self._clock),
            jobs=results,
            signal=signal,
            problems=list(problems),
            scope=Scope(**{"expected": [result.id for result in results]} | scope),
        )
        (folder / "result.json").write_bytes(msgspec.json.encode(conclude(result)))
        return folder

    @staticmethod
    def job(id="main/unit", outcome="passed", tests=(), inventory=None, artifacts=(), **fields):
        """A test whose name starts with "bad" fails. With an `inventory`, the job is a share of a suite."""

        def make(run, shard):
            lane, name = id.split("/")
            result = JobResult(id=id, lane=lane, name=name, outcome=outcome, dir=f"jobs/{safe_name(id)}", **fields)
            if outcome == "skipped":
                return result
            folder = run / result.dir
            (folder / "artifacts").mkdir(parents=True)
            (folder / "output.log").write_text(f"log of {run.name}\n")
            if tests:
                made = [Case(name=test, status="failed" if test.startswith("bad") else "passed") for test in tests]
                summary = write_cases(made, folder / "junit.xml", job=id, label="")
                result.tests, result.failures = summary.counts, summary.failures
                result.explained_by_tests = outcome in ("passed", "failed")
            if inventory:
                call = CallRecord(lanes={lane: list(inventory)}, ran=[(test, 0.1) for test in tests])
                (folder / RECORD).write_bytes(msgspec.json.encode(Record(suite="s", shard=shard, calls=[call])))
            for path in artifacts:
                content = run.name.encode()
                (folder / "artifacts" / path).write_bytes(content)
                result.artifacts.append(Artifact(path=path, size=len(content), sha256=sha256(content).hexdigest()))
            return result

        return make

    def merge(self, *arguments, expect, paths=None, out=None):
        """Also checks that the exit code, result.json and junit.xml agree."""
        merged = RunFolder(out or self.out)
        code = main(["merge", *map(str, [*(paths or [self.root]), "--out", merged.folder, "--ci=none", *arguments])])
        merged.output = "".join(self._capfd.readouterr())
        assert code == expect, merged.output
        if code != 2:
            assert merged.result["exit_code"] == code
            assert any(case.status in ("failed", "error") for case in read_cases(merged.folder / "junit.xml")) == bool(
                code
            )
            merged.problems = "\n".join(merged.result["problems"])
        return merged


@pytest.fixture
def inputs(tmp_path, capfd):
    return InputRuns(tmp_path, capfd)
