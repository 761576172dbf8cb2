"""The top-level `coverage` key."""

import shutil
from xml.etree import ElementTree

import pytest

from lanes.combined_coverage.record import RECORD

KEY = "coverage: {fail_under: 100}"
HALVES = """
first: {run: coverage run use.py ab}
second: {run: coverage run use.py cd}
"""


def verdict(run):
    coverage = run.result["coverage"]
    return round(coverage["percent"]), coverage["verdict"]


def test_data_from_every_kind_of_job_is_mapped_to_the_checkouts_file(measured):
    measured.write("Makefile", "all:\n\tPYTHONPATH=. coverage run use.py d\n")
    measured.jobs(
        """
        copy: {run: coverage run -p use.py a, workspace: copy}
        workers: {run: pytest --cov, suite: pytest, workers: 2, worker_mode: command, env: {PARTS: b}}
        installed:
          run: |
            mkdir -p $TMPDIR/site-packages && cp lib.py use.py $TMPDIR/site-packages
            coverage run --data-file=$TMPDIR/data $TMPDIR/site-packages/use.py c
        without-hook: {run: make}
        """,
        top=KEY,
    )
    run = measured.run("--out", "out", expect=0)
    assert verdict(run) == (100, "met")
    [file] = ElementTree.parse(run.folder / "coverage.xml").iter("class")
    assert (file.get("filename"), file.get("line-rate")) == ("lib.py", "1")
    measured.run("main/copy", "--out", "out", expect=0)  # The folder can be used again.


@pytest.mark.parametrize("command", ["pytest --cov", "coverage run -m pytest"])
def test_the_data_of_workers_inside_pytest_counts(measured, command):
    measured.jobs(f"unit: {{run: {command}, suite: pytest, workers: 2}}", top=KEY)
    assert verdict(measured.run(expect=0)) == (100, "met")


def test_an_earlier_runs_data_never_counts(measured):
    measured.jobs("old: {run: coverage run use.py abcd; coverage run -p use.py abcd}")
    measured.run(expect=0)
    measured.jobs("new: {run: coverage run --append use.py ab; coverage combine --append}", top=KEY)
    run = measured.run(expect=1)
    assert (verdict(run), run.result["outcome"]) == ((67, "missed"), "failed")
    assert run.result["coverage"]["files"][0]["missing"] == "8-9, 11-12"

    measured.jobs("old: {run: coverage run use.py ab}")
    measured.run(expect=0)
    measured.jobs("new: {run: python -E -m coverage run --append use.py cd}", top=KEY)
    assert "added to a data file of an earlier run" in measured.run(expect=1).result["problems"][0]


def test_a_cached_job_brings_its_data_but_no_pass_from_before_the_key_is_reused(measured):
    jobs = "unit: {run: coverage run use.py abcd, inputs: ['*.py'], trust_inputs: true}"
    measured.jobs(jobs)
    measured.run(expect=0)
    measured.jobs(jobs, top=KEY)
    for outcome in ("passed", "cached"):
        run = measured.run(expect=0)
        assert (run.outcomes["main/unit"], verdict(run)) == (outcome, (100, "met"))


def test_the_data_of_a_cached_job_does_not_count_for_a_file_that_has_changed(measured):
    measured.jobs("unit: {run: coverage run use.py abcd, inputs: [use.py], trust_inputs: true}", top=KEY)
    measured.run(expect=0)
    measured.write("lib.py", "x = 1\n")
    assert "since the cached pass of main/unit: lib.py" in measured.run(expect=1).result["problems"][0]


def test_the_projects_own_threshold_and_rounding_apply_to_the_total_and_not_to_each_job(measured):
    measured.jobs(
        "unit: {run: coverage run use.py $MATRIX_PART; coverage report, matrix: {part: [a, bc]}}", top="coverage: true"
    )
    measured.write(".coveragerc", "[run]\ninclude = lib.py\nrelative_files = true\n[report]\nfail_under = 83\n")
    assert verdict(measured.run(expect=0)) == (83, "met")
    measured.write(".coveragerc", "[run]\ninclude = lib.py\n[report]\nfail_under = 83.4\nprecision = 1\n")
    run = measured.run(expect=1)
    assert (verdict(run), run.result["coverage"]["display"]) == ((83, "missed"), "83.3")


def test_a_threshold_that_a_plugin_sets_applies_to_the_total_too(measured):
    measured.write(
        "strict.py",
        """
        import coverage
        class Strict(coverage.CoveragePlugin):
            def configure(self, config):  # This is what covdefaults does.
                config.set_option("report:fail_under", config.get_option("report:fail_under") or 100)
        def coverage_init(registry, options):
            registry.add_configurer(Strict())
        """,
    )
    measured.write("pyproject.toml", '[tool.coverage.run]\ninclude = ["lib.py"]\nplugins = ["strict"]\n')
    (measured / ".coveragerc").unlink()
    measured.jobs(
        """
        first: {run: coverage run use.py ab && coverage report}
        second: {run: python -m pytest --cov --cov-config=pyproject.toml, env: {PARTS: cd}}
        """,
        top="coverage: true",
    )
    assert verdict(measured.run(expect=0)) == (100, "met")


def test_a_threshold_in_a_flag_or_in_other_settings_stays_with_its_job(measured):
    measured.write("other.ini", "[run]\ninclude = lib.py\n[report]\nfail_under = 90\n")
    measured.jobs(
        """
        flag: {run: coverage run use.py ab && coverage report --fail-under=90}
        variable: {run: coverage run use.py cd && coverage report, env: {COVERAGE_RCFILE: other.ini}}
        """,
        top=KEY,
    )
    assert measured.run(expect=1).outcomes == {"main/flag": "failed", "main/variable": "failed"}


def test_ignore_errors_drops_only_a_file_that_no_job_could_run(measured):
    measured.write(".coveragerc", "[run]\nsource = .\nomit = use.py, test_it.py\n[report]\nignore_errors = true\n")
    measured.write("template.py", "{{ code }} = {% x %}\n")
    measured.jobs("unit: {run: coverage run use.py abcd}", top=KEY)
    assert verdict(measured.run(expect=0)) == (100, "met")
    # To Lanes' Python, the file now looks like one with newer syntax.
    measured.write("use.py", "import lib\nexec(compile('x = 1', 'template.py', 'exec'))\n")
    assert "Couldn't parse" in measured.run(expect=1).result["problems"][0]


def test_a_config_that_is_edited_during_the_run_does_not_change_what_is_judged(measured):
    measured.write(
        "lanes.yaml",
        f"""
        {KEY}
        lanes:
          main: {{jobs: {{unit: {{run: "coverage run use.py a; echo [ > lanes.yaml"}}}}}}
          style: {{jobs: {{lint: {{run: "true"}}}}}}
        """,
    )
    assert verdict(measured.run("main", expect=1)) == (50, "missed")


def test_a_lower_threshold_in_the_key_does_not_lift_a_jobs_own(measured):
    measured.write(".coveragerc", "[run]\ninclude = lib.py\n[report]\nfail_under = 100\n")
    measured.jobs("unit: {run: coverage run use.py abc; coverage report}", top="coverage: {fail_under: 50%}")
    assert measured.run(expect=1).outcomes == {"main/unit": "failed"}


@pytest.mark.parametrize(
    ("arguments", "partial"),
    [
        (["main"], "the run lacks other/rest"),
        (["main/unit"], "the run has only some of the jobs"),
        (["--for-merge"], "`lanes merge` judges the total"),
        (["main", "other"], ""),
    ],
)
def test_only_a_run_with_every_measuring_job_is_judged(measured, arguments, partial):
    measured.write(
        "lanes.yaml",
        f"""
        {KEY}
        lanes:
          main: {{jobs: {{unit: {{run: coverage run use.py a}}}}}}
          other: {{jobs: {{rest: {{run: coverage run use.py b}}}}}}
          style: {{jobs: {{lint: {{run: "true"}}}}}}
        """,
    )
    coverage = measured.run(*arguments, expect=0 if partial else 1).result["coverage"]
    assert (coverage["partial"], coverage["verdict"]) == (partial, "not judged" if partial else "missed")


@pytest.mark.parametrize(
    ("jobs", "problem"),
    [
        ("lint: {run: 'true'}", "no job measured any file"),
        (f"{HALVES}dies: {{run: coverage run -m pytest, env: {{CRASH: a}}}}", "data of main/dies is missing"),
        (f"{HALVES}arcs: {{run: coverage run --branch use.py a}}", "main/arcs measured branches"),
    ],
    ids=["no-data", "lost", "mixed"],
)
def test_a_total_that_cannot_be_trusted_is_not_green(measured, jobs, problem):
    measured.jobs(jobs, top=KEY)
    result = measured.run(expect=1).result
    assert result["outcome"] == "error"
    assert problem in result["problems"][0]


def test_another_version_of_a_file_adds_no_coverage(measured):
    measured.jobs(
        """
        unit: {run: coverage run use.py a}
        changed: {run: echo "# changed" >> lib.py; coverage run use.py bcd, workspace: copy}
        """,
        top=KEY,
    )
    run = measured.run(expect=1)
    assert verdict(run) == (50, "missed")
    assert "leaves out what was measured in lib.py" in run.result["notes"][0]


def test_a_merge_judges_the_shards_of_other_checkouts_and_needs_their_data_and_the_sources(measured, tmp_path):
    measured.jobs(HALVES, top=KEY)
    for index in (1, 2):
        checkout = shutil.copytree(measured.root, tmp_path / f"machine-{index}")
        shard = measured.run("--shard", f"{index}/2", "--out", tmp_path / f"runs/{index}", cwd=checkout, expect=0)
        assert verdict(shard) == (67, "not judged")
        shutil.rmtree(checkout)

    def merge(runs, expect, **options):
        return measured.lanes("merge", tmp_path / runs, "--out", tmp_path / f"{runs}-merged", expect=expect, **options)

    merged = merge("runs", expect=0)
    assert verdict(merged) == (100, "met")
    assert (merged.folder / "coverage.xml").exists()
    assert verdict(merge("runs-merged", expect=0)) == (100, "met")

    [problem] = merge("runs", expect=1, cwd=tmp_path).result["problems"]
    assert "the merge needs the project's source files" in problem
    original = (measured / "lib.py").read_bytes()
    measured.write("lib.py", b"def a(): pass\n")
    assert "missing or different" in merge("runs", expect=1).result["problems"][0]
    measured.write("lib.py", original.replace(b"\n", b"\r\n"))
    merge("runs", expect=0)

    [record] = shard.folder.glob(f"jobs/*/{RECORD}")
    record.write_bytes(record.read_bytes()[:20])
    assert "is damaged" in merge("runs", expect=1).result["problems"][0]
    record.unlink()
    assert "is lost" in merge("runs", expect=1).result["problems"][0]


def test_finish_adds_the_data_of_the_jobs_that_it_runs(measured, tmp_path):
    measured.jobs(
        """
        unit: {run: pytest --cov, suite: pytest, env: {PARTS: abc}}
        last: {run: coverage run use.py d, after: unit}
        """,
        top=KEY,
    )
    for index in (1, 2):
        measured.run("--shard", f"{index}/2", "--out", tmp_path / f"runs/{index}", expect=0)
    merged = measured.lanes("merge", tmp_path / "runs", "--out", tmp_path / "merged", "--finish", expect=0)
    assert verdict(merged) == (100, "met")


@pytest.mark.parametrize(
    ("key", "settings", "message"),
    [
        ("coverage: {fail_under: 101}", "", "must be a percentage from 0 to 100"),
        ("coverage: 90", "", "must be true or false"),
        ("coverage: true", "[report]\nfail_under = 200", "fail_under=200.0 is invalid"),
        ("coverage: true", "[run]\nplugins = absent_plugin", "settings need the module absent_plugin"),
    ],
)
def test_bad_settings_stop_the_run_before_any_job(measured, key, settings, message):
    measured.write(".coveragerc", settings)
    measured.jobs("unit: {run: touch started}", top=key)
    assert message in measured.run(expect=2).stderr
    assert not (measured / "started").exists()


def test_a_secret_in_a_measured_path_is_in_no_file_of_the_run(new_project):
    project = new_project("hunter2-hunter2")
    project.write("hunter2-hunter2/use.py", "x = 1\n")
    project.jobs("unit: {run: coverage run */use.py, secrets: [TOKEN]}", top=KEY)
    run = project.run(expect=0, env={"TOKEN": project.root.name})
    assert verdict(run) == (100, "met")
    merged = project.lanes("merge", run.folder, "--out", "merged", expect=0, env={"TOKEN": project.root.name})
    assert verdict(merged) == (100, "met")
    paths = [*run.folder.rglob("*"), *merged.folder.rglob("*")]
    assert [path for path in paths if path.is_file() and b"hunter2" in path.read_bytes()] == []
    [problem] = project.lanes("merge", run.folder, "--out", "merged", expect=1).result["problems"]
    assert "a secret was masked in the names of these source files" in problem
