"""Under `--changed`, a threshold sees the same total as in a whole run."""

import json
import random

import pytest

from lanes.injected.pytest_pool_coverage_data import move_lines

PRICES = """
def price(kind):
    if kind == "a":
        return 1
    return 2

def discount(kind):
    if kind == "a":
        return 1
    return 2

def command_line():
    return 1
"""
REPORT = "coverage json -o .lanes/report.json && coverage report --fail-under=70"
COMMANDS = {
    "coverage run": (f"coverage run -m pytest && {REPORT}", ""),
    "branches and subprocesses": (
        f"coverage run -m pytest && coverage combine && {REPORT}",
        "branch = true\npatch = subprocess\nrelative_files = true",
    ),
    "pytest-cov": ("python -m pytest --cov --cov-report=json:.lanes/report.json --cov-fail-under=70", "branch = true"),
}


@pytest.mark.parametrize(("command", "settings"), COMMANDS.values(), ids=COMMANDS)
def test_reused_files_bring_their_data_also_when_lines_move(measured, command, settings):
    measured.write(".gitignore", ".coverage\n.coverage.*\n__pycache__\n")
    measured.write(".coveragerc", f"[run]\nsource_pkgs = shop\n{settings}\n")
    measured.write("shop/__init__.py", "")
    measured.write("shop/prices.py", PRICES)
    measured.write("shop/tool.py", "def main():\n    return 1\n")
    (measured / "test_it.py").unlink()
    for name in ("price", "discount"):
        body = f"from shop import prices\ndef test_it():\n    assert prices.{name}('a') + prices.{name}('b') == 3\n"
        measured.write(f"test_{name}.py", body)
    measured.write(
        "test_tool.py",
        """
        import subprocess, sys
        def test_tool():
            subprocess.run([sys.executable, "-c", "import shop.tool; shop.tool.main()"], check=True)
        """,
    )
    measured.jobs(f"unit: {{run: {json.dumps(command)}, suite: pytest, workers: 2}}")
    measured.commit()

    def outcome(*flags):
        run = measured.run(*flags)
        files = json.loads((measured / ".lanes/report.json").read_text())["files"]
        gaps = {name: (file["missing_lines"], file.get("missing_branches")) for name, file in files.items()}
        return (run.outcomes, gaps), run.log("main/unit")

    def assert_like_a_whole_run(running):
        changed, log = outcome("--changed")
        assert f"test files to run: {running}," in log, log
        assert changed == outcome()[0]
        assert changed[0] == {"main/unit": "passed"}

    assert_like_a_whole_run(running=3)
    assert_like_a_whole_run(running=0)
    measured.write("shop/prices.py", "# A comment.\n" + PRICES.replace("kind):\n", "kind):\n    kind += ''\n", 1))
    looks_at_all_files = "subprocess" in settings  # A measured subprocess searches the package for unexecuted files.
    assert_like_a_whole_run(running=1 + looks_at_all_files)
    measured.write("shop/prices.py", "\n" * 3 + (measured / "shop/prices.py").read_text().replace("\n\n", "\n"))
    assert_like_a_whole_run(running=0 + looks_at_all_files)
    measured.write("shop/unused.py", "VALUE = 1\n" * 20)
    changed, _ = outcome("--changed")
    assert changed == outcome()[0]
    assert changed[0] == {"main/unit": "failed"}


@pytest.mark.parametrize("seed", range(5))
def test_moving_lines_there_and_back_keeps_every_arc(seed):
    choose = random.Random(seed)
    there = dict(zip(range(1, 31), sorted(choose.sample(range(1, 60), 30)), strict=True))
    back = {new: old for old, new in there.items()}
    ends = [0, *there, *(-line for line in there)]
    arcs = {(choose.choice(ends), choose.choice(ends)) for _ in range(40)} | {(30, -1)}
    numbers = [end for arc in sorted(arcs) for end in arc]
    data = {"has_arcs": True, "files": {"a": {"": numbers}}, "plugins": {}, "packages": {}, "subprocesses": None}

    def arcs_of(data, name):
        return set(zip(data["files"][name][""][::2], data["files"][name][""][1::2], strict=True))

    moved = move_lines(data, str.upper, lambda name: there.get)
    assert {(there[30], -1), (there[30], -there[1])} <= arcs_of(moved, "A")
    assert arcs_of(move_lines(moved, str.lower, lambda name: lambda line: back.get(line, 1)), "a") == arcs


@pytest.mark.parametrize("conftest", ["", "import socket\nserver = socket.socket()\n"], ids=["forked", "fresh"])
def test_the_total_of_the_run_includes_reused_files_and_retries(measured, conftest):
    measured.write(".gitignore", ".coverage\n__pycache__\n")
    measured.write("conftest.py", conftest)
    measured.write("fail-b/keep", "")
    measured.write("test_other.py", "import lib\ndef test_other():\n    lib.d()\n")
    job = "unit: {run: pytest --cov --cov-fail-under=100, suite: pytest, retries: 1, env: {PARTS: abc, MARK: /once}}"
    measured.jobs(job, top="coverage: {fail_under: 100}")
    measured.commit()
    for outcome in ("passed", "flaky"):
        run = measured.run("--changed", expect=0)
        assert (run.outcomes["main/unit"], run.result["coverage"]["verdict"]) == (outcome, "met")
        assert ("fresh processes" in str(run.job("main/unit")["notes"])) == bool(conftest)
        measured.write("fail-b/once", "")
    assert "reused: 1" in run.log("main/unit")
