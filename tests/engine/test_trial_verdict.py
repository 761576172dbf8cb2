import random
from fractions import Fraction

import pytest

from lanes.engine.trial_verdict import TrialPolicy, decide_trials
from lanes.results import GREEN, TrialResult

OUTCOMES = {"p": "passed", "r": "flaky", "f": "failed", "i": "inconclusive", "e": "error", "s": "skipped"}
OUTCOMES["c"] = "cancelled"


def decide(letters, pass_rate, is_eval=False, over_budget=""):
    """Each letter is a trial, and a dash is one that has not started."""
    started = letters.rstrip("-")
    trials = [TrialResult(number=number, outcome=OUTCOMES[letter]) for number, letter in enumerate(started, 1)]
    return decide_trials(trials, TrialPolicy(len(letters), pass_rate, is_eval), over_budget)


@pytest.mark.parametrize(
    ("letters", "pass_rate", "outcome"),
    [
        ("ppp", 1, "passed"),
        ("ppf", 1, "failed"),
        ("ppppf", 0.8, "passed"),
        ("pppff", 0.8, "failed"),
        ("p" * 7 + "f" * 18, 0.28, "passed"),
        ("p" * 7 + "f" * 3, 0.7, "passed"),
        ("ppf", 0.67, "failed"),
        ("fff", 1e-10, "failed"),
        ("ppr", 1, "flaky"),
        ("pppfi", 0.75, "passed"),
        ("pppfi", 0.8, "failed"),
        ("ppii", 0.5, "inconclusive"),
        ("p" + "i" * 9, 0.1, "inconclusive"),
        ("fiiii", 0.8, "inconclusive"),
        ("ffiii", 0.8, "failed"),
        ("ppppi", 1, "inconclusive"),
        ("ppppe", 0.5, "error"),
        ("sss", 1, "skipped"),
        ("pss", 0.5, "inconclusive"),
        ("s--", 1, "cancelled"),
        ("pppp-", 0.5, "cancelled"),
        ("ppppc", 0.5, "cancelled"),
        ("f----", 0.8, "cancelled"),
        ("ff---", 0.8, "failed"),
    ],
)
def test_the_trials_decide_the_outcome(letters, pass_rate, outcome):
    assert decide(letters, pass_rate).outcome == outcome


def test_an_eval_survives_an_outage_in_a_minority_of_its_trials():
    assert decide("pppii", 1, is_eval=True).outcome == "passed"
    assert decide("ppiii", 1, is_eval=True).outcome == "inconclusive"


def test_the_reason_accounts_for_every_trial():
    verdict = decide("pfi--", 0.5, over_budget="over its budget")
    assert verdict.outcome == "failed"
    assert verdict.reason == "over its budget; trials passed: 1/2 (50%, 95% CI 9-91%), 1 inconclusive, 2 not started"


def test_a_green_job_has_met_its_rate_in_a_majority_of_its_trials():
    chance = random.Random(1)
    greens = 0
    for _ in range(3000):
        letters = "".join(chance.choices("prfiesc", [20, 1, 4, 5, 1, 1, 1], k=chance.randint(1, 12)))
        letters += "-" * chance.choice([0, 0, 0, 2])
        percent = chance.choice([10, 28, 50, 70, 80, 100])
        if decide(letters, percent / 100, is_eval=chance.random() < 0.5).outcome in GREEN - {"skipped"}:
            greens += 1
            passed = letters.count("p") + letters.count("r")
            completed = passed + letters.count("f")
            assert Fraction(passed, completed) >= Fraction(percent, 100)
            assert 2 * completed > len(letters)
            assert not set(letters) & set("ec-")
    assert greens > 500
