"""Run folders with evals, for the page's tests."""

import msgspec

from lanes.results import RuleRate, RuleResult, TrialResult, Trials, Usage
from lanes.trajectory.transcripts.formats.claude import ClaudeStream
from lanes.trajectory.transcripts.render_json import summarize
from tests.report.samples import job_in

# A step is a role and a text, or a tool's name, its arguments and its result.
TWO_TURNS = [
    ("turn", "1"),
    ("user", "Plan the rename."),
    ("Read", {"file_path": "app.py"}, "def foo(): ..."),
    ("agent", "I would change app.py."),
    ("turn", "2"),
    ("user", "Go ahead."),
    ("Bash", {"command": "sed -i s/foo/bar/ app.py"}, "no output"),
    ("sub-agent", "Checked the callers."),
    ("agent", "Renamed it."),
]
KEPT = RuleResult(assertion="rename", rule="absence: shell", outcome="passed")
BROKEN = RuleResult(
    assertion="rename", rule="absence: shell", outcome="failed", message="shell is forbidden", calls=[2]
)


def conversation_json(steps, rules=()):
    reader = ClaudeStream(str)
    for step in steps:
        if len(step) == 3:
            reader.add_result(reader.add_call(None, step[0], step[1]), "ok", step[2])
        else:
            reader.renderer.write_entry(*step)
    reader.end_turn("success")
    marked_calls = [call for rule in rules for call in rule.calls]
    return msgspec.json.encode(summarize(reader.transcript, marked_calls=marked_calls))


def eval_in(folder, id, outcomes, *, steps=TWO_TURNS, broken=(BROKEN,), kept=(KEPT,), **fields):
    """Return a repeated job with a trial for each letter of `outcomes`: passed, failed or inconclusive."""
    fields = {"vendor": fields.get("matrix", {}).get("vendor", "claude"), "pass_rate": 0.8} | fields
    passed, inconclusive = outcomes.count("p"), outcomes.count("i")
    completed = len(outcomes) - inconclusive
    outcome = "inconclusive" if not completed else "passed" if passed >= 0.8 * completed else "failed"
    job = job_in(folder, id, outcome, **fields)
    job.trials = Trials(total=len(outcomes), passed=passed, inconclusive=inconclusive)
    job.rule_rates = [RuleRate(name="rename: absence: shell", passed=passed, completed=completed)]
    job.usage, job.cost_usd = Usage(input_tokens=12_000 * len(outcomes), output_tokens=0), 0.04 * len(outcomes)
    conversation = steps and conversation_json(steps, broken)
    for number, letter in enumerate(outcomes, 1):
        trial = TrialResult(
            number=number,
            outcome={"p": "passed", "f": "failed", "i": "inconclusive"}[letter],
            seconds=8.0,
            dir=f"{job.dir}/trials/{number}",
            usage=Usage(input_tokens=12_000),
            cost_usd=0.04,
            rules=list({"p": kept, "f": broken, "i": ()}[letter]),
        )
        job.trial_results.append(trial)
        (folder / trial.dir).mkdir(parents=True)
        (folder / trial.dir / "output.log").write_text(f"the log of trial {number}\n")
        if conversation:
            (folder / trial.dir / "calls.json").write_bytes(conversation)
            (folder / trial.dir / "transcript.txt").write_text("the text")
    return job
