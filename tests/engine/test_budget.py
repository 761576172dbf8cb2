import json

import pytest

from lanes.config.model.budget import Budget
from lanes.engine.budget import exceeded
from lanes.results import Usage
from tests.support import Project


def test_a_limit_may_be_reached_but_not_exceeded():
    budget = Budget(tokens=1000, cost_usd=0.3, time=60)
    assert exceeded(budget, Usage(input_tokens=900, output_tokens=100), 0.1 + 0.2, 60) == ""
    assert exceeded(budget, Usage(input_tokens=900, output_tokens=101), 0.3125, 90) == (
        "over its budget: it used 1,001 tokens of 1,000 and $0.3125 of $0.30 and 1m 30s of 1m"
    )


def transcript(answer, **figures):
    events = [
        {"type": "system", "subtype": "init", "session_id": "s"},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": answer}]}},
        {"type": "result", "subtype": "success", "is_error": False, "result": answer, **figures},
    ]
    return "".join(json.dumps(event) + "\n" for event in events)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    figures = {"usage": {"input_tokens": 90, "output_tokens": 10}, "total_cost_usd": 0.25}
    project.write("good.jsonl", transcript("done", **figures))
    project.write("silent.jsonl", transcript("done"))
    project.write("rules.yaml", "name: tidy\ntrajectory:\n  - {type: absence, tools: [Bash]}\n")
    project.write("strict.yaml", "name: busy\ntrajectory:\n  - {type: presence, tools: [Bash]}\n")
    project.jobs(
        """
        within: {<<: &eval {run: cat good.jsonl, assertions: rules.yaml}, repeat: 3, budget: {tokens: 300}}
        tokens: {<<: *eval, repeat: 9, pass_rate: 0.1, budget: {tokens: 250}}
        last-trial: {<<: *eval, repeat: 2, budget: {cost_usd: 0.4}}
        single: {<<: *eval, budget: {tokens: 99}}
        retries: {<<: *eval, assertions: strict.yaml, repeat: 3, retries: 2, budget: {tokens: 350}}
        unreported: {<<: *eval, run: cat silent.jsonl, repeat: 3, budget: {cost_usd: 1}}
        time: {run: sleep 0.2, repeat: 9, budget: {time: 0.1s}}
        """
    )
    yield project.run(expect=1)
    project.close()


def test_a_repeated_job_has_the_sums_of_its_trials_and_a_rate_for_each_rule(run):
    job = run.job("main/within")
    assert (job["outcome"], job["cost_usd"]) == ("passed", 0.75)
    assert job["usage"] == {"input_tokens": 270, "output_tokens": 30}
    assert job["rule_rates"] == [{"name": "tidy: absence: Bash", "passed": 3, "completed": 3}]
    assert "270 tokens in, 30 out, $0.75" in run.stdout
    assert "3/3 (100%, 95% CI 44-100%)  tidy: absence: Bash" in run.stdout


@pytest.mark.parametrize(
    ("name", "trials", "figures"),
    [
        ("tokens", 3, "300 tokens of 250"),
        ("last-trial", 2, "$0.50 of $0.40"),
        ("single", 0, "100 tokens of 99"),
        ("retries", 2, "400 tokens of 350"),
        ("time", 1, "of 0.1s"),
    ],
)
def test_a_job_over_its_budget_fails_and_starts_no_trial_or_retry(run, name, trials, figures):
    job = run.job(f"main/{name}")
    assert (job["outcome"], len(job["trial_results"])) == ("failed", trials)
    assert figures in job["reason"]


def test_a_limit_without_a_figure_is_an_error(run):
    job = run.job("main/unreported")
    assert (job["outcome"], job["trials"]["total"]) == ("error", 1)
    assert "no transcript gives its 'cost_usd'" in job["reason"]
