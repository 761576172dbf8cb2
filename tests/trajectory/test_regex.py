import random

import pytest

from lanes.trajectory.regex import pattern
from tests.support import unavailable

_PIECES = r"""a b é É 1 ٣ _ - & ~ ] [ [^ { } {2} {1,2} {,2} {01} , . * + ? *? | ( ) (?: (?i)a (?i)é (?m)^ (?s). (?U)a
    ^ $ \A \z \b \d \D \s \S \w \W
    \n \. \- \[ \] \{ \< \> \/ \" \Q \E \pL \PL \p{Lu} \p{^Lu} \P{^Lu} \p{Greek} \x61 \x{e9} \141 \0
    [:alpha:] [:^digit:]
    [a-c] [^a] [\w-] [\d-a] [a&&b] [a~~b] [+--] [[a] []a] [^]a] [[:upper:]] [\S] [^\W_] (?P<n>a) \v #"""
PIECES = _PIECES.split()
LETTERS = ["a", "b", "A", "é", "É", "1", "٣", "α", " ", "\xa0", "\n", "\v", "\0", *'_-&~[]{},.<>/"#:']  # noqa: RUF001


@pytest.mark.parametrize("seed", range(3))
def test_every_re2_pattern_matches_the_same_texts_as_in_re2(seed):
    try:
        import re2
    except ImportError:
        unavailable("google-re2 is not installed")
    options = re2.Options()
    options.log_errors = False
    chance = random.Random(seed)
    outcomes = []
    for _ in range(1500):
        source = "".join(chance.choices(PIECES, k=chance.randint(1, 5)))
        try:
            reference = re2.compile(source, options)
        except re2.error:
            continue
        for _ in range(20):
            text = "".join(chance.choices(LETTERS, k=chance.randint(0, 4)))
            outcomes.append(pattern(source).search(text))
            assert outcomes[-1] == bool(reference.search(text)), (source, text)
    assert outcomes.count(True) > 1000
    assert outcomes.count(False) > 1000


def test_a_pattern_that_makes_backtracking_engines_hang_is_answered():
    assert not pattern("(a+)+$").search("a" * 100_000 + "b")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("(", "unclosed group"),
        ("[a", "unclosed character class"),
        ("[[:digits:]]", "there is no character class"),
        ("(?=a)", "look-around"),
        (r"(a)\1", "backreferences"),
    ],
)
def test_an_invalid_pattern_is_refused_with_its_cause(source, cause):
    with pytest.raises(ValueError, match=f"is not an RE2 pattern: {cause}"):
        pattern(source)


def test_a_lone_surrogate_does_not_hide_a_match():
    assert pattern("rm -rf").search("\ud800 rm -rf")
