"""Plays a workflow: each job in a clone of its own, with artifacts handed over as the actions would."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import yaml

from tests.ci.machine import Machine

STATUS = re.compile(r"always\(\)|cancelled\(\)")


def evaluate(expression, context):
    """Only the few forms that Lanes writes; anything else is an error."""
    words = {"||": " or ", "&&": " and ", "!": " not ", "always()": "True", "cancelled()": "False"}

    def python(found):
        token = found[0]
        return token if token[0] == "'" else words.get(token) or repr(context.get(token, ""))

    return eval(re.sub(r"'[^']*'|\|\||&&|!|\w+\(\)|[a-z]+(\.\w+)+", python, expression), {"__builtins__": {}})


def fill(value, context):
    return re.sub(r"\$\{\{ ((?:'[^']*'|[^'])*?) \}\}", lambda found: str(evaluate(found[1], context)), str(value))


def is_due(part, context, failed):
    condition = part.get("if", "True").removeprefix("${{").removesuffix("}}")
    return evaluate(condition.strip(), context) and (not failed or bool(STATUS.search(condition)))


class Workflow:
    def __init__(self, repository, folder, event="push", **context):
        self.jobs = yaml.safe_load((repository / ".github/workflows/lanes.yml").read_text())["jobs"]
        self.results, self.artifacts, self.machines = {}, {}, []
        self._repository, self._folder = repository, folder
        self._context = {"github.event_name": event, **context}

    def play(self):
        for id in self.jobs:
            self.play_job(id)
        return self

    def play_job(self, id):
        job = self.jobs[id]
        needs = {f"needs.{need}.result": self.results[need] for need in job.get("needs", [])}
        context = self._context | needs
        if not is_due(job, context, failed=any(result != "success" for result in needs.values())):
            self.results[id] = "skipped"
        else:
            shards = job.get("strategy", {"matrix": {"shard": [""]}})["matrix"]["shard"]
            passed = [self._play_steps(job["steps"], context | {"matrix.shard": shard}) for shard in shards]
            self.results[id] = "success" if all(passed) else "failure"
        return self.results[id]

    def _play_steps(self, steps, context):
        machine = Machine(self._folder / str(len(self.machines)))
        self.machines.append(machine)
        files = {name: machine.folder / name for name in ("GITHUB_PATH", "GITHUB_STEP_SUMMARY")}
        paths = files | {"RUNNER_TEMP": machine.folder / "temp", "GITHUB_WORKSPACE": machine.checkout}
        machine.env |= {name: str(path) for name, path in paths.items()} | {"GITHUB_ACTIONS": "true", "CI": "true"}
        context |= {"runner.temp": machine.env["RUNNER_TEMP"]}
        for step in steps:
            if is_due(step, context, bool(machine.failed_steps)):
                files["GITHUB_PATH"].write_text("")
                if not self._play_step(step, machine, context):
                    machine.failed_steps.append(step.get("name") or step.get("uses") or step["run"])
                for folder in files["GITHUB_PATH"].read_text().splitlines():
                    machine.add_to_path(folder)
        return not machine.failed_steps

    def _play_step(self, step, machine, context):
        env, inputs = (
            {key: fill(value, context) for key, value in step.get(part, {}).items()} for part in ("env", "with")
        )
        if "run" in step:
            return machine.passes(fill(step["run"], context), env)
        action = step["uses"].partition("@")[0]
        if action == "actions/checkout":
            machine.clone(self._repository)
        elif action == "actions/upload-artifact":
            return self._upload(inputs)
        elif action == "actions/download-artifact":
            self._download(inputs)
        else:
            assert action == "actions/setup-python"
        return True

    def _upload(self, inputs):
        assert not re.search(r'[":<>|*?\r\n/\\]', inputs["name"])
        files = [path for path in map(Path, inputs["path"].splitlines()) if path.is_file()]
        if files:
            self.artifacts[inputs["name"]] = {path.name: path.read_bytes() for path in files}
        return bool(files)

    def _download(self, inputs):
        assert inputs["merge-multiple"] == "True"
        Path(inputs["path"]).mkdir(parents=True, exist_ok=True)
        for name, files in self.artifacts.items():
            for file, content in files.items() if fnmatchcase(name, inputs["pattern"]) else ():
                Path(inputs["path"], file).write_bytes(content)
