import subprocess
import sys
from typing import get_args
from xml.etree import ElementTree

import pytest

from lanes.junit.reader import read_cases
from lanes.junit.writer import write_cases
from lanes.report.run_junit import write_junit
from lanes.results import GREEN, Case, JobResult, Outcome, RunResult
from tests.junit.samples import seen_by_junitparser


def job(folder, name, outcome, statuses=(), **fields):
    result = JobResult(id=f"main/{name}", lane="main", name=name, outcome=outcome, dir=name, **fields)
    if statuses:
        (folder / name).mkdir()
        tests = [Case(name=f"{name}-{status}", status=status, seconds=1) for status in statuses]
        result.tests = write_cases(tests, folder / name / "junit.xml", job=result.id, label="").counts
    return result


def report(folder, *jobs, **fields):
    write_junit(RunResult(id="run", started=0, jobs=list(jobs), **fields), folder)
    return [(case.name, case.status) for case in read_cases(folder / "junit.xml")]


def test_jobs_that_their_tests_explain_add_no_case(tmp_path):
    first = job(tmp_path, "a", "passed", ["passed", "skipped"], explained_by_tests=True)
    second = job(tmp_path, "b", "failed", ["failed"], explained_by_tests=True)
    assert report(tmp_path, first, second) == [("a-passed", "passed"), ("a-skipped", "skipped"), ("b-failed", "failed")]
    totals = {"name": "lanes", "tests": "3", "failures": "1", "errors": "0", "skipped": "1", "time": "3"}
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().attrib == totals


@pytest.mark.parametrize("outcome", get_args(Outcome))
def test_a_job_with_green_tests_is_as_red_as_its_outcome(tmp_path, outcome):
    report(tmp_path, job(tmp_path, "a", outcome, ["passed"], reason="<why>\x00"), outcome=outcome)
    assert seen_by_junitparser(tmp_path / "junit.xml") == (2, outcome not in GREEN)
    if outcome not in ("passed", "cached"):
        assert list(read_cases(tmp_path / "junit.xml"))[1].message == f"{outcome}: <why>␀"


@pytest.mark.parametrize("fields", [{"problems": ["shard 2 is missing"]}, {"signal": 15, "exit_code": 143}])
def test_a_red_run_of_green_jobs_is_red(tmp_path, fields):
    shown = report(tmp_path, job(tmp_path, "a", "passed"), outcome="cancelled", **fields)
    assert shown == [("main/a", "passed"), ("problem 1", "error")]


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text(path.read_text()[:-20])])
def test_lost_evidence_is_red(tmp_path, damage):
    passed = job(tmp_path, "a", "passed", ["passed"], explained_by_tests=True)
    damage(tmp_path / "a/junit.xml")
    assert report(tmp_path, passed, outcome="passed") == [("problem 1", "error")]


def test_a_file_that_the_job_itself_wrote_is_parsed(tmp_path):
    stopped = job(tmp_path, "a", "cancelled", ["passed"])
    (tmp_path / "a/junit.xml").write_text('<testsuite><testcase name="own"/></testsuite>')
    assert report(tmp_path, stopped) == [("own", "passed"), ("main/a", "error")]


def test_no_parser_is_imported():
    script = "import sys, lanes.report.run_junit; print({'pyexpat', 'xml', 'junitparser'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
