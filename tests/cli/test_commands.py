import json
import shlex
import sys

import pytest

from lanes.cli.parser import COMMANDS, command_parser


@pytest.mark.parametrize("command", COMMANDS)
def test_each_commands_help_has_an_example(command):
    assert f"lanes {command}" in command_parser(command).format_help().partition("example:")[2]


@pytest.mark.parametrize(
    ("argv", "part"),
    [
        ([], "Name a command"),
        (["rnu"], "Did you mean 'run'?"),
        (["run", "--fail-fats"], "Did you mean '--fail-fast'?"),
        (["run", "-C", "."], "before the command"),
        (["run", "--out", "lanes.yaml/out"], "another folder"),
        (["run", "-j", "0"], "1 or more"),
        (["run", "--matrix", "v"], "NAME=VALUE"),
        *((["run", "--shard", shard], "I/N") for shard in ("0/3", "4/3", "x")),
        (["run", "--hold", "--ci", "github"], "refused on CI"),
        *((["run", flag, "caf\udce9"], "not valid UTF-8") for flag in ("--", "--filter", "--out")),
        (["-C", "nowhere", "run"], "nowhere"),
        (["-C", "..", "run"], "lanes init"),
        (["plan", "--diff", "--json"], "Leave out --json"),
    ],
)
def test_bad_usage_is_exit_2_with_the_remedy(project, argv, part):
    project.jobs("a: {run: 'true'}")
    assert part in project.lanes(*argv, expect=2).stderr


def test_plan_says_what_would_run_and_why_and_runs_nothing(project):
    project.jobs("a: {run: touch ran}\nb: {run: [make], needs: a}\nc: {run: x, opt_in: true}")
    text = project.lanes("plan", expect=0).stdout
    assert "skip  main/c  because it is opt_in" in text
    assert text.endswith("2 jobs to run, 1 skipped\n")
    jobs = json.loads(project.lanes("plan", "--json", env={"LANES_LANE": "main/b"}, expect=0).stdout)["jobs"]
    assert [(job["id"], job["reason"]) for job in jobs] == [("main/a", "main/b waits for it"), ("main/b", "named")]
    assert sorted(path.name for path in project.root.iterdir()) == ["lanes.yaml"]


def test_the_printed_command_runs_the_failed_cell_again(project):
    project.jobs("""
        "it's": {run: test "$MATRIX_V" = ok, matrix: {v: [ok, "a $b"]}}
        """)
    first = project.lanes("-C", project.root.name, "run", cwd=project.root.parent, expect=1)
    [line] = [line for line in first.stdout.splitlines() if "rerun: " in line]
    again = project.lanes(*shlex.split(line)[2:], cwd=project.root.parent, expect=1)
    assert again.outcomes == {"main/it's[v=a $b]": "failed"}


def test_accents_reach_a_job_and_its_files_in_an_ascii_locale(project):
    project.jobs("crème: {run: 'echo $V > é.txt; cat é.txt', env: {V: ça}, artifacts: é.txt}")
    run = project.run("main/crème", env={"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}, expect=0)
    assert (run.job_folder("main/crème") / "artifacts" / "é.txt").read_text() == "ça\n"


def test_a_plain_run_imports_nothing_heavy(project):
    project.jobs("a: {run: 'true'}")
    run = project.run(expect=0, program=[sys.executable, "-X", "importtime", "-m", "lanes"])
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "yaml" in imported
    heavy = {"argcomplete", "docker", "nox", "invoke", "requests", "http", "mcp", "wcwidth", "junitparser"}
    assert not imported & heavy


def test_on_windows_importing_is_harmless_and_running_is_refused(project):
    script = "import os, sys; sys.modules['fcntl'] = None; from lanes.cli import main; os.name = 'nt'; exit(main())"
    assert "Linux and macOS" in project.lanes("-c", script, program=[sys.executable], expect=2).stderr
