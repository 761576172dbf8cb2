"""Runs that each passed must not merge to green when together they left work out, or did it twice."""

import json

from tests.runners.support import configure, passing, pytest_job, write_tests


def run(project, name, *arguments, system="linux", **options):
    """Make a green run in ../runs/NAME, and label it as if it came from a machine with this operating system."""
    finished = project.run(*arguments, "--out", f"../runs/{name}", expect=0, **options)
    result = finished.result
    result["scope"]["os"] = system
    (finished.folder / "result.json").write_text(json.dumps(result))
    return finished


def merge(project, *arguments, **options):
    return project.lanes("merge", "../runs", "--out", "../merged", *arguments, **options)


def test_the_uncommitted_changes_of_every_shard_are_compared(project):
    project.write("version", "1")
    project.jobs("unit: {run: 'true', matrix: {db: [a, b, c]}}")
    project.commit()
    run(project, "1", "--shard=1/3")
    run(project, "2", "--shard=2/3")
    project.write("version", "2")
    run(project, "3", "--shard=3/3")
    assert "uncommitted changes to version" in merge(project, expect=1).output


def test_a_cell_that_ran_on_one_system_is_still_missing_on_another(project):
    project.jobs("unit: {run: 'true', matrix: {db: [a, b]}}")
    run(project, "linux")
    run(project, "macos-a", "--matrix=db=a", system="macos")
    assert "main/unit[db=b]" in merge(project, expect=1).result["problems"][0]
    run(project, "macos-b", "--matrix=db=b", system="macos")
    merge(project, expect=0)


def test_a_job_that_ran_on_one_system_is_still_missing_on_another(project):
    project.jobs("lint: {run: 'true'}\nunit: {run: 'true'}")
    run(project, "linux")
    macos = run(project, "macos", system="macos")
    result = macos.result
    result["jobs"] = [macos.job("main/lint")]
    (macos.folder / "result.json").write_text(json.dumps(result))
    [problem] = merge(project, expect=1).result["problems"]
    assert "on macos" in problem
    assert "main/unit" in problem


def test_a_suite_that_ran_once_on_each_system_did_not_run_twice(project):
    write_tests(project, "test_it.py", passing("a"))
    configure(project, {"main": {"unit": pytest_job()}})
    run(project, "linux")
    run(project, "macos", system="macos")
    assert merge(project, expect=0).result["audit"] == {"missing": [], "duplicated": []}


def test_a_test_that_two_shards_both_ran_is_named_with_the_cause(project):
    write_tests(project, "test_it.py", passing("a", "b", "c"))
    configure(project, {"main": {"unit": pytest_job(suite="all")}}, all={"runner": "pytest"})
    # Each shard reads other timings. The first takes the slowest test alone, and the second takes the other two.
    for shard, slowest in (("1", "a"), ("2", "b")):
        seconds = {f"test_it.py::test_{name}": 100 if name == slowest else 1 for name in "abc"}
        project.write("lanes-timings.json", json.dumps({"tests": {"all": seconds}}))
        run(project, shard, f"--shard={shard}/2")
    result = merge(project, expect=1).result
    assert result["audit"] == {"missing": ["test_it.py::test_b"], "duplicated": ["test_it.py::test_a"]}
    [problem] = [problem for problem in result["problems"] if "more than once" in problem]
    assert "lanes-timings.json" in problem


def test_a_call_of_pytest_that_only_one_shard_made_is_audited(project):
    write_tests(project, "test_first.py", passing("a", "b"))
    write_tests(project, "test_second.py", passing("c", "d"))
    script = 'pytest test_first.py; if [ -n "$BOTH" ]; then pytest test_second.py; fi'
    configure(project, {"main": {"unit": pytest_job(run=script)}})
    run(project, "1", "--shard=1/2")
    run(project, "2", "--shard=2/2", env={"BOTH": "1"})
    [missing] = merge(project, expect=1).result["audit"]["missing"]
    assert missing.startswith("test_second.py::")


def test_finish_refuses_a_waiting_job_that_this_machine_does_not_plan(project):
    project.jobs(
        """
        unit: {run: 'true'}
        report: {run: 'true', after: unit, matrix: {format: {from: 'echo "$FORMAT"'}}}
        """
    )
    project.run("--shard=1/1", "--out", "../runs/1", env={"FORMAT": "html"}, expect=0)
    refused = merge(project, "--finish", env={"FORMAT": "xml"}, expect=2)
    assert "main/report[format=html]" in refused.stderr


def split_over_two_lanes(project, *compat_arguments):
    lanes = {"main": {"unit": pytest_job(suite="all")}, "compat": {"unit": pytest_job(*compat_arguments, suite="all")}}
    configure(project, lanes, all={"runner": "pytest", "split": {"compat": "*old*", "main": "rest"}})


def test_the_tests_of_a_missing_lane_are_named(project):
    write_tests(project, "test_it.py", passing("new", "old"))
    split_over_two_lanes(project)
    run(project, "main", "main")
    assert merge(project, expect=1).result["audit"]["missing"] == ["test_it.py::test_old"]
    assert merge(project, "--lane=main", expect=0).result["audit"]["missing"] == []


def test_a_skipped_folder_does_not_excuse_the_tests_of_a_folder_with_a_longer_name(project):
    project.write("pytest.ini", "")
    write_tests(project, "test_it.py", passing("new", "old"))
    write_tests(project, "tests/old/conftest.py", "pytest.skip('not here', allow_module_level=True)")
    write_tests(project, "tests/old/test_skipped.py", passing("skipped"))
    write_tests(project, "tests/older/test_forgotten.py", passing("forgotten"))
    split_over_two_lanes(project, "--ignore=tests/older")
    run(project, "main", "main")
    run(project, "compat", "compat")
    assert merge(project, expect=1).result["audit"]["missing"] == ["tests/older/test_forgotten.py::test_forgotten"]
