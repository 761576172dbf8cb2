"""Reads TeamCity's settings with a Kotlin parser, and plays build chains from them."""

import json
import re
import shutil
import subprocess
from graphlib import TopologicalSorter

import tree_sitter_kotlin
from tree_sitter import Language, Parser

from tests.ci.machine import Machine

STRING = r'"(?:[^"\\$\n]|\\["\\$n]|\\u[0-9a-f]{4})*"'
SETTINGS = ".teamcity/settings.kts"


def value(literals, parameters=None):
    """Of Kotlin strings that are joined with +, once TeamCity has expanded it."""
    assert re.fullmatch(rf"{STRING}(\s*\+\s*{STRING})*", literals.strip()), literals
    unescaped = (
        re.sub(r"\\(.)", lambda at: "$" if at[1] == "$" else at[0], one) for one in re.findall(STRING, literals)
    )
    text = "".join(map(json.loads, unescaped))

    def expand(reference):
        if reference[0] == "%%":
            return "%"
        assert reference[1] in (parameters or {}), f"No agent would have the parameter in {text!r}"
        return parameters[reference[1]]

    return re.sub(r"%([^%]*)%?", expand, text)


class Step:
    def __init__(self, source):
        self.settings, script = source.split("\n            scriptContent =")
        self.name = value(re.search(rf"name = ({STRING})", source)[1])
        self.script = value(script)
        self.mode = next(iter(re.findall(r"ExecutionMode\.(\w+)", self.settings)), "DEFAULT")
        self._conditions = re.findall(r'(?m)^ {16}(\w+)\("(.*?)"(?:, "(.*)")?\)$', self.settings)

    def runs(self, parameters, steps_have_passed, build_is_green):
        for comparison, name, expected in self._conditions:
            actual = parameters.get(name)
            holds = {"equals": actual == expected, "doesNotEqual": actual != expected, "doesNotExist": actual is None}
            if not holds[comparison]:
                return False
        modes = {"DEFAULT": steps_have_passed, "RUN_ON_SUCCESS": build_is_green, "RUN_ON_FAILURE": True, "ALWAYS": True}
        return modes[self.mode]


class BuildType:
    def __init__(self, own_source, templates):
        self.name = value(re.search(rf"name = ({STRING})", own_source)[1])
        self.template = next(iter(re.findall(r"(?m)^    templates\((\w+)\)", own_source)), None)
        self.source = source = own_source + (templates[self.template] if self.template else "")
        self.parameters = {
            name: value(text) for name, text in re.findall(rf'(?m)^ +param\("(.*?)", ({STRING})', source)
        }
        self.passwords = dict(re.findall(r'password\("env\.(\w+)", "(.*)"\)', source))
        self.dependencies = re.findall(r"(?m)^ +dependency\((\w+)\)", source)
        self.published = re.findall(r'(?m)^    artifactRules = "(.*)"', source)
        self.steps = [Step(step) for step in re.findall(r"(?s)\n        script \{\n(.*?)\n        \}", source)]
        assert len({step.name for step in self.steps}) == len(self.steps)
        caches = re.findall(rf"(?s)buildCache \{{\s+name = ({STRING}).*?rules = ({STRING})", source)
        self.caches = {value(name, self.parameters): value(folder) for name, folder in caches}

    def step(self, name):
        return next(step for step in self.steps if step.name == name)

    def block(self, name):
        """The statements of a block such as `requirements`."""
        found = re.search(rf"(?ms)^    {name} \{{\n(.*?)^    \}}", self.source)
        return [line.strip() for line in found[1].splitlines()] if found else []

    def dependency(self, id):
        return re.search(rf"(?s)dependency\({id}\) \{{(.*?)\n        \}}", self.source)[1]


def build_types(source):
    assert not Parser(Language(tree_sitter_kotlin.language())).parse(source.encode()).root_node.has_error
    found = re.findall(r"(?ms)^object ([A-Za-z]\w{0,59}) : (BuildType|Template)\(\{\n(.*?)^\}\)", source)
    registered = re.findall(r"(?m)^    (buildType|template)\((.*)\)", source)
    assert [(kind.lower(), id) for id, kind, _ in found] == [(kind.lower(), id) for kind, id in registered]
    assert len({id.lower() for id, _, _ in found}) == len(found)
    assert len({body.splitlines()[0].lower() for _, _, body in found}) == len(found), "Two have the same name"
    templates = {id: body for id, kind, body in found if kind == "Template"}
    return {id: BuildType(body, templates) for id, kind, body in found if kind == "BuildType"}


class FinishedBuild:
    def __init__(self, folder):
        self.folder, self.artifacts = folder, folder / "artifacts"
        self.artifacts.mkdir(parents=True)
        self.passed, self.log, self.steps, self.failed_steps = True, "", [], []

    @property
    def run_folder(self):
        return self.folder / "run"

    @property
    def result(self):
        return json.loads((self.run_folder / "result.json").read_text())


class Chain(dict):
    """The finished builds of a chain by id, in the order in which they ran."""

    def __init__(self, types, branch, parameters):
        self.types, self.branch, self.parameters = types, branch, parameters

    @property
    def merge(self):
        return list(self.values())[-1]

    @property
    def failed_steps(self):
        return {id: build.failed_steps for id, build in self.items() if not build.passed}

    @property
    def logs(self):
        return "\n".join(f"==== {id}\n{build.log}" for id, build in self.items())


class Server:
    """A server with one persistent agent. Where TeamCity's documentation is silent, it does what is worst for Lanes.

    Every build has the same checkout folder, and all branches share the cache of each name.
    """

    def __init__(self, repository, folder, secrets=None, has_branch_specification=True):
        self._repository, self._folder, self._secrets = repository, folder, secrets or {}
        self._has_branch_specification = has_branch_specification
        self._build_count = 0
        self.agent = Machine(folder / "agent")
        self.caches = folder / "caches"
        self.caches.mkdir()

    def play(self, id="Lanes", branch="main", settings_from="main", is_personal=False):
        """Run a build after all that it depends on."""
        types = build_types(self._git(self._repository, "show", f"{settings_from}:{SETTINGS}"))
        parameters = {"system.build.is.personal": "true"} if is_personal else {}
        if self._has_branch_specification:
            parameters["teamcity.build.branch.is_default"] = str(branch == "main").lower()
        dependencies, pending = {}, [id]
        while pending:
            build_id = pending.pop()
            dependencies[build_id] = types[build_id].dependencies
            pending += dependencies[build_id]
        chain = Chain(types, branch, parameters)
        for build_id in TopologicalSorter(dependencies).static_order():
            chain[build_id] = self._play_build(chain, build_id)
        return chain

    def rerun_failed(self, earlier):
        """Run the failed builds of a chain again, and keep the others."""
        chain = Chain(earlier.types, earlier.branch, earlier.parameters)
        for id, build in earlier.items():
            chain[id] = build if build.passed else self._play_build(chain, id)
        return chain

    def _play_build(self, chain, id):
        self._build_count += 1
        build_type, build = chain.types[id], FinishedBuild(self._folder / f"{self._build_count}-{id}")
        checkout = self.agent.checkout
        self._check_out(build_type, chain.branch)
        for source in build_type.dependencies:
            self._receive(build, chain[source], build_type.dependency(source))
        for name, folder in build_type.caches.items():
            if (self.caches / name).exists():
                shutil.copytree(self.caches / name, checkout / folder, dirs_exist_ok=True)
        self._run_steps(build, build_type, chain.parameters | build_type.parameters)
        for pattern in build_type.published:
            for path in checkout.glob(pattern):
                shutil.copy(path, build.artifacts)
        for name, folder in build_type.caches.items():
            if (checkout / folder).exists():
                shutil.rmtree(self.caches / name, ignore_errors=True)
                shutil.copytree(checkout / folder, self.caches / name)
        if (checkout / ".lanes/ci/run").exists():
            shutil.copytree(checkout / ".lanes/ci/run", build.run_folder, symlinks=True)
        return build

    def _check_out(self, build_type, branch):
        checkout = self.agent.checkout
        if "cleanCheckout = true" in build_type.source and checkout.exists():
            shutil.rmtree(checkout)
        checkout.mkdir(exist_ok=True)
        heads = "*" if build_type.parameters.get("teamcity.git.fetchAllHeads") == "true" else branch
        self._git(checkout, "init", "-q")
        self._git(checkout, "fetch", "-q", self._repository, f"+refs/heads/{heads}:refs/remotes/origin/{heads}")
        self._git(checkout, "checkout", "-q", "--force", "-B", branch, f"refs/remotes/origin/{branch}")

    def _receive(self, build, source, dependency):
        if not source.passed:
            assert "onDependencyFailure = FailureAction.ADD_PROBLEM" in dependency
            build.passed = False
        file, target = re.search(r'artifactRules = "\?:(.*) => (.*)"', dependency).groups()
        if (source.artifacts / file).exists():
            (self.agent.checkout / target).mkdir(parents=True, exist_ok=True)
            shutil.copy(source.artifacts / file, self.agent.checkout / target)

    def _run_steps(self, build, build_type, parameters):
        env = {name.removeprefix("env."): text for name, text in parameters.items() if name.startswith("env.")}
        env |= {variable: self._secrets[reference] for variable, reference in build_type.passwords.items()}
        self.agent.output = ""
        for step in build_type.steps:
            if step.runs(parameters, steps_have_passed=not build.failed_steps, build_is_green=build.passed):
                build.steps.append(step.name)
                if not self.agent.passes(step.script, {"TEAMCITY_VERSION": "2025.07", **env}):
                    build.failed_steps.append(step.name)
                    build.passed = False
        build.log = self.agent.output

    def _git(self, folder, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=folder, env=self.agent.env, text=True)
