import json
import shutil
from random import Random

import pytest

from lanes.cli import main

PASSING = '<testsuite name="s"><testcase name="a"/><testcase name="b"><skipped/></testcase></testsuite>'
FAILING = '<testsuite name="s"><testcase name="c"><failure message="boom"/></testcase></testsuite>'


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_plain_files_merge_and_give_the_same_counts_again(inputs, tmp_path):
    first = write(inputs.root / "a.xml", PASSING)
    write(inputs.root / "deep/er/B.XML", FAILING)
    write(inputs.root / "notes.txt", "not a report")
    merged = inputs.merge(paths=[inputs.root, first], expect=1)
    counts = {"total": 3, "passed": 1, "failed": 1, "errors": 0, "skipped": 1, "flaky": 0}
    counts |= {"expected_failures": 0, "reused": 0, "reused_skips": 0, "deselected": 0}
    assert merged.result["tests"] == counts
    assert "boom" in merged.output
    for again in (merged.folder / "junit.xml", merged.folder):
        assert inputs.merge(paths=[again], out=tmp_path / "again", expect=1).result["tests"] == counts


@pytest.mark.parametrize("name", ["cut.xml", "absent.xml", "empty"])
def test_an_unreadable_input_is_named_and_the_rest_are_merged(inputs, name):
    write(inputs.root / "cut.xml", FAILING[:-5])
    (inputs.root / "empty").mkdir()
    merged = inputs.merge(paths=[inputs.root / name, write(inputs.root / "good.xml", PASSING)], expect=1)
    assert name in merged.problems
    assert merged.result["tests"]["total"] == 2


def test_a_path_that_is_no_text_is_still_named(inputs):
    inputs.run("run", inputs.job())
    merged = inputs.merge(paths=[inputs.root, inputs.root / "gone\udcff.xml"], expect=1)
    assert "gone?.xml" in merged.problems


def test_no_test_at_all_is_never_green(inputs):
    write(inputs.root / "a.xml", '<testsuites tests="5"/>')
    assert "no test case was found in 1 file" in inputs.merge(expect=1).output


def test_inherited_credentials_are_masked(inputs, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "tok-3f9a71c2e5b8d604")
    write(inputs.root / "a.xml", FAILING.replace("boom", "tok-3f9a71c2e5b8d604"))
    merged = inputs.merge(expect=1)
    assert "3f9a71c2" not in merged.output + str(snapshot(merged.folder))


def test_the_same_run_counts_once_however_it_is_reached(inputs):
    run = inputs.run("a/b/c", inputs.job(tests=["a"]))
    shutil.copytree(run, inputs.root / "copy")
    (inputs.root / "a/loop").symlink_to(inputs.root)
    write(inputs.root / "pom.xml", "<project/>")
    merged = inputs.merge(paths=[inputs.root, run, run / "result.json"], expect=0)
    assert merged.result["tests"]["total"] == 1
    assert "1 XML file beside them did not count" in merged.output


@pytest.mark.parametrize("file_first", [False, True])
def test_a_file_that_is_named_is_not_reported_as_left_out(inputs, file_first):
    inputs.run("run", inputs.job(tests=["a"]))
    named = write(inputs.root / "lint.xml", '<testsuite><testcase name="fine"/></testsuite>')
    write(inputs.root / "pom.xml", "<project/>")
    merged = inputs.merge(paths=[named, inputs.root] if file_first else [inputs.root, named], expect=0)
    assert merged.result["tests"]["total"] == 2
    [note] = merged.result["notes"]
    assert "pom.xml" in note
    assert "lint.xml" not in note


def test_an_earlier_merge_that_is_named_is_not_reported_as_left_out(inputs):
    other = inputs.run("other", inputs.job("compat/unit", tests=["b"]), lanes=["compat"], defined=["compat"])
    inputs.merge(out=inputs.root / "earlier", expect=0)
    shutil.rmtree(other)
    inputs.run("run", inputs.job(tests=["a"]))
    merged = inputs.merge(paths=[inputs.root, inputs.root / "earlier"], expect=0)
    assert merged.result["tests"]["total"] == 2
    assert merged.result["notes"] == []


def test_an_earlier_merge_counts_only_where_nothing_else_is(inputs):
    run = inputs.run("run", inputs.job(tests=["a"]))
    for out in ("first", "first", "second"):
        assert inputs.merge(out=inputs.root / out, expect=0).result["tests"]["total"] == 1
    assert inputs.merge(paths=[run, inputs.root / "first"], expect=0).result["tests"]["total"] == 1
    shutil.rmtree(run)
    assert inputs.merge(expect=0).result["tests"]["total"] == 1


def test_an_xml_file_does_not_hide_the_merged_runs_beside_it(inputs):
    run = inputs.run("run", inputs.job(outcome="failed", tests=["bad"]))
    inputs.merge(out=inputs.root / "merged", expect=1)
    shutil.rmtree(run)
    (inputs.root / "lint.xml").write_text('<testsuite><testcase name="fine"/></testsuite>')
    assert "lint.xml" in inputs.merge(expect=1).result["notes"][0]


def test_an_earlier_merge_that_is_left_out_is_named(inputs):
    other = inputs.run("other", inputs.job(outcome="failed", tests=["bad"]))
    inputs.merge(out=inputs.root / "earlier", expect=1)
    shutil.rmtree(other)
    inputs.run("run", inputs.job(tests=["a"]))
    assert str(inputs.root / "earlier") in inputs.merge(expect=0).result["notes"][0]


@pytest.mark.parametrize(
    ("path", "out"),
    [
        ("run", "run"),
        (".", "run"),
        (".", "."),
        ("run", "run/jobs/new"),
        ("run/jobs/main-unit/junit.xml", "run"),
        ("link", "run"),
    ],
)
def test_out_never_touches_an_input(inputs, path, out):
    (inputs.root / "link").symlink_to(inputs.run("run", inputs.job(tests=["a"])))
    before = snapshot(inputs.root)
    assert "--out" in inputs.merge(paths=[inputs.root / path], out=inputs.root / out, expect=2).output
    assert snapshot(inputs.root) == before


def test_out_never_replaces_other_files(inputs):
    write(inputs.root / "a.xml", PASSING)
    mine = write(inputs.out / "junit.xml", "mine")
    inputs.merge(expect=2)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda result: result.update(format=2), "Upgrade Lanes"),
        (lambda result: result.update(jobs=None), "is not the result of a run"),
        (lambda result: result["jobs"][0].update(dir="jobs/../../elsewhere"), "is no job folder"),
        (lambda result: result["scope"].update(shard=[3, 2]), "3/2 is no shard"),
        (lambda result: result.update(exit_code=1), "none of its jobs explains"),
    ],
)
def test_a_result_that_cannot_be_trusted_is_red(inputs, change, cause):
    path = inputs.run("run", inputs.job()) / "result.json"
    result = json.loads(path.read_text())
    change(result)
    path.write_text(json.dumps(result))
    assert cause in inputs.merge(expect=1).problems


def test_an_unfinished_run_is_not_hidden_by_an_earlier_try(inputs):
    inputs.run("first", inputs.job(tests=["a"]))
    write(inputs.root / "second/journal.ndjson", "")
    assert "second has not finished" in inputs.merge(expect=1).problems


def test_a_damaged_run_folder_gives_a_result(inputs):
    run = inputs.run("run", inputs.job(tests=["a", "b"], inventory=["a", "b"], artifacts=["x"]), shard=(1, 1))
    files, codes = snapshot(run), set()
    for seed in range(120):
        random = Random(seed)
        path = random.choice([run / "result.json", *sorted(files)])
        data = bytearray(files[path])
        data[random.randrange(len(data))] = random.choice(b'019az"/\\.-\x00\xff')
        path.write_bytes(data[: random.choice([None, None, len(data) // 2])])
        code = main(["merge", str(run), "--out", str(inputs.out), "--ci=none"])
        assert json.loads((inputs.out / "result.json").read_text())["exit_code"] == code, seed
        path.write_bytes(files[path])
        codes.add(code)
    assert codes == {0, 1}
