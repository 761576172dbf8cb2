import math
import random
import re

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


JOBS = """
    build: {run: echo built >> builds; echo 1 > made, artifacts: [made]}
    check:
      needs: [build]
      matrix: {v: {from: seq 1 16}, other: [a, b]}
      overrides: [{only: {v: ['9']}, run: [no-such-program]}]
      run: test -e "$LANES_NEEDS/build/made"; test "$MATRIX_V" -lt 11 -o "$MATRIX_OTHER" = a
"""


def test_a_bisection_is_one_run_that_builds_once_and_tries_few_cells(project):
    project.jobs(JOBS)

    run = project.run("main/check", "--bisect", "v", expect=1)

    assert "the first failing value is v=11; the last good one is v=10." in run.stdout
    tried = {job["matrix"]["v"] for job in run.result["jobs"] if job["matrix"] and job["outcome"] != "skipped"}
    assert {"1", "9", "10", "11", "16"} <= tried
    assert len(tried) <= 7
    assert (project / "builds").read_text() == "built\n"
    assert "both ends pass" in project.run("main/check", "--bisect", "v", "--matrix", "other=a", expect=0).stdout


def test_picked_values_are_searched_in_the_order_typed_whether_listed_or_not(project):
    project.jobs("check: {matrix: {v: [1, 4]}, run: test $MATRIX_V -lt 3}")
    run = project.run("--bisect", "v", *(f"--matrix=v={value}" for value in (1, 2, 3, 4)), expect=1)
    assert "the first failing value is v=3; the last good one is v=2." in run.stdout


def test_values_keep_their_order_where_the_first_cells_lack_one(project):
    project.jobs("a: {matrix: {py: [a, b], v: [1, 2, 3, 4], exclude: [{py: a, v: 1}]}, run: test $MATRIX_V -lt 3}")
    run = project.run("--bisect", "v", expect=1)
    assert "the first failing value is v=3; the last good one is v=2." in run.stdout
    assert re.findall(r"(?m)^ +(\d) ", run.stdout) == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("main/check --bisect vv", "main/check has no matrix name 'vv'. Did you mean 'v'?"),
        ("main/check --bisect v --matrix v=3", "two or more values"),
        ("main/check --bisect v --fail-fast", "does not go with"),
        ("main --bisect v", "works on one job"),
    ],
)
def test_a_bisection_that_cannot_work_starts_nothing(project, arguments, message):
    project.jobs(JOBS + "    lint: {run: exit 0}")
    assert message in project.run(*arguments.split(), expect=2).stderr
    assert not (project / "builds").exists()
