"""Lanes without its extras, in a real environment that has only the core packages."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.publish.s3_server import isolated_aws_settings
from tests.support import REPOSITORY, tool, user_environment
from tests.trajectory import samples
from tests.trajectory.suite import server

MESSAGE = "the extra nox-lanes[mcp] is not installed. Install it with: "
LIVE_CHECK = "assert: {tool: echo, args: {text: hello}, expect: {not_error: true}}"
JOBS = f"""
    marker: {{run: touch started}}
    rules: {{assertions: {{path: rules.yaml, transcript: run.jsonl}}}}
    live: {{assertions: {{path: live.yaml, server: "{server()}"}}}}
"""


def uv(*arguments):
    subprocess.run([tool("uv"), "--quiet", *map(str, arguments)], env=user_environment(), check=True)


def install_core(folder):
    """Install Lanes without extras into a new environment that has no pip, and return its `lanes` command."""
    uv("venv", "--no-project", "--python", sys.executable, folder)
    uv("pip", "install", "--python", folder / "bin/python", REPOSITORY)
    return [str(folder / "bin/lanes")]


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return install_core(tmp_path_factory.mktemp("core") / "env")


@pytest.fixture(autouse=True)
def files(project):
    project.jobs(JOBS)
    project.write("rules.yaml", "trajectory: [{type: presence, tools: [find]}]")
    project.write("run.jsonl", samples.claude_stream())
    project.write("live.yaml", LIVE_CHECK)


def test_transcript_rules_and_skipped_live_checks_need_no_extra(project, core):
    project.write("live.yaml", f"skip_unless_env: NEVER_SET\n{LIVE_CHECK}")
    project.jobs("rules: {assertions: {path: [rules.yaml, live.yaml], transcript: run.jsonl}}")

    assert project.run("main", expect=0, program=core).outcomes == {"main/rules": "passed"}
    project.lanes("assert", "rules.yaml", "live.yaml", "--transcript", "run.jsonl", expect=0, program=core)
    project.lanes("transcript", "run.jsonl", expect=0, program=core)


@pytest.mark.parametrize("command", ["run", "doctor"])
def test_live_checks_fail_the_preflight_before_any_job_starts(project, core, command):
    refused = project.lanes(command, "main", expect=2, program=core)

    assert f"live checks, for main/live: {MESSAGE}" in refused.stderr
    assert not (project / "started").exists()


@pytest.mark.parametrize("command", [["probe"], ["assert", "live.yaml"]], ids=["probe", "assert"])
def test_a_command_that_needs_the_extra_starts_no_server(project, core, command):
    refused = project.lanes(*command, "--server", "touch started", expect=2, program=core)

    assert MESSAGE in refused.stderr
    assert not (project / "started").exists()


def test_live_checks_that_an_earlier_job_writes_make_their_job_an_error(project, core):
    project.jobs("""
        write: {run: cp live.yaml later.yaml}
        live: {needs: write, assertions: later.yaml}
    """)

    job = project.run("main", expect=1, program=core).job("main/live")

    assert job["outcome"] == "error"
    assert MESSAGE in job["reason"]


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_the_printed_command_replaces_an_old_sdk_and_makes_live_checks_run(project, tmp_path_factory, installer):
    folder = tmp_path_factory.mktemp("upgrade") / "an env"
    lanes = install_core(folder)
    uv("pip", "install", "--python", folder / "bin/python", "mcp<2", "httpx2")
    path = os.defpath if installer == "pip" else f"{Path(tool('uv')).parent}{os.pathsep}{os.defpath}"

    command = project.run("main", expect=2, program=lanes, env={"PATH": path}).stderr.partition(MESSAGE)[2]
    subprocess.run(command, shell=True, env=user_environment(PATH=path), check=True)

    assert f"{installer} " in command
    assert project.run("main", expect=0, program=lanes).outcomes["main/live"] == "passed"


def test_the_coverage_key_needs_its_extra_in_a_run_and_in_a_merge(project, core):
    project.write("use.py", "x = 1\n")
    project.jobs("unit: {run: coverage run use.py}", top="coverage: {fail_under: 100}")
    message = "the extra nox-lanes[coverage] is not installed. Install it with: "

    assert message in project.run(expect=2, program=core).stderr
    project.run("--out", "whole", expect=0)
    merged = project.lanes("merge", "whole", "--out", "merged", expect=1, program=core)
    assert message in merged.result["problems"][0]


@pytest.mark.parametrize("command", ["run", "doctor", "publish"])
def test_publishing_to_s3_needs_its_extra(project, core, command):
    project.jobs("marker: {run: touch started}", top="publish: {to: 's3://results', if_missing: skip}")

    refused = project.lanes(command, expect=2, program=core, env=isolated_aws_settings("http://127.0.0.1:1"))

    message, _, install_command = refused.stderr.partition(" is not installed. Install it with: ")
    assert message.endswith("publishing to s3://results: the extra nox-lanes[s3]")
    assert "boto3>=" in install_command
    assert not (project / "started").exists()


def test_an_acp_agent_fails_the_preflight_without_its_extra(project, core):
    project.jobs("talk: {agent: {vendor: acp, bin: sh, prompt: Hello.}, assertions: rules.yaml, opt_in: false}")

    refused = project.run("main", expect=2, program=core)

    assert "the extra nox-lanes[acp] is not installed" in refused.stderr
    assert "agent-client-protocol" in refused.stderr
