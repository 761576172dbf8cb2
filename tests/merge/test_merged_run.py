"""Real runs merge only if together they did all of the work, on the same files."""

import json

import pytest

from tests.runners.support import QUICK


def merge(project, *arguments, expect):
    return project.lanes("merge", "../inputs", "--out", "../merged", *arguments, expect=expect)


@pytest.mark.parametrize(
    ("env", "shown"),
    [
        ({"PYTEST_ADDOPTS": "-k test_ok"}, "$PYTEST_ADDOPTS"),
        ({"LANES_FILTER": "*test_ok"}, "$LANES_FILTER=*test_ok"),
    ],
)
def test_a_run_that_a_variable_has_narrowed_says_so_and_does_not_merge(project, tmp_path, env, shown):
    project.write("test_x.py", "def test_ok(): pass\ndef test_broken(): assert False")
    project.jobs("unit: {run: [pytest], suite: pytest}")
    summary = tmp_path / "summary.md"
    run = project.run("--ci=github", "--out", "../inputs", env=QUICK | env | {"GITHUB_STEP_SUMMARY": summary}, expect=0)
    assert f"narrowed by {shown}" in run.output
    assert shown in summary.read_text()
    assert shown in merge(project, expect=1).output


@pytest.mark.parametrize(
    ("addopts", "keys", "narrowed"),
    [
        ("-q -k 'not slow'", "", True),
        ("-xkfast", "", True),
        ("--deselect=tests/test_a.py", "", True),
        ("--last-failed", "", True),
        ("-o testpaths=tests", "", True),
        ("-q tests/test_a.py::test_one", "", True),
        ("-q --color=yes -n 2 --cov tests -p no:cacheprovider -o junit_family=xunit2 --maxfail 1", "", False),
        ("-k fast", ", env: {PYTEST_ADDOPTS: -m unit}", False),
    ],
)
def test_a_job_without_the_plugin_is_narrowed_by_the_same_options(project, addopts, keys, narrowed):
    project.write("tests/test_a.py", "")
    project.jobs(f"unit: {{run: 'true'{keys}}}")
    run = project.run(env={"PYTEST_ADDOPTS": addopts}, expect=0)
    assert run.result["scope"]["narrowed"] == ([f"$PYTEST_ADDOPTS ({addopts})"] if narrowed else [])


def test_a_job_without_the_plugin_is_narrowed_by_what_failed_last(project):
    project.write("test_x.py", "def test_a(): pass\ndef test_b(): assert False")
    project.jobs("unit: {run: pytest --lf}")
    assert project.run(env=QUICK, expect=1).result["scope"]["narrowed"] == []
    project.write("test_x.py", "def test_a(): assert 0\ndef test_b(): pass")
    assert project.run(env=QUICK, expect=0).result["scope"]["narrowed"] == ["pytest's --lf cache"]
    assert project.run(env=QUICK, expect=1).result["scope"]["narrowed"] == []


@pytest.mark.parametrize(("second", "code"), [("echo 1 > v", 0), ("echo 2 > v", 1), ("git checkout v", 1), ("rm v", 1)])
def test_shards_have_to_start_from_the_same_uncommitted_changes(project, second, code):
    project.write("v", "0\n")
    project.jobs("a: {run: 'true'}\nb: {run: 'true'}")
    project.commit()
    project.write("v", "1\n")
    project.run("--shard=1/2", "--out", "../inputs/1", expect=0)
    project.start("-c", f"{second}; touch untracked", program=["sh"]).wait(0)
    project.run("--shard=2/2", "--out", "../inputs/2", expect=0)
    assert ("different uncommitted changes to v." in merge(project, expect=code).output) == bool(code)


def test_a_change_inside_a_submodule_counts_too(project, new_project):
    library = new_project("library")
    library.write("v", "0")
    library.commit()
    project.jobs("a: {run: 'true'}\nb: {run: 'true'}")
    project.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.root)
    project.commit()
    for shard in (1, 2):
        project.write("library/v", str(shard))
        project.run(f"--shard={shard}/2", "--out", f"../inputs/{shard}", expect=0)
    assert "changes to library." in merge(project, expect=1).output


def test_finish_needs_the_same_changes_as_the_shards_had_apart_from_the_timings(project):
    project.write("v", "0")
    project.write("lanes-timings.json", "{}")
    project.jobs("a: {run: 'true'}\nreport: {run: 'true', after: a}")
    project.commit()
    project.run("--shard=1/1", "--out", "../inputs", expect=0)
    merge(project, "--finish", "--save-timings", expect=0)
    project.write("v", "1")
    assert "other uncommitted changes" in merge(project, "--finish", expect=2).output


def test_runs_with_matrix_merge_once_they_cover_every_cell(project):
    project.jobs("lint: {run: 'true'}\nunit: {run: 'true', matrix: {db: [a, b, c]}}")
    project.run("--matrix=db=a", "--matrix=db=b", "--out", "../inputs/ab", expect=0)
    assert "none of them has main/unit[db=c]" in merge(project, expect=1).output
    project.run("--matrix=db=c", "--shard=1/2", "--out", "../inputs/c1", expect=0)
    assert "Missing shard of lane main on " in merge(project, expect=1).output
    project.run("--matrix=db=c", "--shard=2/2", "--out", "../inputs/c2", expect=0)
    assert sorted(merge(project, expect=0).outcomes) == ["main/lint", *(f"main/unit[db={db}]" for db in "abc")]


def test_a_job_that_fails_beside_one_cell_is_not_replaced_by_its_pass_beside_another(project):
    project.jobs("lint: {run: 'test -z $BREAK'}\nunit: {run: 'true', matrix: {db: [a, b]}}")
    project.run("--matrix=db=a", "--out", "../inputs/a", env={"BREAK": "1"}, expect=1)
    project.run("--matrix=db=b", "--out", "../inputs/b", expect=0)
    assert merge(project, expect=1).outcomes["main/lint"] == "failed"


def test_the_merge_runs_a_job_again_that_saw_only_some_cells(project):
    project.jobs("""
        unit: {run: 'touch $MATRIX_DB.txt', matrix: {db: [a, b]}, artifacts: ['${{ matrix.db }}.txt']}
        compare: {run: 'test $(find "$LANES_NEEDS"/ -follow -name "*.txt" | wc -l) = 2', needs: unit}
        publish: {run: 'true', needs: compare}
        """)
    for db in "ab":
        project.run(f"--matrix=db={db}", "--out", f"../inputs/{db}", expect=1)
    assert "main/compare, main/publish" in merge(project, expect=1).result["problems"][0]
    finished = merge(project, "--finish", expect=0)
    assert finished.outcomes.keys() == {"main/unit[db=a]", "main/unit[db=b]", "main/compare", "main/publish"}
    assert "main/compare (failed)" in finished.result["notes"][0]

    for path in project.root.parent.glob("inputs/*/result.json"):
        result = json.loads(path.read_text())
        result["scope"]["os"] = "other"
        path.write_text(json.dumps(result))
    assert "cannot replace that" in merge(project, "--finish", expect=1).result["problems"][0]


def test_runs_with_matrix_do_not_merge_if_the_cells_are_not_known(project):
    project.jobs("unit: {run: 'true', matrix: {db: {from: 'echo a; echo b; echo c'}}}")
    for db in "ab":
        project.run(f"--matrix=db={db}", "--out", f"../inputs/{db}", expect=0)
    assert "is a filtered run (--matrix=db=b)" in merge(project, expect=1).output
