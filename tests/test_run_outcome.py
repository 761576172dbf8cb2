import pytest

from lanes.results import Audit, Counts, JobResult, RunResult
from lanes.run_outcome import conclude


def job(outcome, **fields):
    return JobResult(id="main/a", lane="main", name="a", outcome=outcome, **fields)


@pytest.mark.parametrize(
    ("jobs", "fields", "outcome", "exit_code"),
    [
        ([job("cached"), job("flaky"), job("skipped")], {}, "passed", 0),
        ([job("skipped")], {}, "skipped", 0),
        ([job("failed", allow_failure=True)], {}, "passed", 0),
        ([job("inconclusive"), job("blocked", cause="inconclusive")], {}, "inconclusive", 3),
        ([job("inconclusive"), job("failed")], {}, "failed", 1),
        ([job("passed"), job("cancelled")], {}, "cancelled", 1),
        ([job("inconclusive")], {"problems": ["the upload failed"]}, "error", 1),
        ([job("passed", allow_failure=True, problems=["evidence is lost"])], {}, "error", 1),
        ([job("passed")], {"misuse": True}, "error", 2),
        ([job("passed")], {"signal": 15, "misuse": True}, "cancelled", 143),
    ],
)
def test_the_outcome_and_exit_code_of_a_run(jobs, fields, outcome, exit_code):
    run = conclude(RunResult(id="run", started=0, jobs=jobs, **fields))
    assert (run.outcome, run.exit_code) == (outcome, exit_code)


def test_concluding_twice_counts_nothing_twice():
    fields = {"problems": ["lost"], "narrowed": ["--lf"], "audit": Audit(missing=["b", "a"], duplicated=["c"])}
    jobs = [
        job("failed", tests=Counts(total=2, passed=1, failed=1), **fields),
        job("passed", tests=Counts(total=1, passed=1, deselected=4), **fields),
    ]
    run = conclude(conclude(RunResult(id="run", started=0, jobs=jobs)))
    assert run.tests == Counts(total=3, passed=2, failed=1, deselected=4)
    assert run.problems == ["lost"]
    assert run.audit == Audit(missing=["a", "b"], duplicated=["c"])
    assert run.scope.narrowed == ["--lf"]
    assert run.scope.is_filtered
