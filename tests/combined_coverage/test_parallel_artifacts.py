"""Cells that keep their coverage data as artifacts run together, and each keeps only its own."""

import pytest
from coverage import CoverageData

# Each cell waits until the other has written its data, so the jobs pass only if they run at the same time.
MEET = "touch met-$MATRIX_PART; until test -e met-a -a -e met-b; do sleep 0.02; done"
LINES = {"a": {1, 2, 3, 4, 7, 10}, "b": {1, 4, 5, 6, 7, 10}}


@pytest.mark.parametrize(
    "measure",
    [
        "coverage run use.py $MATRIX_PART",
        "COVERAGE_CORE=ctrace coverage run -p use.py $MATRIX_PART",
        "COVERAGE_FILE=.coverage.$MATRIX_PART coverage run use.py $MATRIX_PART",
    ],
)
def test_cells_overlap_and_keep_their_own_data(measured, measure):
    # The second cell goes on until the first has ended and has copied its data to the checkout.
    measured.jobs(f"""
        unit:
          matrix: {{part: [a, b]}}
          run: {measure}; {MEET}; test $MATRIX_PART = a || until test -e ended; do sleep 0.02; done
          artifacts: [".coverage*"]
          timeout: 60
        ended: {{run: touch ended, needs: unit, matrix: {{part: [a]}}}}
    """)
    run = measured.run("-j", "3", "--fail-fast", expect=0)
    for part, lines in LINES.items():
        [path] = (run.job_folder(f"main/unit[part={part}]") / "artifacts").iterdir()
        data = CoverageData(path)
        data.read()
        assert set(data.lines(str(measured / "lib.py"))) == lines


def test_cached_cells_hit_although_they_share_the_checkouts_data_file(measured):
    measured.jobs("""
        unit: {matrix: {part: [a, b]}, run: coverage run use.py $MATRIX_PART, artifacts: [".coverage*"], cache: true}
    """)
    measured.run(expect=0)
    (measured / ".coverage").unlink()
    assert set(measured.run(expect=0).outcomes.values()) == {"cached"}
    assert (measured / ".coverage").exists()


@pytest.mark.parametrize(
    ("body", "take_turns"),
    [
        ('session.run("pytest", "--cov")', False),
        ('session.run(*tool, "run", "x.py", env={"COVERAGE_FILE": f".coverage.{session.python}"})', False),
        ('session.run(*tool, "run", "x.py"); session.run("mv", ".coverage", "kept")', True),
        ('session.run(*tool, "run", "--append", "x.py")', True),
    ],
)
def test_nox_variants_take_turns_only_if_they_share_a_data_file(project, body, take_turns):
    project.write(
        "noxfile.py",
        f"""
        import lanes, nox
        @lanes.job("main", artifacts=[".coverage*"])
        @nox.session(python=["3.11", "3.12"])
        def tests(session):
            tool = ["python", "-m", "coverage"]
            {body}
        """,
    )
    assert ("take turns" in project.lanes("plan", expect=0).stdout) == take_turns


@pytest.mark.parametrize(("parts", "exit_code", "total"), [("abcd", 0, "100%"), ("abc", 1, "83%")])
def test_a_report_at_the_merge_gets_the_data_of_all_shards(measured, parts, exit_code, total):
    measured.jobs(f"""
        unit: {{run: coverage run -p -m pytest, suite: pytest, artifacts: [".coverage*"], env: {{PARTS: {parts}}}}}
        report: {{run: coverage combine && coverage report --fail-under=100, after: unit}}
    """)
    for shard in (1, 2):
        measured.run("--shard", f"{shard}/2", "--out", f"../part{shard}", expect=0)
        for path in measured.root.glob(".coverage.*"):  # The merge runs on another machine.
            path.unlink()
    merge = measured.lanes("merge", "../part1", "../part2", "--out", "../all", "--finish", expect=exit_code)
    assert total in merge.log("main/report")


def test_variants_that_notify_a_report_run_together_and_it_gets_their_data(measured):
    measured.write(
        "noxfile.py",
        f"""
        import glob, nox
        nox.options.default_venv_backend = "none"

        @nox.session
        @nox.parametrize("part", ["a", "b"])
        def unit(session, part):
            session.run("coverage", "run", "-p", "use.py", dict(a="ac", b="bd")[part])
            session.run("sh", "-c", {MEET!r}, env=dict(MATRIX_PART=part))
            session.notify("report")

        @nox.session(default=False)
        def report(session):
            if glob.glob(".coverage.*"):
                session.run("coverage", "combine")
            session.run("coverage", "report", "--fail-under=100")
        """,
    )
    measured.jobs("unit: {nox: unit, timeout: 60}")
    assert measured.run("-j", "2", expect=0).outcomes["main/report"] == "passed"


@pytest.mark.parametrize("variables", ["{}", "{COVERAGE_FILE: .coverage}"], ids=["private file", "in the checkout"])
def test_a_report_at_the_merge_does_not_take_the_data_of_an_earlier_run(measured, variables):
    measured.jobs(f"""
        unit: {{run: coverage run -m pytest, suite: pytest, env: {{PARTS: abcd}}}}
        report: {{run: coverage report --fail-under=100, after: unit, env: {variables}}}
    """)
    measured.run(expect=0)
    (measured / ".coverage").rename(measured / "../earlier")
    for shard in (1, 2):
        measured.run("--shard", f"{shard}/2", "--out", f"../part{shard}", expect=0)
    for path in measured.root.glob(".coverage*"):  # The merge runs on another machine, which has the earlier data.
        if path.name != ".coveragerc":
            path.unlink()
    (measured / "../earlier").rename(measured / ".coverage")

    merge = measured.lanes("merge", "../part1", "../part2", "--out", "../all", "--finish", expect=1)
    assert "No data to report" in merge.log("main/report")
