import random

import pytest

from lanes.config.python_version import PythonVersion, names_a_python, parse_python

SPELLINGS = {
    "3.12": ["3.12", "python3.12", "Python 3.12", "py312", "py3.12", "cp312", "cpython-3.12", "CPython@3.12", " 3.12 "],
    "3.10": ["3.10", "py310"],
    "3.12.1": ["3.12.1", "python3.12.1"],
    "3": ["3", "python3"],
    "3.13t": ["3.13t", "python3.13t", "py313t"],
    "pypy3.11": ["pypy3.11", "pypy-3.11", "PyPy3.11", "pypy311"],
    "pypy3": ["pypy", "pypy3"],
}


@pytest.mark.parametrize(("usual", "spellings"), SPELLINGS.items())
def test_each_spelling_of_a_version_means_the_same(usual, spellings):
    assert {parse_python(text).request for text in spellings} == {usual}


@pytest.mark.parametrize(
    "text", ["", "t", "python", "latest", "3.x", "3.", ">=3.9", "3.11,3.12", "3.12; rm x", "a/\nb"]
)
def test_other_text_names_no_python(text):
    assert not names_a_python(text)


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        ("3.12", "3.12.4", True),
        ("3", "3.12", True),
        ("3.1", "3.12", False),
        ("3.12.1", "3.12.10", False),
        ("3.13", "3.13t", False),
        ("3.11", "pypy3.11", False),
    ],
)
def test_versions_agree_as_far_as_both_are_given(first, second, agree):
    assert parse_python(first).agrees_with(parse_python(second)) is agree
    assert parse_python(second).agrees_with(parse_python(first)) is agree


def test_every_text_that_lanes_writes_for_a_version_reads_back():
    choose = random.Random(1)
    for _ in range(300):
        numbers = (choose.choice([2, 3]), choose.randrange(30), choose.randrange(30))[: choose.randint(1, 3)]
        version = PythonVersion(numbers, choose.choice(["cpython", "pypy", "graalpy"]), choose.random() < 0.5)
        assert parse_python(version.request) == parse_python(str(version)) == version
        assert parse_python(version.program).agrees_with(version)
