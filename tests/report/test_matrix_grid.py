from lanes.junit.writer import write_cases
from lanes.report.matrix_grid import build_grids
from lanes.results import Case, JobResult, RunResult


def cell(outcome="passed", name="job", **matrix):
    folder = "-".join([name, *matrix.values()])
    return JobResult(id=folder, lane="compat", name=name, matrix=matrix, outcome=outcome, dir=folder)


def run_of(*jobs):
    return RunResult(id="run", started=0, jobs=list(jobs))


def table(grid):
    rows = [[row.label, *(job and job.outcome for job in row.cells)] for row in grid.rows]
    return [[grid.corner, *grid.columns], *rows]


def test_one_name_gives_a_row_for_each_value_in_the_order_listed(tmp_path):
    run = run_of(cell(v="9"), cell("failed", v="10"), cell(name="plain"), cell(name="single", v="9"))
    [grid] = build_grids(run, tmp_path)
    assert (grid.job, table(grid)) == ("compat/job", [["v", "outcome"], ["9", "passed"], ["10", "failed"]])


def test_the_name_with_the_fewest_values_goes_across_and_holes_stay_empty(tmp_path):
    run = run_of(cell(py="a", v="1"), cell(py="a", v="2"), cell("error", py="b", v="2"), cell(py="b", v="3", x="y"))
    [grid] = build_grids(run, tmp_path)
    assert table(grid) == [
        ["v", "py=a", "py=b"],
        ["1", "passed", None],
        ["2", "passed", "error"],
        ["3", None, "passed"],
    ]


def test_a_hole_in_the_first_row_or_column_leaves_the_order_as_listed(tmp_path):
    [grid] = build_grids(run_of(*(cell(py=py, v=v) for py, v in ("a2", "a3", "b1", "b2", "b3", "b4"))), tmp_path)
    assert [row.label for row in grid.rows] == ["1", "2", "3", "4"]
    [grid] = build_grids(run_of(*(cell(v=v, py=py) for v, py in ("1b", "2a", "2b", "3a", "3b"))), tmp_path)
    assert grid.columns == ["py=a", "py=b"]


def test_cells_that_share_no_values_are_a_list(tmp_path):
    [grid] = build_grids(run_of(cell(tool="nox", v="1"), cell("failed", tool="invoke", v="2")), tmp_path)
    assert table(grid) == [["tool, v", "outcome"], ["nox, 1", "passed"], ["invoke, 2", "failed"]]


def test_tests_that_differ_are_listed_with_the_failing_ones_first(tmp_path):
    reported = {
        "1": {"same": "failed", "skips": "passed", "goes": "passed", "breaks": "passed"},
        "2": {"same": "failed", "skips": "skipped", "breaks": "failed"},
        "3": {"of another suite": "passed"},
    }
    run = run_of(cell(v="1"), cell(v="2"), cell(v="3"), cell("error", v="no tests"))
    for job, tests in zip(run.jobs, reported.values(), strict=False):
        (tmp_path / job.dir).mkdir()
        cases = [Case(classname="t", name=name, status=status) for name, status in tests.items()]
        job.tests = write_cases(
            cases, tmp_path / job.dir / "junit.xml", job=job.id, label=f"v={job.matrix['v']}"
        ).counts

    [grid] = build_grids(run, tmp_path)

    assert [(difference.test, difference.describe()) for difference in grid.differences] == [
        ("t.breaks", "failed in v=2; passed in v=1"),
        ("t.goes", "absent in v=2; passed in v=1"),
        ("t.skips", "skipped in v=2; passed in v=1"),
    ]
