"""Other projects' mcp-assert files, unchanged, and the real servers that they were written for."""

import json
import random

import pytest
import yaml

from lanes.junit.reader import cases
from tests.support import shared, tool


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


@pytest.mark.parametrize("mutated", [False, True], ids=["unchanged", "mutated"])
@pytest.mark.parametrize("suite", ["agent-lsp-trajectory", "time", "git"])
def test_each_file_passes_as_it_is_and_fails_when_mutated(project, new_project, suite, mutated):
    folder = shared("mcp-assert") / suite
    names = [name for name in json.loads((folder.parent / "expected.json").read_text()) if name.startswith(suite)]
    if mutated:
        for name in names:
            document = yaml.safe_load((folder.parent / name).read_text())
            mutate(document, random.Random(name))
            project.write(name, json.dumps(document))
    repository = new_project("repository")
    repository.commit()
    live = ["--server", tool(f"mcp-server-{suite}"), "--fixture", repository.root] if suite in ("time", "git") else []
    command = project.start("assert", "--suite", suite if mutated else folder, "--junit", "out.xml", *live)
    command.wait(expect=int(mutated), seconds=600)
    assert [case.status for case in cases(project / "out.xml")] == ["failed" if mutated else "passed"] * len(names)
    assert repository.git("branch") == "* main\n"
