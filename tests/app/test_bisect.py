import math
import random

import pytest

from lanes.app.bisect import answer, next_values


def search(truth):
    values, verdicts = list(truth), {}
    while chosen := next_values(values, verdicts):
        assert not verdicts.keys() & chosen
        verdicts |= {value: truth[value] for value in chosen}
    return answer("v", values, verdicts), len(verdicts)


def test_it_finds_any_break_in_a_logarithmic_number_of_steps_and_never_names_a_value_without_a_verdict():
    generator = random.Random(7)
    for _ in range(500):
        size = generator.randrange(2, 200)
        first_bad = generator.randrange(1, size)
        unknown = set(generator.sample(range(size), generator.randrange(min(size, 4))))
        good, bad = ([n for n in part if n not in unknown] for part in (range(first_bad), range(first_bad, size)))

        text, steps = search({str(n): None if n in unknown else n < first_bad for n in range(size)})

        assert steps <= 2 + math.ceil(math.log2(size)) + len(unknown)
        if good and bad:
            assert text.startswith(f"the first failing value is v={bad[0]}; the last good one is v={good[-1]}.")
        else:
            assert text.startswith(("both ends", "no answer"))


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ("+?-", "the first failing value is v=2; the last good one is v=0. Stepped over, with no verdict: 1."),
        ("--++", "the first good value is v=2; the last failing one is v=1."),
        ("+-+", "both ends pass (v=0 and v=2), so there is no change to find."),
        ("--?", "both ends fail (v=0 and v=1), so there is no change to find. Stepped over, with no verdict: 2."),
        ("?-?", "no answer, because fewer than two values of v passed or failed."),
    ],
)
def test_the_answer_says_no_more_than_was_shown(outcomes, expected):
    assert search({str(n): {"+": True, "-": False, "?": None}[mark] for n, mark in enumerate(outcomes)})[0] == expected
