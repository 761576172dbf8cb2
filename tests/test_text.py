import pytest

from lanes import text


@pytest.mark.parametrize(
    ("seconds", "expected"), [(0, "0s"), (2.54, "2.5s"), (59.96, "1m"), (3603, "1h 3s"), (3903, "1h 5m 3s")]
)
def test_a_duration_leaves_out_the_units_that_are_zero(seconds, expected):
    assert text.duration(seconds) == expected


def test_a_count_agrees_with_its_noun():
    assert [text.count(number, "test") for number in (0, 1, 1200)] == ["0 tests", "1 test", "1,200 tests"]


def test_a_long_list_or_text_is_shortened():
    assert text.list_briefly(["a", "b"], 2) == "a, b"
    assert text.list_briefly(["a", "b", "c"], 2) == "a, b and 1 more"
    assert text.abridged("abcd", 4) == "abcd"
    assert text.abridged("abcde", 4) == "ab\n[...]\nde"


def test_long_names_that_differ_only_at_the_end_stay_apart():
    first, second = (text.safe_name("x" * 100 + end) for end in "ab")
    assert first != second
    assert len(first) == 80
    assert text.safe_name("main/db[py=3.12]") == "main-db-py-3.12"
    assert text.safe_name("..") == "job"
