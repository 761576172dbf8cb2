"""Builds the package of docs/how-to/plugins.md from the page's code blocks, and runs the page's config with it."""

import json
import os
import re
import subprocess
import sys

from tests.support import REPOSITORY, tool

PAGE = REPOSITORY / "docs/how-to/plugins.md"
NAMED_BLOCK = re.compile(r"^```\w+\n# ([\w/.]+)[^\n]*\n(.*?)^```", re.MULTILINE | re.DOTALL)

TRANSCRIPT = [
    {"kind": "call", "id": "1", "tool": "read", "input": {"path": "a"}},
    {"kind": "reply", "id": "1", "ok": True, "output": "text"},
    {"kind": "end", "ok": True, "answer": "All tidy."},
]
# These scripts stand for the programs that the page's plugins call.
PROGRAMS = {
    "acme-test": """
        if [ "$1" = --list ]; then printf 'one\\ntwo\\n'; exit; fi
        report=$2; shift 2
        { echo '<testsuite>'; printf '<testcase name="%s"/>' "$@"; echo '</testsuite>'; } > "$report"
    """,
    "acme-copy": 'test -s "$1" && echo "$2" >> "$(dirname "$0")/copied"',
    "acme": "\n".join(f"echo '{json.dumps(event)}'" for event in TRANSCRIPT),
}


def test_the_package_on_the_page_installs_and_works(project, tmp_path):
    source, site, programs = tmp_path / "source", tmp_path / "site", tmp_path / "programs"
    files = dict(NAMED_BLOCK.findall(PAGE.read_text()))
    project.write("lanes.yaml", files.pop("lanes.yaml"))
    project.write("rules.yaml", "name: rules\ntrajectory:\n  - {type: presence, tools: [read]}\n")
    for name, text in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text)
    options = ["--offline", "--no-cache", "--no-build-isolation", "--python", sys.executable, "--target", site]
    subprocess.run([tool("uv"), "pip", "install", *options, source], check=True)
    programs.mkdir()
    for name, script in PROGRAMS.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)

    env = {"PYTHONPATH": site, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    run = project.run("main/tests", "main/agent", env=env, expect=0)

    assert run.outcomes == {"main/tests": "passed", "main/agent": "passed"}
    assert run.job("main/tests")["tests"]["passed"] == 2
    assert "All tidy." in (run.job_folder("main/agent") / "transcript.txt").read_text()
    assert (programs / "copied").read_text().splitlines()[-1] == f"acme://runs/{run.result['id']}/result.json"
