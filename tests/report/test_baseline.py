import json

import pytest

from lanes.report.baseline import compare_runs
from lanes.results import Counts, JobResult, RuleRate, RunResult, Scope, TrialResult, Trials, Usage


def job(passed, failed, id="main/a", tokens=0, inconclusive=0, seconds=2, **fields):
    outcomes = ["passed"] * passed + ["failed"] * failed + ["inconclusive"] * inconclusive
    trials = []
    for number, outcome in enumerate(outcomes, 1):
        usage = Usage(input_tokens=tokens and tokens + number)
        trials.append(TrialResult(number=number, outcome=outcome, seconds=seconds, usage=usage))
    counts = Trials(total=len(trials), passed=passed, inconclusive=inconclusive)
    return single("passed", id, trials=counts, trial_results=trials, **fields)


def single(outcome, id="main/a", **fields):
    return JobResult(id=id, lane=id.partition("/")[0], name="a", outcome=outcome, started=1, **fields)


def run_of(*jobs, **scope):
    return RunResult(id="run", started=0, jobs=list(jobs), scope=Scope(**{"os": "linux", "lanes": ["main"]} | scope))


def change(before, now):
    [job_change] = compare_runs(run_of(before), run_of(now)).jobs
    return job_change


@pytest.mark.parametrize(
    ("before", "now", "verdict", "line"),
    [
        (job(10, 0), job(4, 6), "worse", "10/10 (100%) -> 4/10 (40%), worse (p = 0.011)"),
        (job(4, 6), job(10, 0), "better", "4/10 (40%) -> 10/10 (100%), better (p = 0.011)"),
        (job(9, 1), job(7, 3), "noise", "9/10 (90%) -> 7/10 (70%), within the noise (p = 0.58)"),
        (job(4, 1), job(8, 2, inconclusive=9), "same", "4/5 (80%) -> 8/10 (80%), the same"),
        (
            single("passed"),
            single("failed"),
            "noise",
            "1/1 (100%) -> 0/1 (0%), within the noise (too few trials to tell)",
        ),
        (job(5, 0), single("error"), "unknown", "5/5 (100%) -> no completed trial (error)"),
    ],
)
def test_a_change_in_the_pass_rate_counts_only_beyond_the_noise(before, now, verdict, line):
    job_change = change(before, now)
    assert (job_change.verdict, job_change.lines[0]) == (verdict, f"pass rate: {line}")


def test_tokens_and_time_are_compared_per_trial():
    assert change(job(5, 0, tokens=97), job(9, 0, tokens=195)).lines[1:] == [
        "tokens per trial: 100 -> 200 (+100%), more (p < 0.001)",
        "time per trial: 2s -> 2s, the same",
    ]
    assert "within the noise" in change(job(5, 0, tokens=97), job(5, 0, tokens=98)).lines[1]


def test_a_small_shift_in_time_is_noise_however_many_trials_show_it():
    assert change(job(50, 0), job(50, 0, seconds=2.1)).lines[1].endswith("(+5%), within the noise of a machine's load")
    assert change(job(50, 0), job(50, 0, seconds=3)).lines[1].endswith("2s -> 3s (+50%), more (p < 0.001)")


def test_a_cached_job_is_not_called_cheaper():
    spent = single("passed", usage=Usage(input_tokens=5), seconds=9)
    assert change(spent, single("cached")).lines == ["pass rate: 1/1 (100%) -> 1/1 (100%), the same"]


def test_the_rules_that_changed_are_named():
    def rates(**passed):
        return [RuleRate(name=name, passed=number, completed=10) for name, number in passed.items()]

    before = job(5, 5, rule_rates=rates(steady=10, shaky=9, broken=10, old=5))
    now = job(5, 5, rule_rates=rates(steady=10, shaky=8, broken=2, fresh=5))
    assert change(before, now).lines[1:-1] == [
        "broken: 10/10 (100%) -> 2/10 (20%), worse (p < 0.001)",
        "shaky: 9/10 (90%) -> 8/10 (80%), within the noise (p = 1)",
        "no rate in the baseline: fresh",
        "no rate in this run: old",
    ]


def test_a_test_without_a_rate_has_never_failed():
    tests = Counts(total=3)
    now = job(2, 8, tests=tests, rule_rates=[RuleRate(name="test_x", passed=2, completed=10)])
    assert change(job(10, 0, tests=tests), now).lines[1] == "test_x: 10/10 (100%) -> 2/10 (20%), worse (p < 0.001)"


def test_jobs_are_matched_across_a_merge_and_only_a_selected_one_is_gone():
    ids = ["main/a@linux", "main/a@macos", "main/removed", "main/other-shard", "other/a"]
    merged = run_of(*(job(5, 0, id) if "linux" in id else job(0, 5, id) for id in ids), os="")
    run = run_of(job(5, 0), job(5, 0, "main/added"), expected=["main/a", "main/added", "main/other-shard"])
    verdicts = {entry.id: entry.verdict for entry in compare_runs(merged, run).jobs}
    assert verdicts == {"main/a": "same", "main/added": "new", "main/removed": "gone"}


def test_the_baseline_is_read_before_the_run_replaces_it_and_leaves_the_exit_code(project):
    project.jobs("a: {run: '[ $LANES_TRIAL -le $GOOD ]', repeat: 8, pass_rate: 0.1}")
    first = project.run("--out", "out", env={"GOOD": 8}, expect=0).result["id"]
    run = project.run("--out", "out", "--baseline", ".lanes/latest", env={"GOOD": 1}, expect=0)
    assert run.result["baseline"]["run"] == first
    assert [entry["verdict"] for entry in run.result["baseline"]["jobs"]] == ["worse"]
    assert "pass rate: 8/8 (100%) -> 1/8 (12%), worse" in run.stdout

    old = {"format": 1, "id": "old", "started": 0, "jobs": [{"id": "main/a", "lane": "main", "name": "a"}]}
    old["jobs"][0] |= {"outcome": "passed", "started": 0}
    project.write("old/result.json", json.dumps(old))
    env = {"GITHUB_STEP_SUMMARY": project / "summary.md"}
    project.lanes("merge", "out", "--out", "merged", "--baseline", "old", "--ci", "github", env=env, expect=0)
    assert "`main/a`: **within the noise**" in (project / "summary.md").read_text()


@pytest.mark.parametrize(("baseline", "message"), [("nowhere", "there is no run 'nowhere'"), (".", "cannot be read")])
def test_a_missing_baseline_stops_the_run_before_it_starts(project, baseline, message):
    project.jobs("a: {run: touch ran}")
    assert message in project.run("--baseline", baseline, expect=2).stderr
    assert not (project / "ran").exists()
