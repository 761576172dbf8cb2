import subprocess

import pytest

from lanes.ci.github.source_locations import SourceLocator
from lanes.results import Case

FILES = ["app/tests/test_a.py", "app/src/a.py", "app/web/b.test.js", "app/x/same.go", "app/y/same.go", "app/y/one.go"]


@pytest.fixture(scope="module")
def locator(tmp_path_factory):
    top = tmp_path_factory.mktemp("checkout")
    for name in FILES:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).touch()
    subprocess.run("git init -q && git add .", shell=True, cwd=top, check=True)
    return SourceLocator(top / "app", top)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({"file": "tests/test_a.py", "line": 3}, ("app/tests/test_a.py", 3)),
        ({"file": "tests/test_a.py"}, ("app/tests/test_a.py", 1)),
        (
            {"file": "tests/test_a.py", "line": 3, "details": "src/a.py:4: in f\ntests/test_a.py:9: AssertionError"},
            ("app/tests/test_a.py", 9),
        ),
        (
            {"file": "tests/test_a.py", "line": 3, "details": "tests/test_a.py:9: in test\ntests/test_a.py:3: in help"},
            ("app/tests/test_a.py", 3),
        ),
        ({"details": 'File "/usr/lib/os.py", line 2\nFile "/copy/src/a.py", line 5, in f'}, ("app/src/a.py", 5)),
        ({"details": "at it (file:///in/container/web/b.test.js:7:11)"}, ("app/web/b.test.js", 7)),
        ({"details": "    one.go:12: wrong"}, ("app/y/one.go", 12)),
        ({"details": "    same.go:12: wrong"}, ("", 0)),
        ({"details": "/venv/site-packages/src/a.py:8: Error"}, ("", 0)),
        ({"file": "../../outside.py", "details": "\0.py:1 " + "x" * 5000 + ".py:1"}, ("", 0)),
    ],
)
def test_a_failure_is_placed_in_the_repository(locator, case, expected):
    assert locator.locate(Case(name="test", status="failed", **case)) == expected
