import pytest

MEASURE = "unit: {run: [coverage, run, -m, pytest], suite: pytest, workers: 2"
COMBINE = "coverage combine && coverage report --include=lib.py --fail-under=100"


@pytest.mark.parametrize(
    "jobs",
    [f"{MEASURE}, check: '{COMBINE}'}}", f"{MEASURE}}}\ntotal: {{after: [unit], run: '{COMBINE}'}}"],
    ids=["check", "job"],
)
def test_a_later_coverage_combine_finds_the_data_of_the_workers(project, jobs):
    project.write("lib.py", "def a():\n    return 1\ndef b():\n    return 2\n")
    project.write("test_lib.py", "import lib\ndef test_a(): lib.a()\ndef test_b(): lib.b()\n")
    project.jobs(jobs)
    assert set(project.run(expect=0).outcomes.values()) == {"passed"}
