"""Builds the steps that several jobs of the workflow have."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from lanes.ci.github.action_pins import pinned_action
from lanes.ci.github.workflow_triggers import as_condition
from lanes.ci.github.workflow_yaml import Step, YamlMap, as_yaml, expression, without_empty_values
from lanes.ci.pipeline_variables import MachineVariables
from lanes.ci.step_scripts import SOURCE_VARIABLE, StepScripts
from lanes.config.load import Project
from lanes.config.model.field_types import System
from lanes.config.model.github_settings import READS_TOKEN, GitHubStep, expressions_in
from lanes.config.python_version import parse_python
from lanes.pipeline.job_graph import PipelineJob
from lanes.plan.versions_from_git import takes_version_from_git

DEFAULT_RUNNER_LABELS: dict[System, tuple[str, ...]] = {"linux": ("ubuntu-latest",), "macos": ("macos-latest",)}

# These are two spellings of the folder for Lanes' installation and results: one for an action's inputs, and one for
# bash. GitHub's runner empties the folder above it before each job:
# https://github.com/actions/runner/blob/main/src/Runner.Worker/TempDirectoryManager.cs
WORK_DIR = f"{expression('runner.temp')}/lanes"
WORK_DIR_IN_SHELL = "$RUNNER_TEMP/lanes"

PART_PREFIX = "lanes-part-"  # The artifact with a machine's run folder is named after its workflow job and its id.


class CommonSteps:
    """Builds the steps that prepare a machine."""

    def __init__(self, project: Project, folder: str) -> None:
        self.scripts = StepScripts(project, folder, WORK_DIR_IN_SHELL)
        self._project = project
        self._settings = project.settings.ci.github

    def runs_on(self, system: System, lane_labels: tuple[str, ...] | None = None) -> str | list[str]:
        """Return a `runs-on` value from the lane's runner labels, or else the project's, or else the default ones."""
        labels = lane_labels or self._settings.runs_on.get(system) or DEFAULT_RUNNER_LABELS[system]
        return labels[0] if len(labels) == 1 else list(labels)

    def permissions(self, *own: Mapping[str, str]) -> YamlMap | None:
        """Return a workflow job's `permissions`, or None if the workflow's own are enough."""
        added = {scope: level for mapping in (self._settings.permissions, *own) for scope, level in mapping.items()}
        return {"contents": "read", **added} if added else None

    def python_for_lanes(self, pythons: Iterable[str]) -> str:
        """Return the one of a machine's Pythons that Lanes has to use in place of `ci.github.python`, or else "".

        actions/setup-python puts each Python's library on `LD_LIBRARY_PATH`, so two releases of one minor version
        would both load the library of the later step.
        """
        own = parse_python(self._settings.python)
        for version in filter(None, map(parse_python, pythons)):
            if own and version.program == own.program and version != own:
                return version.request
        return ""

    def install(
        self, jobs: Sequence[PipelineJob], python: str = "", in_container: bool = False, with_base: bool = False
    ) -> list[Step]:
        """Return the steps that check out the code, and install Lanes for these jobs, by default on the usual Python.

        `with_base` also fetches the commits that `HEAD` was made from, for the path filters.
        """
        checkout: YamlMap = {"persist-credentials": False, **self._settings.checkout}
        if jobs and takes_version_from_git(self._project.root):
            checkout.setdefault("fetch-depth", 0)
        if with_base and checkout.get("fetch-depth", "1") == "1":
            checkout["fetch-depth"] = 2
        steps = [action_step("checkout", checkout)]
        if in_container:
            # The checkout belongs to the runner's user, so git would refuse it in the container.
            script = ['git config --global --add safe.directory "$PWD"', *self.scripts.install("python3", jobs)]
        else:
            steps.append(action_step("setup-python", {"python-version": python or self._settings.python}))
            script = self.scripts.install("python", jobs)
        script.append(f'echo "{self.scripts.bin_dir}" >> "$GITHUB_PATH"')
        env = {} if self._project.settings.ci.install else {SOURCE_VARIABLE: expression(f"vars.{SOURCE_VARIABLE}")}
        return [*steps, script_step("Install Lanes", script, env=env)]

    def provide_pythons(self, pythons: Iterable[str], in_container: bool = False) -> list[Step]:
        """Return the steps that install those of these Pythons that `$LANES_PYTHONS` lists, one on each line."""
        versions = list(filter(None, map(parse_python, pythons)))
        if not versions:
            return []
        # The action's builds suit only some images, and it names GraalPy and a bare pypy3 in other ways than Lanes.
        if in_container or any(version.implementation == "graalpy" or len(version.numbers) < 2 for version in versions):
            script = ["# shellcheck disable=SC2086", *self.scripts.provide_pythons(["$LANES_PYTHONS"])]
            return [script_step("Install the jobs' Pythons", script, "env.LANES_PYTHONS")]
        inputs = {"python-version": expression("env.LANES_PYTHONS"), "allow-prereleases": True}
        return [action_step("setup-python", inputs, "env.LANES_PYTHONS", name="Install the jobs' Pythons")]

    def receive(self, group_ids: Sequence[str] = ()) -> list[Step]:
        """Return the steps that download and unpack the run folders of these workflow jobs, or else of all."""
        pattern = f"{PART_PREFIX}*"
        if group_ids:
            names = group_ids[0] if len(group_ids) == 1 else "{" + ",".join(group_ids) + "}"
            pattern = f"{PART_PREFIX}{names}-*"
        inputs = {"pattern": pattern, "merge-multiple": True, "path": f"{WORK_DIR}/downloads"}
        return [action_step("download-artifact", inputs), script_step("Unpack", self.scripts.unpack("*.tgz"))]


def step_env(variables: MachineVariables) -> dict[str, str]:
    """Return a step's `env`, which reads secrets from GitHub's `secrets` and `opt_in` variables from its `vars`."""
    env: dict[str, str] = {}
    for name, secret_name in variables.secrets.items():
        env[name] = expression(f"secrets.{secret_name or name}")
    for name in variables.opt_ins:
        env[name] = expression(f"vars.{name} || env.{name}")
    return env


def texts_in(value: object) -> Iterator[str]:
    """Yield every text in a value of the config, such as a list of steps."""
    value = as_yaml(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from texts_in(member)


def secrets_to_mask(*step_lists: Sequence[GitHubStep]) -> dict[str, str]:
    """Return variables that give Lanes the secrets which these steps read, because a step may pass one on to the jobs.

    Lanes masks the value of a variable with such a name in logs and artifacts, and no job inherits it.
    """
    code = " ".join(code for text in texts_in(step_lists) for code in expressions_in(text))
    sources = [f"secrets.{name}" for name in re.findall(r"(?i)\bsecrets\s*(?:\.\s*|\[\s*')(\w+)", code)]
    if re.search(READS_TOKEN, code):
        sources.append("github.token")
    numbered = enumerate(dict.fromkeys(sources), start=1)
    return {f"LANES_SETUP_SECRET_{number}": expression(source) for number, source in numbered}


def script_step(name: str, lines: list[str], condition: str = "", env: Mapping[str, str] | None = None) -> Step:
    step = {"name": name, "if": as_condition(condition), "env": env, "run": "\n".join(lines)}
    return Step(without_empty_values(step))


def action_step(action: str, inputs: Mapping[str, object], condition: str = "", name: str = "") -> Step:
    step = {"name": name, "if": as_condition(condition), "uses": pinned_action(action), "with": dict(inputs)}
    return Step(without_empty_values(step))


def upload_step(name: str, files: list[str]) -> Step:
    """Return the step that uploads files from the work folder as one artifact, even after a failure."""
    paths = "\n".join(f"{WORK_DIR}/{file}" for file in files)
    # With `overwrite`, a job that is run again replaces its earlier upload instead of failing on the name:
    # https://github.com/actions/upload-artifact#overwriting-an-artifact
    inputs = {"name": name, "path": paths, "overwrite": True, "if-no-files-found": "error"}
    if all(file.endswith(".tgz") for file in files):
        inputs["compression-level"] = 0
    return action_step("upload-artifact", inputs, "always()")


def user_steps(*step_lists: Iterable[GitHubStep]) -> list[Step]:
    """Return the steps of the config as steps of the workflow."""
    steps = []
    for step_list in step_lists:
        for step in map(as_yaml, step_list):
            assert isinstance(step, dict)
            steps.append(Step(step))
    return steps
