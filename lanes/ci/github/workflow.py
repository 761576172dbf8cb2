"""Generates the GitHub workflow for `lanes ci github`.

The workflow has a job for each lane and operating system, with the lane's shards as its matrix. A final job merges
their results. In this module, "job" means a job of the workflow and not a job of a lane.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import astuple

from lanes.ci.github.workflow_yaml import dump_workflow, escape_expressions, expression, pinned_action
from lanes.ci.pipeline import PipelineLane, TriggerGroup, group_by_trigger, needs_mcp_extra, pipeline_lanes
from lanes.ci.pipeline_variables import MachineVariables, lane_variables, merge_variables
from lanes.ci.step_scripts import SOURCE_VARIABLE, StepScripts
from lanes.config.load import Project
from lanes.config.model.ci_settings import GitHubStep, GitHubTrigger, Schedule
from lanes.config.model.field_types import System
from lanes.report.sanitize import one_line

MERGE_JOB = "lanes"  # This job is the only check that branch protection needs to require.
DEFAULT_TRIGGERS: tuple[GitHubTrigger, ...] = ("push", "pull_request", "merge_group")
MANUAL_TRIGGER = "workflow_dispatch"
DEFAULT_RUNNER_LABELS: dict[System, tuple[str, ...]] = {"linux": ("ubuntu-latest",), "macos": ("macos-latest",)}

# These are two spellings of the folder for Lanes' installation and results: one for an action's inputs, and one for
# bash. GitHub's runner empties the folder above it before each job:
# https://github.com/actions/runner/blob/main/src/Runner.Worker/TempDirectoryManager.cs
WORK_DIR = f"{expression('runner.temp')}/lanes"
WORK_DIR_IN_SHELL = "$RUNNER_TEMP/lanes"

YamlMap = dict[str, object]


def generate(project: Project, folder: str, notice: str) -> dict[str, str]:
    """Return the workflow's text, keyed by its path. `folder` is the project's path in the repository."""
    workflow = _WorkflowBuilder(project, folder).build()
    return {".github/workflows/lanes.yml": dump_workflow(workflow, notice)}


class _WorkflowBuilder:
    """Builds the workflow as nested dictionaries and lists."""

    def __init__(self, project: Project, folder: str) -> None:
        self._project = project
        self._settings = project.settings.ci.github
        self._scripts = StepScripts(
            WORK_DIR_IN_SHELL, folder, project.settings.ci.install, bool(project.settings.coverage)
        )
        self._lanes = pipeline_lanes(project)
        self._groups = group_by_trigger(self._lanes, self._lane_triggers)

    def build(self) -> YamlMap:
        jobs = {}
        for lane in self._lanes:
            for system in lane.systems:
                jobs[_job_id(lane, system)] = self._lane_job(lane, system)
        jobs[MERGE_JOB] = self._merge_job(needs=list(jobs))
        return {
            "name": "Lanes",
            "on": self._events(),
            "permissions": {"contents": "read"},
            "concurrency": {
                "group": f"lanes-{expression('github.event.pull_request.number || github.run_id')}",
                "cancel-in-progress": True,
            },
            "defaults": {"run": {"shell": "bash"}},
            "jobs": jobs,
        }

    def _lane_triggers(self, lane: PipelineLane) -> tuple[GitHubTrigger, ...]:
        """Return the triggers that the lane sets, or else the project's, or else the default ones."""
        if lane.ci.github.triggers is not None:
            return lane.ci.github.triggers
        if self._settings.triggers is not None:
            return self._settings.triggers
        return DEFAULT_TRIGGERS

    def _events(self) -> YamlMap:
        """Return the workflow's `on` section, which has the triggers of all lanes and `workflow_dispatch`."""
        triggers = []
        for group in self._groups:
            triggers += group.triggers
        events: YamlMap = {str(name): {} for name in DEFAULT_TRIGGERS if name in triggers}
        if "push" in events and self._settings.branches:
            events["push"] = {"branches": list(self._settings.branches)}
        if schedules := [{"cron": trigger.schedule} for trigger in triggers if isinstance(trigger, Schedule)]:
            events["schedule"] = schedules
        events[MANUAL_TRIGGER] = {}
        return events

    def _trigger_condition(self, groups: Sequence[TriggerGroup[GitHubTrigger]]) -> str:
        """Return an `if` condition that holds when a trigger of these groups started the workflow.

        Return "" if the condition would always hold.
        """
        if len(groups) == len(self._groups):
            return ""
        alternatives = []
        if self._groups[0] in groups:  # A manual start runs the first group, which has every lane.
            alternatives.append(f"github.event_name == '{MANUAL_TRIGGER}'")
        for group in groups:
            for trigger in group.triggers:
                if isinstance(trigger, Schedule):
                    alternatives.append(f"github.event.schedule == '{trigger.schedule}'")
                else:
                    alternatives.append(f"github.event_name == '{trigger}'")
        return " || ".join(alternatives)

    def _lane_job(self, lane: PipelineLane, system: System) -> YamlMap:
        """Return the workflow job that runs a lane on one operating system and uploads the run folder."""
        machine: str = system
        archive = archive_in_shell = _job_id(lane, system)
        shard_env = {}
        strategy = None
        if lane.shards > 1:
            shard = expression("matrix.shard")
            machine += f", {shard}/{lane.shards}"
            archive += f"-{shard}"
            archive_in_shell += "-$LANES_SHARD"
            shard_env = {"LANES_SHARD": shard}
            strategy = {"fail-fast": False, "matrix": {"shard": list(range(1, lane.shards + 1))}}
        env = _step_env(lane_variables(self._project, "github", lane))
        steps = [
            *self._preparation_steps([lane], needs_mcp_extra(lane.jobs)),
            _script_step("Run", self._scripts.run(lane, "$LANES_SHARD"), env=shard_env | env),
            _script_step("Teardown", self._scripts.teardown(), "always()", env),
            _script_step("Pack", self._scripts.pack(archive_in_shell), "always()", shard_env),
            _upload_step(f"lanes-part-{archive}", [f"{archive}.tgz"]),
        ]
        job = {
            "name": f"{escape_expressions(one_line(lane.name))} ({machine})",
            "if": self._trigger_condition([group for group in self._groups if lane in group.lanes]),
            "runs-on": self._runs_on(system, lane.ci.github.runs_on.get(system)),
            "timeout-minutes": math.ceil((lane.ci.timeout or 0) / 60),
            "strategy": strategy,
            "steps": steps,
        }
        return _without_empty_values(job)

    def _merge_job(self, needs: list[str]) -> YamlMap:
        """Return the workflow's final job, which merges the run folders of all other jobs and uploads the reports.

        The job runs even if others failed, because GitHub counts a required check that was skipped as passed:
        https://docs.github.com/en/actions/how-tos/write-workflows/choose-when-workflows-run/control-jobs-with-conditions
        """
        lanes_with_deferred_jobs = [lane for lane in self._lanes if lane.deferred]
        download_inputs = {"pattern": "lanes-part-*", "merge-multiple": True, "path": f"{WORK_DIR}/downloads"}
        with_mcp = any(needs_mcp_extra(lane.deferred) for lane in lanes_with_deferred_jobs)
        steps = self._preparation_steps(lanes_with_deferred_jobs, with_mcp)
        steps.append({"uses": pinned_action("download-artifact"), "with": download_inputs})
        steps.append(_script_step("Unpack", self._scripts.unpack("*.tgz")))
        for group in self._groups:
            steps.append(self._merge_step(group))
            steps.append(self._check_jobs_step(group))
        check_up_to_date = self._scripts.check_up_to_date("github")
        steps += [
            # The condition needs `${{ }}` around it, because a leading "!" starts a tag in YAML.
            _script_step("Check that this workflow is up to date", check_up_to_date, expression("!cancelled()")),
            _script_step("Teardown", self._scripts.teardown(), "always()", self._merge_env(lanes_with_deferred_jobs)),
            _script_step("Pack", self._scripts.pack("run"), "always()"),
            _upload_step("lanes-report", ["run/report.html", "run/junit.xml", "run/result.json", "run.tgz"]),
        ]
        job = {
            "name": MERGE_JOB,
            "needs": needs,
            "if": "always()",
            "runs-on": self._runs_on("linux"),
            "permissions": {"contents": "read", "checks": "write"} if self._settings.check else None,
            "steps": steps,
        }
        return _without_empty_values(job)

    def _merge_step(self, group: TriggerGroup[GitHubTrigger]) -> YamlMap:
        """Return the workflow step that runs `lanes merge` on the results of the group's lanes.

        The final job has one such step for each group of lanes that start together. The step's `if` condition skips it
        unless one of this group's triggers started the workflow.
        """
        flags = []
        env = self._merge_env(group.lanes)
        if self._settings.check:
            flags.append("--github-check")
            env["GITHUB_TOKEN"] = expression("github.token")
        return _script_step("Merge", self._scripts.merge(group.lanes, *flags), self._trigger_condition([group]), env)

    def _check_jobs_step(self, group: TriggerGroup[GitHubTrigger]) -> YamlMap:
        """Return the workflow step that fails unless GitHub says that every workflow job of these lanes succeeded.

        The merge judges only the uploaded results, and a job can fail after producing them, as in its teardown step.
        """
        results = []
        for lane in group.lanes:
            for system in lane.systems:
                job_id = _job_id(lane, system)
                results.append(f"{job_id}=" + expression(f"needs.{job_id}.result"))
        script = [
            "for result in $RESULTS; do",
            '  [[ $result == *=success ]] || { echo "::error::A job did not pass: $result"; exit 1; }',
            "done",
        ]
        condition = "always()"
        if trigger_condition := self._trigger_condition([group]):
            condition += f" && ({trigger_condition})"
        return _script_step("Check that every job passed", script, condition, {"RESULTS": " ".join(results)})

    def _preparation_steps(self, lanes: Iterable[PipelineLane], with_mcp: bool) -> list[YamlMap]:
        """Return the steps that check out the code, set up Python and install Lanes, then the user's own steps.

        The user's steps come from `ci.github.setup`: first the project's, then those of `lanes`.
        """
        install_script = self._scripts.install("python", with_mcp)
        install_script.append(f'echo "{WORK_DIR_IN_SHELL}/venv/bin" >> "$GITHUB_PATH"')
        install_env = {}
        if not self._scripts.install_source:
            install_env[SOURCE_VARIABLE] = expression(f"vars.{SOURCE_VARIABLE}")
        steps: list[YamlMap] = [
            {"uses": pinned_action("checkout"), "with": {"persist-credentials": False, **self._settings.checkout}},
            {"uses": pinned_action("setup-python"), "with": {"python-version": self._settings.python}},
            _script_step("Install Lanes", install_script, env=install_env),
        ]
        distinct_setups = [self._settings.setup]
        for lane in lanes:
            if lane.ci.github.setup not in distinct_setups:
                distinct_setups.append(lane.ci.github.setup)
        for setup in distinct_setups:
            steps += map(_setup_step, setup)
        return steps

    def _merge_env(self, lanes: Sequence[PipelineLane]) -> dict[str, str]:
        """Return the secrets and `opt_in` variables for the final job's merge and teardown steps, as an `env`.

        The merge needs them because it runs the jobs of these lanes that wait for all shards.
        """
        return _step_env(merge_variables(self._project, "github", lanes))

    def _runs_on(self, system: System, lane_labels: tuple[str, ...] | None = None) -> str | list[str]:
        """Return a `runs-on` value from the lane's runner labels, or else the project's, or else the default ones."""
        labels = lane_labels or self._settings.runs_on.get(system) or DEFAULT_RUNNER_LABELS[system]
        return labels[0] if len(labels) == 1 else list(labels)


def _step_env(variables: MachineVariables) -> dict[str, str]:
    """Return a step's `env`, which reads secrets from GitHub's `secrets` and `opt_in` variables from its `vars`."""
    env: dict[str, str] = {}
    for name, secret_name in variables.secrets.items():
        env[name] = expression(f"secrets.{secret_name or name}")
    for name in variables.opt_ins:
        env[name] = expression(f"vars.{name}")
    return env


def _job_id(lane: PipelineLane, system: System) -> str:
    return f"{lane.id}_{system}"


def _script_step(name: str, lines: list[str], condition: str = "", env: Mapping[str, str] | None = None) -> YamlMap:
    return _without_empty_values({"name": name, "if": condition, "env": env, "run": "\n".join(lines)})


def _upload_step(name: str, files: list[str]) -> YamlMap:
    """Return the step that uploads files from the work folder as one artifact, even after a failure."""
    paths = "\n".join(f"{WORK_DIR}/{file}" for file in files)
    # With `overwrite`, a job that is run again replaces its earlier upload instead of failing on the name:
    # https://github.com/actions/upload-artifact#overwriting-an-artifact
    inputs = {"name": name, "path": paths, "overwrite": True, "if-no-files-found": "error"}
    return {"uses": pinned_action("upload-artifact"), "if": "always()", "with": inputs}


def _setup_step(step: GitHubStep) -> YamlMap:
    """Convert one entry of `ci.github.setup` to a workflow step, with GitHub's key names such as `if` and `with`."""
    values_by_key = dict(zip(step.__struct_encode_fields__, astuple(step), strict=True))
    return _without_empty_values(values_by_key)


def _without_empty_values(mapping: Mapping[str, object]) -> YamlMap:
    return {key: value for key, value in mapping.items() if value}
