"""A threshold in a job's own commands, with the real coverage.py and pytest-cov."""

import json
import random

import pytest
from coverage import Coverage, CoverageData
from coverage.results import should_fail_under

from lanes.combined_coverage import session_thresholds
from lanes.combined_coverage.record import RECORD, Gaps, Threshold, UnusableCoverage
from lanes.injected import coverage_thresholds

REPORT = "coverage run -m pytest && coverage report --fail-under=100"
PYTEST_COV = "pytest --cov --cov-fail-under=100"


def test_a_rescued_retry_is_judged_on_the_data_of_all_attempts(measured):
    measured.write(
        "branch.ini", "[run]\ninclude = lib.py\nbranch = true\nparallel = true\n[report]\nfail_under = 100\n"
    )
    measured.jobs(f"""
        report: {{run: {REPORT}, suite: pytest, retries: 1, env: {{MARK: "1"}}}}
        plugin: {{run: {PYTEST_COV}, suite: pytest, retries: 1, workers: 2, env: {{MARK: "2"}}}}
        commands:
          {{run: {PYTEST_COV}, suite: pytest, retries: 1, workers: 2, worker_mode: command, env: {{MARK: "5"}}}}
        check:
          run: coverage run -m pytest
          check: coverage report --fail-under=100
          suite: pytest
          retries: 1
          env: {{MARK: "4"}}
        missed:
          run: coverage run -m pytest && coverage combine && coverage report
          suite: pytest
          retries: 1
          env: {{MARK: "3", PARTS: abc, COVERAGE_RCFILE: branch.ini}}
    """)
    for mark in "12345":
        measured.write(f"fail-b{mark}", "")
    run = measured.run(expect=1)
    assert run.outcomes == {
        "main/report": "flaky",
        "main/plugin": "flaky",
        "main/commands": "flaky",
        "main/check": "flaky",
        "main/missed": "failed",
    }
    assert "total of 83 is less than fail-under=100" in run.log("main/missed")


def test_a_command_with_workers_inside_pytest_judges_all_their_data_itself(measured):
    measured.jobs(f"""
        met: {{run: {REPORT}, suite: pytest, workers: 2}}
        missed: {{run: {PYTEST_COV}, suite: pytest, workers: 2, env: {{PARTS: abc}}}}
    """)
    run = measured.run(expect=1)
    assert run.outcomes == {"main/met": "passed", "main/missed": "failed"}
    assert run.log("main/missed").count("total of 83 is less than fail-under=100") == 1
    assert run.job("main/missed")["notes"] == ["its coverage is 83.33%, which is less than fail-under=100"]
    assert "leaves fail-under" not in run.log("main/met")


@pytest.mark.parametrize("conftest", ["", "import os; os.getenv('PYTEST_XDIST_WORKER')"], ids=["forked", "fresh"])
def test_a_retry_gets_the_data_of_the_tests_that_a_crashed_worker_had_passed(measured, conftest):
    """Without that data, `rare.py` would be missing from the report, and the total would be too high."""
    measured.write("conftest.py", conftest)
    measured.write(".coveragerc", "[run]\ninclude = lib.py, rare.py\n")
    measured.write("rare.py", "def never_called():\n    return 1\n")
    measured.write(
        "test_it.py",
        """
        import os, lib, pytest

        @pytest.mark.parametrize("name", "abcd")
        def test_it(name):
            if os.environ["LANES_ATTEMPT"] == "1":
                if hasattr(lib, "has_run"):
                    os._exit(0)
                import rare
            lib.has_run = getattr(lib, name)()
        """,
    )
    measured.jobs(f"unit: {{run: {REPORT}, suite: pytest, workers: 2, retries: 1}}")
    assert "total of 93 is less than fail-under=100" in measured.run(expect=1).log("main/unit")


def test_workers_with_a_command_each_are_judged_once_on_all_their_data(measured):
    measured.write(
        "noxfile.py",
        f"""
        import nox
        @nox.session(python=False)
        def tests(session):
            session.run("sh", "-c", "{REPORT}", env={{"PYTHONPATH": "."}})
        """,
    )
    measured.jobs(f"""
        met: {{nox: tests, suite: pytest, workers: 2, worker_mode: command}}
        missed: {{run: {PYTEST_COV}, suite: pytest, workers: 2, worker_mode: command, env: {{PARTS: abc}}}}
        uneven:
          run: coverage run -m pytest; test $LANES_WORKER = 2 || coverage report --fail-under=10
          suite: pytest
          workers: 2
    """)
    run = measured.run(expect=1)
    assert run.outcomes == {"main/met": "passed", "main/missed": "failed", "main/uneven": "error"}
    assert run.job("main/met")["notes"] == [
        "the coverage of all its workers together is 100%, which meets fail-under=100"
    ]
    assert "together is 83.33%, which is less than fail-under=100" in run.job("main/missed")["reason"]
    assert "only 1 of its 2 workers reached the coverage threshold" in run.job("main/uneven")["reason"]


def test_a_narrowed_run_says_that_it_did_not_judge_and_a_whole_one_judges_again(measured):
    measured.jobs(f"""
        unit: {{run: {PYTEST_COV}, suite: pytest, env: {{PARTS: abc}}}}
        report: {{run: coverage report --fail-under=90, needs: unit, cache: true}}
    """)
    measured.write("fail-b", "")
    measured.run(expect=1)

    for flags in (["--failed"], ["--filter", "*test_it[a]"]):
        run = measured.run(*flags, expect=0)
        for job, percent in (("unit", 100), ("report", 90)):
            note = f"its coverage threshold of {percent}% was not judged, because {flags[0]} ran only some tests"
            assert note in run.job(f"main/{job}")["notes"]
        assert "FAIL Required" not in run.log("main/unit")

    # No test has failed in the whole run, so --failed runs all of them and has to judge.
    for flags in ([], ["--failed"]):
        assert "is less than fail-under=100" in measured.run(*flags, expect=1).log("main/unit")


def test_shards_leave_the_threshold_to_a_merge_that_needs_no_sources(measured, tmp_path):
    measured.jobs(f"""
        met: {{run: {REPORT}, suite: pytest, workers: 2}}
        missed: {{run: {PYTEST_COV}, suite: pytest, env: {{PARTS: abc}}}}
    """)
    for index in (1, 2):
        shard = measured.run("--shard", f"{index}/2", "--out", tmp_path / f"runs/{index}", expect=0)
        assert "`lanes merge` judges it" in shard.job("main/met")["notes"][0]

    merged = measured.lanes("merge", "runs", "--out", "merged", cwd=tmp_path, expect=1)
    assert merged.outcomes == {"main/met": "passed", "main/missed": "failed"}
    assert merged.job("main/met")["notes"] == [
        "the coverage of all its shards together is 100%, which meets fail-under=100"
    ]

    (shard.job_folder("main/met") / RECORD).unlink()
    merged = measured.lanes("merge", "runs", "--out", "merged", cwd=tmp_path, expect=1)
    assert merged.outcomes["main/met"] == "error"


def test_a_test_that_checks_a_threshold_of_its_own_still_sees_it_fail(measured):
    measured.write(
        "test_it.py",
        """
        import os, subprocess
        def test_own_threshold(tmp_path):
            script = "coverage run use.py a && coverage report --fail-under=100"
            env = os.environ | {"COVERAGE_FILE": str(tmp_path / "data")}
            assert subprocess.run(script, shell=True, env=env).returncode == 2
        """,
    )
    measured.jobs("unit: {run: pytest, suite: pytest}")
    assert measured.run("--filter", "*own*", expect=0).job("main/unit")["notes"] == []


@pytest.mark.parametrize("seed", range(5))
def test_joined_reports_have_the_total_of_the_combined_data(tmp_path, monkeypatch, seed):
    choose = random.Random(seed)
    monkeypatch.chdir(tmp_path)
    arcs = {}
    for name in ("one.py", "two.py"):
        blocks = choose.randint(2, 6)
        (tmp_path / name).write_text("if x:\n    y = 1\n" * blocks)
        starts = range(1, 2 * blocks, 2)
        possible = [(line, line + 1) for line in starts] + [(line, line + 2) for line in starts[:-1]]
        arcs[str(tmp_path / name)] = possible

    def report(name, parts):
        data = CoverageData(name)
        for part in parts:
            data.add_arcs(part)
        cov = Coverage(data_file=name, config_file=False)
        cov.load()
        total = cov.json_report(outfile="report.json")
        gaps = {}
        for file, row in json.loads((tmp_path / "report.json").read_text())["files"].items():
            possible = row["summary"]["num_statements"] + row["summary"]["num_branches"]
            gaps[file] = Gaps(possible, frozenset(map(str, row["missing_lines"] + row["missing_branches"])))
        return total, Threshold(fail_under=50, lowest_passing=50, files=gaps)

    parts = []
    for _ in range(3):
        files = choose.sample(sorted(arcs), choose.randint(1, 2))
        parts.append({file: choose.sample(arcs[file], choose.randint(1, 3)) for file in files})
    [joined] = session_thresholds.join([[report(f"part{n}", [part])[1]] for n, part in enumerate(parts)], "workers")
    assert session_thresholds.total(joined) == report("whole", parts)[0]


@pytest.mark.parametrize(("fail_under", "precision"), [(100, 0), (90, 0), (85, 0), (87.5, 1), (99.99, 2), (0.1, 0)])
def test_the_rounding_is_that_of_coverage_py(fail_under, precision):
    lowest = coverage_thresholds._lowest_passing_total(lambda total: should_fail_under(total, fail_under, precision))
    for possible in (8, 200, 2000):
        for total in (100.0 * covered / possible for covered in range(possible + 1)):
            assert (total < lowest) == should_fail_under(total, fail_under, precision)


def test_a_threshold_that_one_part_reaches_more_often_is_not_dropped():
    threshold = Threshold(fail_under=50, lowest_passing=49.5, files={})
    with pytest.raises(UnusableCoverage, match="only 1 of its 2 shards"):
        session_thresholds.join([[threshold, threshold], [threshold]], "shards")
