"""Runners other than pytest."""

import json
import shutil

import pytest

from tests.runners.support import configure, counts, job_cases, notes
from tests.support import REPOSITORY, tool

RUNNER = """
import os, pathlib, sys
from xml.sax.saxutils import quoteattr

mode, *tests = sys.argv[1:]
tests = [test for test in tests if test != "--bail"]
folder = pathlib.Path(os.environ["LANES_JOB_DIR"])
first = os.environ["LANES_ATTEMPT"] == "1"
if mode == "file":
    tests = pathlib.Path(os.environ["LANES_TESTS_FILE"]).read_text().splitlines()
if mode == "commas":
    tests = tests[0].removeprefix("--only=").split(",")
with (folder / "notes").open("a") as notes:
    notes.write("".join(f"{test!a}\\n" for test in tests) or "nothing\\n")
cases = {test: "" for test in tests}
if mode == "ignores":
    cases = dict.fromkeys("abc", "")
if mode == "skips-others":
    cases = dict.fromkeys("abc", "<skipped/>") | cases
if mode == "loses":
    del cases["b"]
if mode == "bails" and first:
    cases = {"a": "", "b": "<failure message='unlucky'/>"}
if mode == "bails-with-skips" and first:
    cases = {"a": "", "b": "<failure/>", "c": "<skipped/>"}
if mode == "bails-halfway":
    cases = {"a": "", "b": "<failure/>", "c": ""} if first else {test: "<failure/>" * (test == "a") for test in tests}
if mode == "needs-a":
    cases["b"] = "<failure/>" if "a" in tests else "<skipped/>"
if mode == "killed" and first:
    del cases["c"]
if mode == "load-error":
    cases["loader"] = "<error/>"
attribute = {"paths": "file", "renames": "id"}.get(mode, "classname")
xml = "".join(f"<testcase name='t' {attribute}={quoteattr(test)}>{body}</testcase>" for test, body in cases.items())
if mode != "silent":
    report = "shared.xml" if mode == "overwrites" else os.environ["LANES_JUNIT"]
    properties = "<properties><property name='k' value='v'/></properties>"
    draft = pathlib.Path(f"{report}.{os.getpid()}.part")  # Two workers may write the same report at once.
    draft.write_text(f"<testsuite>{properties}{xml}</testsuite>")
    draft.replace(report)
if mode == "killed" and first:
    os.kill(os.getpid(), 9)
sys.exit(7 if mode == "exits" else "<failure" in xml or "<error" in xml)
"""
ODD_FILES = ["-dash.t", "a b.t", "[x],y.t", "line\nbreak.t", "é漢.t"]


def job(mode, suite="abc", argument="${{ tests }}", **keys):
    return {"run": ["python", "-S", "runner.py", mode, argument], "suite": suite} | keys


JOBS = {
    "arguments": job("plain", workers=5),
    "file": job("file", argument="", workers=2),
    "commas": job("commas", argument="--only=${{ tests }}"),
    "saved-on-windows": job("plain", "windows"),
    "paths": job("paths", "odd", workers=2, cwd="sub"),
    "skips-others": job("skips-others", workers=2),
    "bails": job("bails", retries=1),
    "bails-in-files": job("bails", "files", retries=1),
    "bails-halfway": job(
        "bails-halfway", retries=1, run="python -S runner.py bails-halfway --bail $(cat $LANES_TESTS_FILE)"
    ),
    "by-class": job("file", "methods", argument="", workers=2, group_by="class"),
    "bails-with-skips": job("bails-with-skips", retries=1),
    "killed": job("killed", retries=1),
    "ignores": job("ignores", workers=2),
    "loses": job("loses", retries=1),
    "renames": job("renames"),
    "silent": job("silent"),
    "overwrites": job("overwrites", workers=2, junit="shared.xml"),
    "exits": job("exits", retries=1),
    "load-error": job("load-error", retries=1),
    "list-fails": job("plain", "fails"),
    "list-empty": job("plain", "empty"),
    "too-long": job("commas", "long", "--only=${{ tests }}"),
}
SUITES = {
    "abc": {"list": "printf 'c\\na\\nb\\n'"},
    "windows": {"list": ["cat", "ids.txt"]},
    "odd": {"files": "sub/*.t"},
    "files": {"files": "[abc]"},
    "methods": {"list": "printf 'p.A#x\\np.A#y\\np.A#z\\np.B#x\\n'"},
    "fails": {"list": "echo a; exit 3"},
    "empty": {"list": ["true"]},
    "long": {"list": "seq 1000000 1020000"},
}


@pytest.fixture(scope="module")
def run(module_project):
    for name in ("runner.py", "sub/runner.py"):
        module_project.write(name, RUNNER)
    module_project.write("ids.txt", b"\xef\xbb\xbfa\r\n\r\nb\r\nc\r\na\r\n")
    for name in "abc":
        module_project.write(name, "")
    for name in ODD_FILES:
        module_project.write(f"sub/{name}", "")
    configure(module_project, {"main": JOBS}, **SUITES)
    return module_project.run()


@pytest.mark.parametrize("name", ["arguments", "file", "commas", "saved-on-windows", "skips-others"])
def test_each_id_runs_once_and_no_worker_starts_without_one(run, name):
    result = run.job(f"main/{name}")
    assert (result["outcome"], counts(result)) == ("passed", {"passed": 3})
    assert sorted(notes(run, f"main/{name}")) == ["'a'", "'b'", "'c'"]


def test_the_runners_junit_is_kept_whole(run):
    assert '<property name="k" value="v"' in (run.job_folder("main/arguments") / "junit.xml").read_text()


def test_odd_file_names_arrive_unchanged_from_the_jobs_folder(run):
    assert run.outcomes["main/paths"] == "passed"
    assert set(notes(run, "main/paths")) == {ascii(name) for name in ["./-dash.t", *ODD_FILES[1:]]}


def test_a_retry_runs_the_failed_and_the_unreached_ids(run):
    assert (run.outcomes["main/bails"], notes(run, "main/bails")[3:]) == ("flaky", ["'b'", "'c'"])
    assert [(case.classname, case.message) for case in job_cases(run, "main/bails")] == [
        ("a", ""),
        ("b", "unlucky"),
        ("c", ""),
    ]


@pytest.mark.parametrize(
    ("name", "outcome", "cause"),
    [
        ("ignores", "error", "3 tests ran twice or outside the share: a, b, c"),
        ("loses", "error", "1 test did not run: b"),
        ("renames", "error", "An id has to be a case's class, full name or file"),
        ("silent", "error", "it wrote no JUnit"),
        ("overwrites", "error", "put $LANES_WORKER in the name"),
        ("exits", "failed", "exit code 7, which no test explains"),
        ("load-error", "failed", "no id of the inventory matches the failure of loader.t"),
        ("list-fails", "error", "'list' command failed: exit code 3"),
        ("list-empty", "error", "printed nothing"),
        ("too-long", "error", "Read it from the file $LANES_TESTS_FILE"),
    ],
)
def test_the_cause_is_named_and_no_retry_clears_it(run, name, outcome, cause):
    result = run.job(f"main/{name}")
    assert (result["outcome"], result["attempts"]) == (outcome, 1)
    assert cause in result["reason"]


def test_a_runner_that_was_cut_short_has_proven_no_class_or_file(run):
    assert (run.outcomes["main/killed"], notes(run, "main/killed")[3:]) == ("flaky", ["'a'", "'b'", "'c'"])


def test_a_runner_that_stopped_at_a_failure_has_proven_no_file(run):
    assert (run.outcomes["main/bails-in-files"], notes(run, "main/bails-in-files")[3:]) == (
        "flaky",
        ["'a'", "'b'", "'c'"],
    )


def test_a_runner_that_is_told_to_stop_at_a_failure_has_proven_no_class(run):
    job = run.job("main/bails-halfway")
    assert (job["outcome"], [case["classname"] for case in job["failures"]]) == ("failed", ["a"])


def test_failed_is_not_cleared_by_a_skip_that_its_selection_has_caused(project):
    project.write("runner.py", RUNNER)
    configure(project, {"main": {"unit": job("needs-a")}}, **SUITES)
    project.run(expect=1)
    assert counts(project.run("--failed", expect=1).job("main/unit")) == {"passed": 2, "failed": 1}


def test_group_by_keeps_the_methods_of_a_class_in_one_worker(run):
    # Each worker notes its ids in one write.
    assert "'p.A#x' 'p.A#y' 'p.A#z'" in " ".join(notes(run, "main/by-class"))


def test_a_retry_runs_what_was_skipped_after_the_failure(run):
    assert counts(run.job("main/bails-with-skips")) == {"passed": 3, "flaky": 1}


def test_an_empty_shard_starts_no_runner_and_a_full_one_keeps_to_its_share(project):
    project.write("runner.py", RUNNER)
    configure(project, {"main": {"plain": job("plain"), "ignores": job("ignores")}}, **SUITES)
    empty = project.run("--shard", "4/4", expect=0)
    assert (notes(empty, "main/plain"), empty.job("main/plain")["reason"]) == ([], "its share of the suite is empty")
    first = project.run("--shard", "1/4", expect=1)
    assert first.outcomes == {"main/plain": "passed", "main/ignores": "error"}
    assert first.job("main/ignores")["audit"]["duplicated"] == ["b", "c"]


@pytest.mark.parametrize(("timings", "expected"), [({"tests": {"abc": {"c": 9, "a": 1, "b": 1}}}, "c"), ([1], "ac")])
def test_shards_are_dealt_by_the_committed_times_unless_they_are_damaged(project, timings, expected):
    project.write("runner.py", RUNNER)
    project.write("lanes-timings.json", json.dumps(timings))
    configure(project, {"main": {"plain": job("plain")}}, **SUITES)
    run = project.run("--shard", "1/2", expect=0)
    assert notes(run, "main/plain") == [ascii(test) for test in expected]
    assert ("is damaged" in run.output) == (timings == [1])


def test_the_node_example_runs_each_file_once_over_two_shards(project):
    tool("node")
    example = REPOSITORY / "examples" / "node-suite"
    shutil.copytree(example, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".lanes"))
    project.commit()
    for index in (1, 2):
        project.run("--shard", f"{index}/2", "--out", project.root.parent / "shards" / str(index), expect=0)
    merged = project.lanes("merge", project.root.parent / "shards", "--out", project.root.parent / "all", expect=0)
    assert counts(merged.result) == {"passed": 7}
    assert (counts(merged.job("main/unit")), counts(merged.job("slow/unit"))) == ({"passed": 6}, {"passed": 1})


def test_a_nox_session_that_skips_itself_is_skipped(project):
    project.write("noxfile.py", "import nox\n@nox.session(python=False)\ndef t(session): session.skip('not here')")
    project.jobs("unit: {nox: t, suite: s}", top="suites: {s: {files: noxfile.py}}")
    run = project.run(expect=0)
    assert (run.outcomes, run.result["audit"]["missing"]) == ({"main/unit": "skipped"}, [])
