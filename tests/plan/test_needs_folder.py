"""The folders in $LANES_NEEDS follow from the definitions, whatever a run selects."""

import pytest

JOBS = """
    tests: {matrix: {py: [a, b]}, run: 'touch "data.$MATRIX_PY"', artifacts: "data.${{ matrix.py }}"}
    single: {matrix: {py: [a]}, run: 'touch "one.$MATRIX_PY"', artifacts: "one.${{ matrix.py }}"}
    listed: {matrix: {py: {from: echo a}}, run: 'touch "listed.$MATRIX_PY"', artifacts: "listed.${{ matrix.py }}"}
    alike: {matrix: {py: [a], path: [x/y, x-y]}, run: touch alike, artifacts: alike}
    flagged: {matrix: {py: [a, b], include: [{py: a, flag: x}]}, run: touch flagged, artifacts: flagged}
    gather: {after: [tests, single, listed, alike], run: 'test -z "${BREAK:-}"'}
    paired: {matrix: {py: [a, b]}, needs: [tests, flagged], run: "true"}
    """
GATHERED = {
    "tests/py-a/data.a",
    "tests/py-b/data.b",
    "single/py-a/one.a",
    "listed/py-a/listed.a",
}


def received(run, id):
    return {artifact["path"] for artifact in run.job(id)["received"]}


def test_the_layout_is_the_same_for_every_selection(project):
    project.jobs(JOBS)
    whole = project.run(env={"BREAK": "1"}, expect=1)
    gathered = received(whole, "main/gather")
    assert len(gathered - GATHERED) == 2  # those of `alike`
    assert gathered > GATHERED
    assert received(whole, "main/paired[py=a]") == {"tests/data.a", "flagged/flagged"}

    assert received(project.run("--failed", expect=0), "main/gather") == gathered

    picked = project.run("--matrix", "py=a", "--matrix", "path=x-y", expect=0)
    assert len(received(picked, "main/gather")) == 4
    assert received(picked, "main/gather") < gathered
    assert received(picked, "main/paired[py=a]") == received(whole, "main/paired[py=a]")

    project.run("--shard", "1/1", "--out", "../parts/1", expect=0)
    merged = project.lanes("merge", "../parts", "--finish", "--out", "../merged", expect=0)
    assert received(merged, "main/gather") == gathered


def test_jobs_of_one_name_in_two_lanes_keep_their_folders_when_one_is_left_out(project):
    project.write(
        "lanes.yaml",
        """
        lanes:
          new: {jobs: {build: {run: touch new, artifacts: new}}}
          old: {jobs: {build: {run: touch old, artifacts: old, matrix: {v: [1, 2], exclude: [{v: 2}]}}}}
          main: {jobs: {ship: {run: "true", after: [new/build, old/build]}}}
          other: {jobs: {any: {run: "true", matrix: {v: [2]}}}}
        """,
    )
    assert received(project.run(expect=0), "main/ship") == {"build/new-build/new", "build/v-1/old"}
    assert received(project.run("--matrix", "v=2", expect=0), "main/ship") == {"build/new-build/new"}


def test_each_nox_variant_has_a_folder_unless_the_job_names_one(project):
    project.write(
        "noxfile.py",
        """
        import nox, pathlib

        @nox.session(python=False)
        @nox.parametrize("n", [nox.param(1, id="a"), nox.param(2, id="b")])
        def build(session, n):
            pathlib.Path("made").write_text(str(n))
        """,
    )
    project.jobs("""
        build: {nox: build, artifacts: made}
        all: {needs: build, run: "true"}
        one: {needs: build(a), run: "true"}
        """)
    run = project.run("main/build(a)", "main/all", "main/one", expect=0)
    assert received(run, "main/all") == {"build/a/made", "build/b/made"}
    assert received(run, "main/one") == {"build/made"}


@pytest.mark.parametrize("name", ["a" * 300, "é" * 200], ids=["ascii", "accents"])
def test_a_job_whose_name_is_too_long_for_a_folder_can_be_needed(project, name):
    project.jobs(
        f"{name}: {{run: echo made > file, artifacts: file}}\nb: {{run: cat $LANES_NEEDS/*/file, needs: {name}}}"
    )
    assert project.run(expect=0).log("main/b") == "made\n"


def test_only_a_cell_that_can_have_artifacts_gets_a_subfolder(project):
    project.jobs("""
        plain: {run: "true"}
        checks: {matrix: {py: [a, b]}, run: "true"}
        builds: {matrix: {py: [a, b]}, run: "false", artifacts: "never.${{ matrix.py }}", allow_failure: true}
        gather: {needs: [plain, checks], after: builds, run: 'cd "$LANES_NEEDS"; find * > "$LANES_JOB_DIR/found"'}
        """)
    found = (project.run(expect=0).job_folder("main/gather") / "found").read_text().split()
    assert sorted(found) == ["builds", "builds/py-a", "builds/py-b", "checks", "plain"]
