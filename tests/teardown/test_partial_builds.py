"""`artifacts.unchanged`: what becomes of the matches that an attempt did not write."""

import os

import pytest

from tests.support import tool

MAKEFILE = "all: dist/a dist/b\ndist/%: src/%\n\tmkdir -p dist; cp $< $@\n"


def names(job):
    return [artifact["path"] for artifact in job["artifacts"]]


def half_built(project, folder, stale=("a",)):
    """Make a project for `make` that was built before, with the `stale` targets out of date."""
    tool("make")
    project.write(f"{folder}/Makefile", MAKEFILE)
    for name in "ab":
        os.utime(project.write(f"{folder}/src/{name}", name), (2000, 2000))
        built = 1000 if name in stale else 3000
        os.utime(project.write(f"{folder}/dist/{name}", "old"), (built, built))


def test_half_a_build_is_handed_on_only_by_choice(project):
    for folder in ("needed", "awaited", "alone", "keep", "drop", "failing", "copied"):
        half_built(project, folder)
    half_built(project, "idle", stale=())
    project.jobs("""
        needed: {run: make -C needed, artifacts: needed/dist/*}
        awaited: {run: make -C awaited, artifacts: awaited/dist}
        idle: {run: make -C idle, artifacts: idle/dist/*}
        copied: {run: make -C copied, artifacts: copied/dist/*, workspace: copy}
        failing: {run: make -C failing; false, artifacts: failing/dist/*}
        alone: {run: make -C alone, artifacts: alone/dist/*}
        keep: {run: make -C keep, artifacts: {paths: keep/dist/*, unchanged: keep}}
        drop: {run: make -C drop, artifacts: {paths: drop/dist/*, unchanged: drop}}
        ship: {run: "true", needs: [needed, idle, copied, failing]}
        report: {run: "true", needs: [keep, drop], after: awaited}
        """)
    run = project.run(expect=1)
    assert {id.removeprefix("main/"): outcome for id, outcome in run.outcomes.items()} == {
        **dict.fromkeys(["needed", "awaited", "idle", "copied"], "error"),
        **dict.fromkeys(["alone", "keep", "drop", "report"], "passed"),
        "failing": "failed",
        "ship": "blocked",
    }
    reason = run.job("main/needed")["reason"]
    assert "without needed/dist/b," in reason
    assert '`artifacts: {paths: ["needed/dist/*"], unchanged: keep}`' in reason
    assert "unchanged: drop" in reason
    assert "idle/dist/a, idle/dist/b" in run.job("main/idle")["reason"]
    assert names(run.job("main/needed")) == ["needed/dist/a"]
    [note] = run.job("main/alone")["notes"]
    assert note.endswith("did not write them: alone/dist/b")
    assert (names(run.job("main/keep")), run.job("main/keep")["notes"]) == (["keep/dist/a", "keep/dist/b"], [])
    assert (names(run.job("main/drop")), run.job("main/drop")["notes"]) == (["drop/dist/a"], [])
    assert "keep/keep/dist/b" in [artifact["path"] for artifact in run.job("main/report")["received"]]


@pytest.mark.parametrize(
    ("consumer", "arguments"),
    [
        ("needs: build", ["main/build"]),
        ("needs: build, after: lint", ["--shard", "1/1"]),
        ("needs: [build], matrix: {v: {from: echo 1}}", ["main/build"]),
    ],
    ids=["not selected", "deferred to the merge", "cells unknown"],
)
def test_the_job_that_needs_it_counts_even_if_it_does_not_run_here(project, consumer, arguments):
    half_built(project, ".")
    project.jobs(f"build: {{run: make, artifacts: dist}}\nlint: {{run: date}}\nship: {{run: date, {consumer}}}")
    run = project.run(*arguments, expect=1)
    assert run.outcomes["main/build"] == "error"
    assert "main/ship" not in run.outcomes


def test_a_retry_that_builds_only_the_rest_is_a_partial_build(project):
    script = "mkdir -p $0; touch $0/$LANES_ATTEMPT; test $LANES_ATTEMPT = 2"
    project.jobs(f"""
        asks: {{run: [sh, -c, '{script}', a], retries: 1, artifacts: a}}
        keeps: {{run: [sh, -c, '{script}', b], retries: 1, artifacts: {{paths: b, unchanged: keep}}}}
        ship: {{run: "true", needs: [asks, keeps]}}
        """)
    run = project.run(expect=1)
    assert (run.outcomes["main/asks"], run.outcomes["main/keeps"]) == ("error", "flaky")
    assert names(run.job("main/keeps")) == ["b/1", "b/2"]
    assert os.listdir(run.job_folder("main/keeps") / "attempts/1/artifacts/b") == ["1"]


def test_files_with_another_explanation_are_only_named(project):
    project.write("dist/README", "tracked")
    project.jobs("""
        wheel: {run: touch dist/app-1.1-py3-none-any.whl, artifacts: dist/*}
        sdist: {run: touch dist/app-1.1.tar.gz, artifacts: dist/*}
        copy: {run: touch dist/copied, artifacts: dist/*, workspace: copy}
        docs: {run: touch dist/manual.pdf, artifacts: dist/*.pdf, opt_in: DOCS}
        ship: {run: "true", needs: [wheel, sdist, copy]}
        """)
    project.commit()
    for name in ("app-1.0-py3-none-any.whl", ".gitignore", "manual.pdf"):
        project.write(f"dist/{name}", "")
    (project / "dist/app-1.0-py3-none-any.whl").rename(project / "older")
    for _ in range(2):  # the second time, each finds what the others wrote in the first run
        run = project.run("--out", "../out", "-j1", expect=0)
    (project / "older").rename(project / "dist/app-1.0-py3-none-any.whl")
    run = project.run("main/wheel", expect=0)
    assert names(run.job("main/wheel")) == ["dist/app-1.1-py3-none-any.whl"]
    assert "dist/README, dist/app-1.0-py3-none-any.whl, dist/app-1.1.tar.gz" in " ".join(run.job("main/wheel")["notes"])


def test_a_jobs_own_earlier_output_is_never_taken_for_another_jobs(project):
    half_built(project, ".", stale="ab")
    others = """
        other: {run: chmod -R u+w dist, artifacts: dist/*, after: build}
        narrow: {run: date, artifacts: dist/b, opt_in: NEVER}
        ship: {run: date, needs: build}
        """
    project.jobs(f"\n        build: {{run: make, artifacts: dist/*}}{others}")
    project.run(expect=0)
    for _ in range(2):
        assert "without dist/a, dist/b," in project.run("main/build", expect=1).job("main/build")["reason"]
    project.jobs("renamed: {run: make, artifacts: dist/*}\nship: {run: date, needs: renamed}")
    assert project.run(expect=1).outcomes["main/renamed"] == "error"


def test_each_glob_that_matches_nothing_is_named(project):
    project.jobs("a: {run: mkdir dist; touch dist/a, artifacts: [dist/*, dsit/*]}")
    assert project.run(expect=0).job("main/a")["notes"] == ["it wrote no file that matches its artifacts: dsit/*"]


def test_a_build_is_not_handed_on_without_what_its_links_lead_to(project):
    project.write("../store/lib.so", "built")
    project.write("build", "mkdir $1; touch $1/app; ln -s $2 $1/link")
    project.jobs("""
        file: {run: sh build a ../../store/lib.so, artifacts: a}
        folder: {run: sh build b ../../store, artifacts: {paths: b/*, unchanged: drop}}
        deep: {run: sh build e ../../store, artifacts: [e/app, e/*/*.so]}
        inside: {run: sh build c app, artifacts: c}
        alone: {run: sh build d ../../store/lib.so, artifacts: d}
        ship: {run: "true", needs: [file, folder, deep, inside]}
        """)
    run = project.run(expect=1)
    assert list(run.outcomes.values()) == ["error", "error", "error", "passed", "passed", "blocked"]
    assert "without a/link." in run.job("main/file")["reason"]
    assert "without e/link/lib.so." in run.job("main/deep")["reason"]
    assert "d/link was not kept" in run.job("main/alone")["notes"][0]
