"""Reads TeamCity's settings with a Kotlin parser, and plays a build chain from them."""

import json
import re
import shutil

import tree_sitter_kotlin
from tree_sitter import Language, Parser

from tests.ci.machine import Machine

STRING = r'"(?:[^"\\$\n]|\\["\\$n]|\\u[0-9a-f]{4})*"'


def value(literals):
    """Of Kotlin strings that are joined with +, once TeamCity has expanded it."""
    assert re.fullmatch(rf"{STRING}(\s*\+\s*{STRING})*", literals.strip()), literals
    unescaped = (
        re.sub(r"\\(.)", lambda at: "$" if at[1] == "$" else at[0], one) for one in re.findall(STRING, literals)
    )
    text = "".join(map(json.loads, unescaped))
    assert "%" not in text.replace("%%", ""), f"TeamCity would take a parameter from {text!r}"
    return text.replace("%%", "%")


class BuildType:
    def __init__(self, source):
        self.source = source
        self.name = value(re.search(rf"name = ({STRING})", source)[1])
        self.passwords = dict(re.findall(r'password\("env\.(\w+)", "(.*)"\)', source))
        self.dependencies = re.findall(r"dependency\((\w+)\)", source)
        self.published = re.findall(r'(?m)^    artifactRules = "(.*)"', source)
        self.downloads = re.findall(r'artifactRules = "\?:(.*) => (.*)"', source)
        steps = re.findall(r"(?s)script \{\n(.*?)scriptContent =(.*?)\n        \}", source)
        self.steps = [("executionMode" in settings, value(script)) for settings, script in steps]


def build_types(repository):
    source = (repository / ".teamcity/settings.kts").read_text()
    assert not Parser(Language(tree_sitter_kotlin.language())).parse(source.encode()).root_node.has_error
    found = re.findall(r"(?ms)^object ([A-Za-z]\w{0,79}) : BuildType\(\{\n(.*?)^\}\)", source)
    assert [id for id, _ in found] == re.findall(r"(?m)^    buildType\((.*)\)", source)
    assert len({id.lower() for id, _ in found}) == len(found)
    return {id: BuildType(body) for id, body in found}


def play(repository, folder, id, secrets):
    """Whether the build passed, and the log of each build of its chain."""
    builds, store, logs, passed = build_types(repository), folder / "store", {}, {}
    store.mkdir(parents=True)
    for name in (*builds[id].dependencies, id):
        build, machine = builds[name], Machine(folder / name)
        machine.clone(repository)
        for file, target in build.downloads:
            (machine.checkout / target).mkdir(parents=True)
            shutil.copy(store / file, machine.checkout / target)
        env = {"TEAMCITY_VERSION": "2025.07"} | {variable: secrets[at] for variable, at in build.passwords.items()}
        passed[name] = True
        for after_a_failure, script in build.steps:
            if passed[name] or after_a_failure:
                passed[name] &= machine.passes(script, env)
        for path in build.published:
            shutil.copy(machine.checkout / path, store)
        logs[name] = machine.output
    return passed[id], logs
