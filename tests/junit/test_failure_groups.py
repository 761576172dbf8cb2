from collections import Counter
from random import Random

import pytest

from lanes.junit.failure_groups import MAX_FAILURES, FailureGroups, group_failures
from lanes.junit.gather import gather
from lanes.junit.tracebacks import failing_line
from lanes.junit.writer import write_cases
from lanes.results import Case


def raised(name, error, *frames):
    """A failure with pytest's short traceback."""
    lines = [f"{frame}: in function\n    source" for frame in frames]
    return Case(name=name, status="failed", message=error, details="\n".join([*lines, f"E   {error}"]))


def grouped(cases):
    groups = FailureGroups()
    for case in cases:
        groups.add(case)
    return groups


def sizes(groups):
    return sorted(cause.count for _, cause in groups.causes())


def java(name, error, origin, caller):
    stack = f"\tat java.base/java.net.Socket.connect(Socket.java:1)\n\tat a.B.c({origin})\n\tat a.T.{name}({caller})"
    return Case(classname="a.T", name=name, status="error", message="failed", details=f"{error}\n{stack}\n\t... 3 more")


def jest(name, error, origin, caller):
    stack = (
        f"    at f (/app/{origin}:3)\n    at Object.<anonymous> (/app/{caller}:9)\n    at /app/node_modules/x.js:1:1"
    )
    return Case(name=name, status="failed", details=f"{error}\n{stack}")


def unittest(name, error, origin, caller):
    frames = [frame.split(":") for frame in (caller, origin, "/usr/lib/python3.12/socket.py:7")]
    stack = "".join(f'  File "{file}", line {line}, in {name}\n    {name}()\n' for file, line in frames)
    return Case(name=name, status="error", message=error, details=f"Traceback (most recent call last):\n{stack}{error}")


def go(name, error, origin, _caller):
    details = f"=== RUN   {name}\n    {origin}: {error}\n--- FAIL: {name} (0.0{len(name)}s)"
    return Case(name=name, status="failed", message="Failed", details=details)


def short_pytest(name, error, origin, caller):
    return raised(name, error, caller, origin)


@pytest.mark.parametrize("tool", [java, jest, unittest, go, short_pytest])
def test_a_cause_is_one_error_at_one_place(tool):
    cases = [tool(f"t{'x' * n}", "Error: refused", "db.src:3", f"t.src:{n}") for n in range(1, 6)]
    cases.append(tool("other_place", "Error: refused", "mail.src:3", "t.src:20"))
    cases.append(tool("other_error", "Error: denied", "db.src:3", "t.src:30"))
    groups = grouped(cases)
    assert sizes(groups) == [1, 1, 5]
    assert groups.causes()[0][1].origin.endswith("db.src:3")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("assert 1 == 2", "test_a.py:3"), ("assert 1 == 2", "test_a.py:9")),
        (("assert False", "test_a.py:3", "tests/util.py:5"), ("assert False", "test_a.py:9", "tests/util.py:5")),
        (("HttpError: 404", "test_a.py:3", "api.py:5"), ("HttpError: 500", "test_a.py:3", "api.py:5")),
        (("E: x", "a.py:3", "/usr/lib/python3.9/json.py:1"), ("E: x", "b.py:3", "/usr/lib/python3.9/json.py:1")),
        (("OSError: /etc/a/conf", "a.py:3"), ("OSError: /etc/b/conf", "a.py:3")),
        (
            ("assert False", "/a/tests/a.py:3", "/a/tests/x.py:5"),
            ("assert False", "/a/tests/a.py:9", "/a/tests/x.py:5"),
        ),
        (
            ("NotFound", "cart.py:3", "/site-packages/orm/a.py:5"),
            ("NotFound", "user.py:9", "/site-packages/orm/a.py:5"),
        ),
        (("A: one\nE   Wrapped: no", "a.py:3"), ("B: two\nE   Wrapped: no", "a.py:3")),
    ],
)
def test_two_bugs_stay_apart(first, second):
    assert sizes(grouped([raised("one", *first), raised("two", *second)])) == [1, 1]


@pytest.mark.parametrize(
    "details",
    [
        "Wrapped\n\tat a.Servlet.run(Servlet.java:7)\nCaused by: NullPointerException\n\tat a.B.c({}.java:3)",
        "{}.py:3: in f\nE   KeyError\n\nDuring handling of the above exception, another exception occurred:\n"
        "api.py:7: in g\nE   Wrapped",
    ],
)
def test_errors_from_two_places_stay_apart_when_one_place_wraps_both(details):
    files = ("cart", "cart", "user")
    assert sizes(grouped(Case(name="t", status="error", details=details.format(file)) for file in files)) == [1, 2]


def test_missing_modules_stay_apart_although_their_names_have_digits():
    cases = [raised(name, f"No module named '{name}'", "a.py:1") for name in ("h2", "h11", "boto3", "urllib3")]
    assert sizes(grouped(cases)) == [1, 1, 1, 1]


@pytest.mark.parametrize("message", ["", "Failed", "assertion failed", "expected true"])
def test_failures_that_show_neither_a_place_nor_an_error_stay_apart(message):
    assert sizes(grouped(Case(name=name, status="failed", message=message) for name in ("one", "two"))) == [1, 1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("E: <A at 0x7f01>", "a.py:3"), ("E: <A at 0x7fe9>", "a.py:3")),
        (("OSError: '/tmp/one/test_a0/db'", "a.py:3"), ("OSError: '/tmp/two/test_b0/db'", "a.py:3")),
        (("E: x", ".nox/a/lib/python3.9/site-packages/p/a.py:3"), ("E: x", "/b/lib/python3.13/site-packages/p/a.py:3")),
        (("ImportError: No module named 'x'", "test_a.py:1"), ("ImportError: No module named 'x'", "test_b.py:2")),
        (("E: x", "test_a.py:3", "/site-packages/p/a.py:5"), ("E: x", "test_a.py:9", "/site-packages/p/a.py:5")),
        (("assert is_open", "test_a.py:3", "src/db.py:5"), ("assert is_open", "test_a.py:9", "src/db.py:5")),
    ],
)
def test_one_bug_is_recognised(first, second):
    assert sizes(grouped([raised("one", *first), raised("two", *second)])) == [2]


FLOODS = {
    "one error": lambda n: raised(f"test_{n}", "ConnectionError: down", f"test_a.py:{n}", "db.py:3"),
    "numbered errors": lambda n: raised(f"test_{n}", f"KeyError: 'user-{n}'", f"test_a.py:{n}", "db.py:3"),
    "worded errors": lambda n: raised(f"test_p[{n}]", f"KeyError: {chr(0x4E00 + n)}", "test_a.py:5"),
    "one assertion on many lines": lambda n: raised(f"test_{n}", "assert 500 == 200", f"test_a.py:{n}"),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_thousands_of_failures_do_not_push_out_a_different_one(flood):
    cases = [FLOODS[flood](n) for n in range(1, 2001)]
    listed = grouped([*cases, raised("test_bug", "assert 1 == 2", "test_b.py:7")]).listed()
    assert len(listed) == MAX_FAILURES
    assert "test_bug" in [case.name for case in listed[:3]]
    assert listed[0].cause.count == (2000 if flood in ("one error", "numbered errors") else 1)


@pytest.mark.parametrize("seed", range(20))
def test_shards_add_up_to_the_causes_of_a_whole_run(seed):
    random = Random(seed)
    cases = []
    for number in range(random.randint(1, 200)):
        bug = random.randint(1, 5)
        cases.append(raised(f"test_{number}", f"Error: {random.randint(1, bug)}", f"bug.py:{bug}"))
    shards = [[], [], []]
    for case in cases:
        random.choice(shards).append(case)
    merged = group_failures(grouped(shard).listed() for shard in shards)
    counts = [Counter({cause.id: cause.count for _, cause in groups.causes()}) for groups in (merged, grouped(cases))]
    assert counts[0] == counts[1]
    assert counts[0].total() == len(cases)


def test_a_result_without_causes_is_grouped_when_it_is_read():
    assert sizes(group_failures([[raised(name, "Error: x", "a.py:1") for name in "abc"]])) == [3]


def test_junit_files_are_counted_together_unless_they_are_unreadable(tmp_path):
    sources = {name: tmp_path / name for name in ("a", "b", "cut")}
    for path in sources.values():
        cases = [raised(f"test_{n}", "Error: x", "a.py:1") for n in range(30)]
        write_cases([*cases, Case(name=path.name, status="passed", flaky=True)], path, job="", label="")
    sources["cut"].write_bytes(sources["cut"].read_bytes()[:-20])
    summary = gather(sources, tmp_path / "junit.xml", job="", label="", mask=None)
    assert summary.failures[0].cause.count == 60
    assert [case.name for case in summary.flaky_tests] == ["a", "b"]


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"file": "tests/test_a.py", "line": 1}, "tests/test_a.py:5"),
        ({"file": "tests/test_a.py", "line": 9}, "tests/test_a.py:9"),
        ({"classname": "tests.test_a.TestA"}, "tests/test_a.py:5"),
        ({}, "app.py:2"),
    ],
)
def test_the_failing_line_comes_from_the_traceback(stated, expected):
    details = raised("test", "Error: x", "tests/test_a.py:5", "tests/test_a.py:9", "app.py:2").details
    assert failing_line(Case(name="test", status="failed", details=details, **stated)) == expected
