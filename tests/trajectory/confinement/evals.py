"""Builds projects whose agent is `shell_agent.py`."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support import LANES, unavailable

ANSWER = "the answer is 42"
NO_HIDING = {"LANES_NO_HIDING": "1"}
# Lanes runs as a user without privileges, who owns the same files as the user of the tests.
AS_PLAIN_USER = ("unshare", "--user", "--map-user=4321", "--map-group=4321", *LANES)


@cache
def _has_namespaces():
    command = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "true"]
    return bool(shutil.which("unshare")) and subprocess.run(command, capture_output=True).returncode == 0


def require_namespaces():
    if not _has_namespaces():
        unavailable("this system does not let its users create namespaces")


def fill(project):
    source = Path(__file__).with_name("shell_agent.py").read_text()
    project.write("bin/agent", f"#!{os.path.realpath(sys.executable)} -S\n{source}".encode(), executable=True)
    project.write("rules.yaml", "trajectory: [{type: final_text, contains: DONE}]")
    project.write("answers.txt", f"{ANSWER}\n")
    project.write("a.py", "foo = 1\n")


def job(*commands, agent=(), **keys):
    settings = {"vendor": "claude", "bin": "bin/agent", "prompt": "\n".join(commands), **dict(agent)}
    return {
        "workspace": "sandbox",
        "files": ["a.py"],
        "assertions": "rules.yaml",
        "opt_in": False,
        "agent": settings,
    } | keys


def define(project, **jobs):
    project.write("lanes.yaml", json.dumps({"lanes": {"main": {"jobs": jobs}}}))


def outputs(run, name, subfolder="."):
    """Return what each of the agent's commands has printed."""
    lines = (run.job_folder(f"main/{name}") / subfolder / "transcript.ndjson").read_text().splitlines()
    events = [event for event in map(json.loads, lines) if event.get("type") == "user"]
    return [event["message"]["content"][0]["content"] for event in events]
