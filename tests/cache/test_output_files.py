"""What jobs hand to each other through the checkout."""

import sys

import pytest

from tests.cache.support import notes, rerun, warm


@pytest.mark.parametrize("keys", ["cache: true", "inputs: lanes.yaml, trust_inputs: true"])
def test_what_a_needed_job_wrote_counts_in_an_ignored_folder_and_once_it_is_up_to_date(bare, keys):
    bare.write(".gitignore", "out/\n*.log")
    bare.write("../download", "good")
    bare.jobs(f"""
        build: {{run: mkdir -p out; cmp -s ../download out/a || cp ../download out/a}}
        between: {{run: 'true', needs: build}}
        a: {{run: cat out/* | grep good; date +%N > a.log, needs: between, {keys}}}
        """)
    bare.commit()
    bare.run(expect=0)
    bare.write("other.log", "")
    assert rerun(bare.run(expect=0)) == ["between", "build"]
    bare.write("../download", "bad")
    bare.write("out/a", "bad")  # So the job has nothing to write.
    assert "out/a from main/build changed" in notes(bare.run(expect=1))


@pytest.mark.parametrize("declared", [", artifacts: out", ""])
def test_a_later_job_never_reads_the_build_of_another_source(bare, declared):
    bare.write(".gitignore", "out/")
    # The quotes keep Lanes from learning of the folder by its name in the command.
    bare.jobs(f"""
        a: {{run: rm -rf out; cp -r src o''ut, cache: true{declared}}}
        test: {{run: cat out/*, needs: a}}
        """)

    def build():
        run = bare.run(expect=0)
        return run.log("main/test"), notes(run).removeprefix("cache miss: its ").partition(" ")[2]

    bare.write("src/one", "1")
    build()
    assert build() == ("1", "")
    bare.write("src/one", "2")
    build()
    bare.write("src/one", "1")
    assert build() == ("1", "out/one changed")
    bare.write("src/two", "2")
    build()
    (bare / "src/two").unlink()
    assert build() == ("1", "out/two is new")
    (bare / "out/one").unlink()
    assert build() == ("1", "out/one is gone")


def test_undeclared_outputs_matter_only_when_a_job_waits_for_them(bare):
    bare.write(".gitignore", "out")
    bare.jobs("a: {run: echo 1 > out, cache: true}\nb: {run: cat out, needs: a}")
    bare.run("main/a", expect=0)
    assert rerun(bare.run(expect=0)) == ["b"]
    (bare / "out").unlink()
    assert rerun(bare.run("main/a", expect=0)) == []
    assert rerun(bare.run(expect=0)) == ["a", "b"]


def test_a_job_is_not_blamed_for_what_a_job_beside_it_declares(bare, unobserved):
    bare.write(".gitignore", "dist")
    bare.jobs("""
        a: {run: 'touch ../started; until test -e ../built; do sleep 0.02; done', cache: true}
        b: {run: 'true', needs: a, cache: true}
        build:
          run: until test -e ../started; do sleep 0.02; done; mkdir -p dist; date +%N > dist/wheel; touch ../built
          artifacts: dist
        """)
    bare.run("-j2", expect=0)
    assert rerun(bare.run("-j2", expect=0)) == ["build"]


def test_cells_that_share_a_glob_of_artifacts_do_not_make_each_other_miss(bare):
    bare.jobs("""
        a:
          matrix: {name: [x, y]}
          run: mkdir -p dist; date +%N > dist/$MATRIX_NAME
          artifacts: dist/*
          cache: true
        """)
    warm(bare)


def test_a_job_that_writes_an_undeclared_file_is_told_what_to_do(bare):
    bare.jobs("a: {run: date > stamp, cache: true}")
    advice = (
        "not cached: stamp changed while the job ran. If a job writes there, list it in 'artifacts' or in .gitignore"
    )
    assert advice in notes(bare.run(expect=0))


def test_a_later_job_gets_the_coverage_data_of_each_hit_and_no_other(project):
    for name in ("x", "y", "stale"):
        project.write(f"{name}.py", "pass")
    project.jobs("""
        a: {matrix: {name: [x, y]}, run: coverage run -p $MATRIX_NAME.py, cache: true}
        report: {run: coverage combine -q; coverage report, needs: a}
        """)

    def reported(run):
        return [line.split()[0] for line in run.log("main/report").splitlines() if ".py" in line]

    assert reported(project.run(expect=0)) == ["x.py", "y.py"]
    project.lanes("run", "-p", "stale.py", program=[sys.executable, "-m", "coverage"], expect=0)
    hit = project.run(expect=0)
    assert (rerun(hit), reported(hit)) == (["report"], ["x.py", "y.py"])


def test_a_job_that_reads_coverage_data_misses_when_the_data_differs(project):
    project.write("app.py", "import os\nif os.path.exists('../' + 'all'):\n    print()")
    project.write("../all", "")
    project.jobs("""
        measure: {run: coverage run app.py}
        a: {run: coverage report --fail-under 100, needs: measure, cache: true}
        """)
    project.run(expect=0)
    assert rerun(project.run(expect=0)) == ["measure"]
    (project / "../all").unlink()
    assert notes(project.run(expect=1)) == "cache miss: the coverage data of main/measure changed"


def test_a_lone_coverage_report_depends_on_the_data_in_the_checkout(project):
    project.write("app.py", "import sys\nif sys.argv[1:]:\n    print()")
    project.jobs("a: {run: coverage report --fail-under 100, cache: true}")
    project.lanes("run", "app.py", "all", program=[sys.executable, "-m", "coverage"], expect=0)
    warm(project)
    project.lanes("run", "app.py", program=[sys.executable, "-m", "coverage"], expect=0)
    assert notes(project.run(expect=1)) == "cache miss: .coverage changed"
