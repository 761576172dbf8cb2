import random

from lanes.report.html.eval_grid import build_eval_grid
from lanes.results import JobResult


def job(name, vendor, lane="evals", /, **matrix):
    cell = ",".join(f"{variable}={value}" for variable, value in matrix.items())
    id = f"{lane}/{name}[{cell}]" if cell else f"{lane}/{name}"
    return JobResult(id=id, lane=lane, name=name, vendor=vendor, matrix=matrix, outcome="passed")


def layout(*jobs):
    """Return the columns, and for each row its label and which of the jobs are in its cells."""
    grid, positions = build_eval_grid(jobs), {job.id: position for position, job in enumerate(jobs)}
    rows = {
        " ".join([row.scenario.name, *row.scenario.values]): [positions.get(id) for id in row.jobs] for row in grid.rows
    }
    return [f"{column.vendor} {column.model}".strip() for column in grid.columns], rows


def test_the_other_matrix_values_label_the_rows():
    jobs = [job("fix", agent, agent=agent, task=task) for task in "ab" for agent in ("claude", "codex")]
    assert layout(*jobs, job("lint", "")) == (["claude", "codex"], {"fix task=a": [0, 1], "fix task=b": [2, 3]})


def test_separate_jobs_or_lanes_for_each_vendor_share_a_row():
    jobs = job("fix-claude", "claude"), job("codex_fix", "codex"), job("claudette", "claude")
    assert layout(*jobs) == (["claude", "codex"], {"fix": [0, 1], "claudette": [2, None]})
    assert layout(job("fix", "claude", "claude"), job("fix", "codex", "codex"))[1] == {"fix": [0, 1]}


def test_models_divide_a_vendors_column_and_a_vendors_setting_does_not_divide_a_row():
    jobs = [
        job("fix", "claude", vendor="claude", model="big", bin="a"),
        job("fix", "codex", vendor="codex", model="big", bin="b"),
        job("fix", "claude", vendor="claude", model="small", bin="a"),
    ]
    assert layout(*jobs) == (["claude big", "claude small", "codex big"], {"fix": [0, 2, 1]})


def test_every_job_with_an_agent_has_exactly_one_cell():
    chance = random.Random(5)
    for _ in range(300):
        jobs = {}
        for _ in range(chance.randrange(1, 12)):
            vendor = chance.choice(["claude", "codex"])
            matrix = {name: chance.choice([vendor, "x"]) for name in ("vendor", "model", "a") if chance.random() < 0.4}
            new = job(chance.choice(["fix", "fix-claude", "claude"]), vendor, chance.choice(["e", "codex"]), **matrix)
            jobs[new.id] = new
        grid = build_eval_grid(list(jobs.values()))
        placed = [(id, column.vendor) for row in grid.rows for id, column in zip(row.jobs, grid.columns, strict=True)]
        assert sorted(cell for cell in placed if cell[0]) == sorted((id, job.vendor) for id, job in jobs.items())
