"""Other projects' mcp-assert files, unchanged, and the real servers that they were written for."""

import json
import random
import shlex
import subprocess
import sys
from contextlib import contextmanager, nullcontext

import pytest
import yaml

from lanes.junit.reader import read_cases
from tests.support import shared
from tests.trajectory.suite import SERVER


def mutate(document, rng):
    """Changes one thing that the file expects into its opposite."""
    if "assert" in document:
        expect = document["assert"]["expect"]
        key = rng.choice(sorted(expect))
        expect[key] = not expect[key] if isinstance(expect[key], bool) else [f"not {part}" for part in expect[key]]
        return
    rule, called = rng.choice(document["trajectory"]), rng.choice(document["trace"])["tool"]
    match rule["type"]:
        case "presence":
            rule["tools"].append("never_called")
        case "absence":
            rule["tools"].append(called)
        case "order":
            rule["tools"].reverse()
        case "args_contain":
            rule["args"][rng.choice(sorted(rule["args"]))] = "another value"


@contextmanager
def warm(package):
    """The command line of that package's server, which then starts at once."""
    script = str(SERVER.with_name("warm_server.py"))
    with subprocess.Popen([sys.executable, script, package], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield shlex.join([sys.executable, "-S", script, str(int(process.stdout.readline()))])
        finally:
            process.kill()


@pytest.mark.parametrize("suite", ["agent-lsp-trajectory", "time", "git"])
def test_each_file_passes_as_it_is_and_fails_when_mutated(project, new_project, suite):
    folder = shared("mcp-assert") / suite
    names = [name for name in json.loads((folder.parent / "expected.json").read_text()) if name.startswith(suite)]
    for name in names:
        document = yaml.safe_load((folder.parent / name).read_text())
        mutate(document, random.Random(name))
        project.write(name, json.dumps(document))
    repository = new_project("repository")
    repository.commit()
    with warm(f"mcp_server_{suite}") if suite in ("time", "git") else nullcontext("unused") as server:
        live = ("--server", server, "--fixture", repository.root)
        project.start("assert", "--suite", folder, suite, "--junit", "out.xml", *live).wait(expect=1, seconds=600)
    assert [case.status for case in read_cases(project / "out.xml")] == ["failed"] * len(names) + ["passed"] * len(
        names
    )
    assert repository.git("branch") == "* main\n"
