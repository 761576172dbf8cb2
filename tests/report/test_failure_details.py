import re

import pytest

TESTS = """
    import os, pytest

    @pytest.fixture
    def db():
        raise ConnectionError("db is down")

    @pytest.mark.parametrize("n", range(40))
    def test_db(db, n): pass

    def test_wobbly(): assert os.environ["LANES_ATTEMPT"] != "1"

    def test_bug():
        one = 1
        assert one == 2

    def test_same_words():
        assert 1 == 2
    """
PYTEST = "pytest -q -p no:randomly"


def own_lines(command):
    """What Lanes itself says, without the jobs' logs and the live lines."""
    return "\n".join(line for line in command.stdout.splitlines() if not re.match(r" *\||failing", line))


@pytest.mark.parametrize("keys", [f"run: {PYTEST}, suite: pytest", f"run: {PYTEST} --junitxml $LANES_JUNIT"])
def test_a_matrix_explains_each_cause_once_and_names_its_flaky_test(project, keys):
    project.write("test_a.py", TESTS)
    project.jobs(f"unit: {{{keys}, retries: 1, matrix: {{v: [a, b]}}}}")
    run = project.run("-j", 1, expect=1)
    text = own_lines(run)
    assert len(re.findall(r" x \S*test_db", text)) == 1
    assert "39 more tests with the same cause" in text
    assert re.search(r" x \S*test_bug.* test_a.py:14\n", text)
    assert re.search(r" x \S*test_same_words.* test_a.py:17\n", text)
    assert "x 42 tests with the same causes as in main/unit[v=a]" in text
    assert re.search(r"cause .*db is down.* test_a.py:5\n +80 tests in main/unit\[v=a\], main/unit\[v=b\]", text)
    assert re.search(r"flaky +\S*test_wobbly", text)
    job = run.job("main/unit[v=b]")
    assert [case["cause"].get("count", 1) for case in job["failures"] if "cause" in case] == [40, 1, 1]


def test_a_merge_adds_up_the_causes_of_its_shards(project):
    project.write("test_a.py", TESTS)
    project.jobs(f"unit: {{run: {PYTEST}, suite: pytest, retries: 1}}")
    for shard in (1, 2):
        project.run("--shard", f"{shard}/2", "--out", f"runs/{shard}", expect=1)
    text = own_lines(project.lanes("merge", "runs", "--out", "merged", expect=1))
    assert len(re.findall(" x ", text)) == 3
    assert "39 more tests with the same cause" in text
    assert "flaky    test_a.py::test_wobbly  main/unit" in text


@pytest.mark.parametrize("style", ["auto", "short", "native", "line", "no"])
def test_causes_do_not_depend_on_the_style_of_the_traceback(project, style):
    project.write("test_a.py", TESTS)
    project.write("test_b.py", "def test_one(): {}['k']\ndef test_two(): {}['k']\n")
    project.write("broken.py", "def (\n")
    for name in "cd":
        project.write(f"test_{name}.py", "import broken\n")
    project.jobs(f"unit: {{run: {PYTEST} --continue-on-collection-errors --tb={style}, suite: pytest}}")
    failures = project.run(expect=1).job("main/unit")["failures"]
    assert sorted(case["cause"].get("count", 1) for case in failures if "cause" in case) == [1, 1, 1, 1, 1, 2, 40]


def test_a_hung_command_points_to_its_dumps(project):
    project.jobs("stuck: {run: sleep 300, timeout: 1s}")
    found = re.search(r"dumps: (\S+)  processes.txt", project.run(expect=3).stdout)
    assert "sleep 300" in (project / found[1] / "processes.txt").read_text()
