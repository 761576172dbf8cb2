"""syrupy's snapshots under a split: none is lost, and one that no test uses still fails the run."""

import re

import pytest

from tests.runners.support import (
    configure,
    counts,
    for_both_modes,
    in_both_modes,
    notes,
    passing,
    pytest_job,
    run_scenarios,
    write_tests,
)

TESTS = "@pytest.mark.parametrize('x', range(4))\ndef test_s(x, snapshot): assert x == snapshot\n"
RENAMED = """
from syrupy.extensions.amber import AmberSnapshotExtension

class Renamed(AmberSnapshotExtension):
    @classmethod
    def get_snapshot_name(cls, *, test_location, index=0):
        return "my " + super().get_snapshot_name(test_location=test_location, index=index)

@pytest.fixture
def snapshot(snapshot): return snapshot.use_extension(Renamed)
"""
FLAKY = "def test_flaky(): note('flaky'); assert not first_time('flaky')\n"
# It stands in for inline-snapshot, which would load into every pytest of these tests.
INLINE_OPTION = {"inline.py": "def pytest_addoption(parser): parser.addoption('--inline-snapshot')"}
NOTES_FLAGS = """
@pytest.mark.parametrize("x", "ab")
def test_it(x, request):
    note(f"{os.environ['LANES_WORKER']} {request.config.option.inline_snapshot}")
"""
FILE = "__snapshots__/test_it.ambr"


def amber(values):
    entries = "".join(f"# name: {name}\n  {value}\n# ---\n" for name, value in values.items())
    return f"# serializer version: 1\n{entries}"


def recorded(number, prefix="", **others):
    return {FILE: amber({f"{prefix}test_s[{x}]": x for x in range(number)} | others)}


def syrupy_job(*args, **keys):
    return pytest_job("-psyrupy", *args, **keys)


def names_in(path):
    return re.findall("# name: (.*)", path.read_text())


SCENARIOS = {
    "workers": (TESTS, syrupy_job(workers=2), recorded(4)),
    "nodes": (TESTS, syrupy_job("-pxdist.plugin", "-n1", workers=2), recorded(4)),
    "own-names": (RENAMED + TESTS, syrupy_job(workers=2), recorded(4, prefix="my ")),
    "skipped": (
        TESTS + "@pytest.mark.skip\ndef test_off(snapshot): pass",
        syrupy_job(workers=2),
        recorded(4, test_off=1),
    ),
    "deselected": (TESTS + passing("a", "b"), syrupy_job("-k", "not test_s", workers=2), recorded(4)),
    "only-warns": (TESTS, syrupy_job("--snapshot-warn-unused", workers=2), recorded(5)),
    "retry": (TESTS + passing("a") + FLAKY, syrupy_job(retries=1), recorded(4)),
    "unused-parameter": (TESTS, syrupy_job(workers=2), recorded(5)),
    "unused-nodes": (TESTS, syrupy_job("-pxdist.plugin", "-n1", workers=2, worker_mode="command"), recorded(5)),
    "unused-file": (TESTS, syrupy_job(workers=2), recorded(4) | {"__snapshots__/test_gone.ambr": amber({"test": 1})}),
    "unused-retry": (TESTS + FLAKY, syrupy_job(retries=1), recorded(5)),
    "update": (TESTS, syrupy_job("--snapshot-update", workers=2), recorded(1, test_gone=1)),
    **{
        f"inline-{flag}": (
            NOTES_FLAGS,
            pytest_job(run=f"python -m pytest -pinline --inline-snapshot={flag}", workers=2),
            INLINE_OPTION,
        )
        for flag in ("trim", "report")
    },
    "inline-retry": (
        NOTES_FLAGS + "    assert x == 'a' or not first_time(x)",
        pytest_job(run="python -m pytest -pinline --inline-snapshot=fix,trim", retries=1),
        INLINE_OPTION,
    ),
    "update-retry": (TESTS + FLAKY, syrupy_job("--snapshot-update", retries=1), recorded(4)),
}
ALL_FOUR = [f"test_s[{x}]" for x in range(4)]


@pytest.fixture(scope="module")
def run(module_project):
    return run_scenarios(module_project, for_both_modes(SCENARIOS))


@pytest.mark.parametrize("name", ["workers", "nodes", "own-names", "skipped", "deselected", "only-warns"])
@in_both_modes
def test_a_worker_does_not_call_anothers_snapshots_unused(run, name, mode):
    assert run.outcomes[f"main/{name}-{mode}"] == "passed", run.job(f"main/{name}-{mode}")["reason"]
    assert "unused" not in run.log(f"main/{name}-{mode}")


def test_syrupy_does_not_make_a_retry_run_everything(run):
    assert (run.outcomes["main/retry"], notes(run, "main/retry")) == ("flaky", ["a", "flaky", "flaky"])


@pytest.mark.parametrize(
    ("name", "snapshot"),
    [
        ("unused-parameter-pytest", f"test_s[4] ({FILE})"),
        ("unused-parameter-command", f"test_s[4] ({FILE})"),
        ("unused-nodes", f"test_s[4] ({FILE})"),
        ("unused-retry", f"test_s[4] ({FILE})"),
        ("unused-file-pytest", "test (__snapshots__/test_gone.ambr)"),
        ("unused-file-command", "test (__snapshots__/test_gone.ambr)"),
    ],
)
def test_a_snapshot_that_no_test_uses_fails_the_job(run, name, snapshot):
    job = run.job(f"main/{name}")
    assert job["outcome"] == "failed"
    assert f"no test uses 1 snapshot: {snapshot}" in job["reason"]


@pytest.mark.parametrize("name", ["update-pytest", "update-command", "update-retry"])
def test_an_update_leaves_what_plain_pytest_would(run, module_project, name):
    assert run.outcomes[f"main/{name}"] in ("passed", "flaky")
    assert names_in(module_project / name / FILE) == ALL_FOUR
    assert len(list((module_project / name / FILE).parent.iterdir())) == 1


@in_both_modes
def test_inline_snapshot_rewrites_in_one_worker_and_trims_only_with_all_tests(run, mode):
    assert (run.outcomes[f"main/inline-trim-{mode}"], notes(run, f"main/inline-trim-{mode}")) == (
        "passed",
        ["1 trim", "1 trim"],
    )
    assert [note.split()[1] for note in notes(run, f"main/inline-report-{mode}")] == ["disable", "disable"]
    assert notes(run, "main/inline-retry") == ["1 fix,trim", "1 fix,trim", "1 fix"]


def test_shards_update_one_file_at_once_and_the_merge_finds_what_is_unused(project):
    write_tests(project, "test_it.py", TESTS)
    project.write(FILE, amber({"test_s[4]": 4}))
    configure(project, {"main": {"unit": syrupy_job()}})
    updates = [project.start("run", "--shard", f"{index}/2", "--", "--snapshot-update") for index in (1, 2)]
    for update in updates:
        update.wait(expect=0)
    assert names_in(project / FILE) == [*ALL_FOUR, "test_s[4]"]

    for snapshots, code in ((5, 1), (4, 0)):
        project.write(FILE, recorded(snapshots)[FILE])
        for index in (1, 2):
            project.run("--shard", f"{index}/2", "--out", f"../parts/{index}", expect=0)
        merged = project.lanes("merge", "../parts", "--out", "../whole", expect=code)
        assert ("no test uses 1 snapshot: test_s[4]" in merged.output) == bool(code)


def test_the_lanes_of_a_split_use_the_snapshots_together(project):
    write_tests(project, "test_it.py", TESTS)
    project.write(FILE, recorded(5)[FILE])
    lanes = {lane: {"unit": syrupy_job(suite="all")} for lane in ("main", "slow")}
    configure(project, lanes, all={"runner": "pytest", "split": {"slow": "*[0]", "main": "rest"}})
    run = project.run(expect=1)
    assert set(run.outcomes.values()) == {"passed"}
    [problem] = run.result["problems"]
    assert "no test uses 1 snapshot: test_s[4]" in problem


@in_both_modes
def test_failed_updates_only_its_own_snapshots(project, mode):
    write_tests(project, "test_it.py", TESTS.replace("assert x ==", "assert (x or 7) =="))
    project.write(FILE, recorded(4)[FILE])
    configure(project, {"main": {"unit": syrupy_job(workers=2, worker_mode=mode)}})
    project.run(expect=1)
    assert counts(project.run("--failed", "--", "--snapshot-update", expect=0).result) == {"passed": 1}
    assert names_in(project / FILE) == ALL_FOUR
