import json

import pytest

from lanes.junit.failure_claims import FailureClaims
from lanes.junit.gather import gather
from lanes.junit.reader import read_cases
from tests.support import shared

GOOD = '<testcase name="good"/>'
BAD = '<testcase name="bad"><failure/></testcase>'


def suite(attributes="", body=GOOD):
    return f'<testsuite name="s" {attributes}>{body}</testsuite>'


def case(attributes="", body=""):
    return suite(body=f'<testcase name="t" {attributes}>{body}</testcase>')


CLAIMED = {
    suite('failures="3"'): "failures=\"3\" on testsuite 's'",
    suite('errors=" 1.0 "'): 'errors=" 1.0 "',
    suite('Failed="2"'): 'Failed="2"',
    suite('status="FAILED"'): 'status="FAILED"',
    suite('failures="1"', '<testcase name="t"><skipped/></testcase>'): 'failures="1"',
    suite('failures="2"', '<testcase name="t"><flakyFailure/></testcase>'): 'failures="2"',
    suite(body=GOOD + "<errors><entry>no</entry><error/></errors>"): "<error> in <errors>",
    f'<testsuites errors="1">{suite()}</testsuites>': 'errors="1" on <testsuites>',
    "<testsuites>" + suite(body=BAD) + suite('errors="1"') + "</testsuites>": 'errors="1"',
    case(body='<failed message="no"/>'): "<failed> in testcase 't'",
    case(body="<Failure/>"): "<Failure>",
    case(body='<x:failure xmlns:x="urn:x"/>'): "<failure>",
    case(body="<results><failure/></results>"): "<failure>",
    case(body="<rerunFailure/>"): "<rerunFailure>",
    case(body="<status>fail</status>"): "<status>",
    case('status="failed"'): 'status="failed"',
    case('result="Timed-Out"'): 'result="Timed-Out"',
    case('failure="expected 1"'): 'failure="expected 1"',
    case('success="False"'): 'success="False"',
    case('status="error"', "<skipped/>"): 'status="error"',
}
ACCOUNTED_FOR = [
    suite('failures="0" errors="" skipped="1" disabled="2"'),
    suite('failures="3" errors="1"', BAD),
    suite('errors="1"', "<error/>"),
    suite('failures="2"', '<testcase name="t"><flakyFailure/><flakyError/></testcase>'),
    f'<testsuites failures="1">{suite()}{suite(body=BAD)}</testsuites>',
    suite(body=GOOD + "<errors/><failures>0</failures>"),
    case('status="run" result="completed" failures="0" error="false" assertions="3" timeout="30"'),
    case('classname="error" file="failed"', "<system-err>error: failure</system-err><warning>failed</warning>"),
    case(body='<properties><property name="status" value="failed"/></properties>'),
    case(body='<skipped type="pytest.xfail" message="it fails"/>'),
]


def unshown(path, tmp_path):
    """Both ways of reading a file have to find the same."""
    claims = FailureClaims()
    list(read_cases(path, claims=claims))
    found = gather({"r.xml": path}, tmp_path / "out.xml", job="", label="", mask=None).unshown_failures
    assert found == claims.sentences("r.xml")
    return found


@pytest.mark.parametrize(("text", "named"), CLAIMED.items())
def test_a_failure_that_no_case_shows_is_named(tmp_path, text, named):
    (tmp_path / "r.xml").write_text(text)
    [sentence] = unshown(tmp_path / "r.xml", tmp_path)
    assert sentence.startswith("r.xml claims a failure")
    assert named in sentence


@pytest.mark.parametrize("text", ACCOUNTED_FOR)
def test_a_file_whose_cases_show_what_it_claims_is_left_alone(tmp_path, text):
    (tmp_path / "r.xml").write_text(text)
    assert unshown(tmp_path / "r.xml", tmp_path) == []


def test_among_real_files_with_no_failed_case_only_three_claim_one(tmp_path):
    folder = shared("junit")
    expected = json.loads((folder / "expected.json").read_bytes())
    green = [name for name, counts in expected.items() if counts.get("failed") == counts.get("errors") == 0]
    claiming = [name for name in green if unshown(folder / name, tmp_path)]
    assert claiming == ["generic-attachments.xml", "pytest-case-properties.xml", "pytest-counts-without-cases.xml"]


def test_no_kind_of_job_and_no_merge_passes_on_such_a_file(project):
    project.write("r.xml", suite('failures="1"', '<testcase name="a.t" file="a.t"/>'))
    project.write("a.t", "")
    project.write("test_a.py", "def test_a(): pass")
    project.jobs(
        """
        plain: {run: cp r.xml $LANES_JUNIT}
        listed: {run: cp r.xml $LANES_JUNIT, suite: files, retries: 1}
        beside-pytest: {run: pytest && cp r.xml $LANES_JUNIT, suite: pytest, retries: 1}
        """,
        top="suites: {files: {files: '*.t'}}",
    )
    for run in (project.run(expect=1), project.lanes("merge", "r.xml", "--out", "merged", expect=1)):
        for job in run.result["jobs"]:
            assert (job["outcome"], job["tests"]["failed"]) == ("failed", 0)
            assert 'failures="1"' in job["reason"]
        assert any(case.status == "failed" for case in read_cases(run.folder / "junit.xml"))
