"""Generates TeamCity's Kotlin settings for `lanes ci teamcity`.

There is a build for each lane, operating system and shard. A merge build has the triggers, starts those builds as its
dependencies, and merges their results. Each set of lanes that start together has its own merge build.
"""

import math
import re
from collections.abc import Iterable, Iterator
from importlib.resources import files

from lanes.ci.pipeline import PipelineLane, TriggerGroup, group_by_trigger, needs_mcp_extra, pipeline_lanes
from lanes.ci.pipeline_variables import MachineVariables, lane_variables, merge_variables
from lanes.ci.step_scripts import StepScripts
from lanes.ci.teamcity.kotlin import block, build_type_object, multiline_assignment, string, verbatim_string
from lanes.config.load import Project
from lanes.config.model.ci_settings import Schedule, TeamCityTrigger
from lanes.config.model.field_types import System
from lanes.report.sanitize import one_line

DSL_VERSION = "2025.07"
DSL_IMPORTS = ("*", "buildSteps.script", "projectFeatures.buildReportTab", "triggers.schedule", "triggers.vcs")
DEFAULT_TRIGGERS: tuple[TeamCityTrigger, ...] = ("push",)
AGENT_OS_NAMES: dict[System, str] = {"linux": "Linux", "macos": "Mac"}

# The work folder is inside the checkout, because the paths in artifact rules are relative to the checkout:
# https://www.jetbrains.com/help/teamcity/configuring-general-settings.html#Artifact+Paths
WORK_DIR = ".lanes/ci"


def generate(project: Project, folder: str, notice: str) -> dict[str, str]:
    """Return the text of `settings.kts` and `pom.xml`, keyed by path.

    `folder` is the project's path in the repository. `notice` becomes a comment on the first line of each file.
    """
    settings = "\n".join(_SettingsBuilder(project, folder).build())
    pom = files(__package__).joinpath("pom.xml").read_text("utf-8")
    return {
        ".teamcity/settings.kts": f"// {notice}\n{settings}\n",
        ".teamcity/pom.xml": f"<!-- {notice} -->\n{pom}",
    }


class _SettingsBuilder:
    """Builds `settings.kts` as a list of lines."""

    def __init__(self, project: Project, folder: str) -> None:
        self._project = project
        self._settings = project.settings.ci.teamcity
        self._scripts = StepScripts(
            f"$PWD/{WORK_DIR}", folder, project.settings.ci.install, bool(project.settings.coverage)
        )

    def build(self) -> list[str]:
        builds = self._all_builds()
        registrations = [f"buildType({build_id})" for build_id in builds]
        report_tab = block("buildReportTab", 'id = "LanesReport"', 'title = "Lanes"', 'startPage = "lanes/report.html"')
        lines = [f"import jetbrains.buildServer.configs.kotlin.{name}" for name in DSL_IMPORTS]
        lines += ["", f"version = {string(DSL_VERSION)}", ""]
        lines += block("project", *registrations, *block("features", *report_tab))
        for build_id, body in builds.items():
            lines.append("")
            lines += build_type_object(build_id, body)
        return lines

    def _all_builds(self) -> dict[str, list[str]]:
        """Return the body of each build configuration, keyed by its id. The merge builds come first."""
        lanes = pipeline_lanes(self._project)
        groups = group_by_trigger(lanes, self._lane_triggers)
        builds = {"Lanes": self._merge_build("Lanes", groups[0])}
        for number, group in enumerate(groups[1:], start=2):
            triggers = ", ".join(map(_describe_trigger, group.triggers))
            builds[f"Lanes_{number}"] = self._merge_build(f"Lanes ({triggers})", group)
        for lane in lanes:
            for build_id, system, shard in _lane_machines(lane):
                builds[build_id] = self._lane_build(build_id, lane, system, shard)
        return builds

    def _lane_triggers(self, lane: PipelineLane) -> tuple[TeamCityTrigger, ...]:
        """Return the triggers that the lane sets, or else the project's, or else the default ones."""
        if lane.ci.teamcity.triggers is not None:
            return lane.ci.teamcity.triggers
        if self._settings.triggers is not None:
            return self._settings.triggers
        return DEFAULT_TRIGGERS

    def _lane_build(self, build_id: str, lane: PipelineLane, system: System, shard: int) -> list[str]:
        """Return the body of the build that runs one shard of a lane on one system and publishes the run folder."""
        machine = f"{system}, {shard}/{lane.shards}" if lane.shards > 1 else system
        agent_parameters = self._settings.agents.get(system, {}) | lane.ci.teamcity.agents.get(system, {})
        steps = self._preparation_steps([lane], needs_mcp_extra(lane.jobs))
        steps += _script_step("Run", self._scripts.run(lane, str(shard)))
        steps += _script_step("Teardown", self._scripts.teardown(), "ALWAYS")
        steps += _script_step("Pack", self._scripts.pack(build_id), "ALWAYS")
        body = [
            "name = " + verbatim_string(f"{one_line(lane.name)} ({machine})"),
            "artifactRules = " + string(f"{WORK_DIR}/{build_id}.tgz"),
            "publishArtifacts = PublishMode.ALWAYS",
        ]
        body += _secret_parameters(lane_variables(self._project, "teamcity", lane))
        body += _common_blocks(steps, system, agent_parameters, lane.ci.timeout)
        return body

    def _merge_build(self, name: str, group: TriggerGroup[TeamCityTrigger]) -> list[str]:
        """Return the body of the build that has the group's triggers, starts its lanes and merges their results."""
        lanes_with_deferred_jobs = [lane for lane in group.lanes if lane.deferred]
        check_up_to_date = self._scripts.check_up_to_date("teamcity")
        with_mcp = any(needs_mcp_extra(lane.deferred) for lane in lanes_with_deferred_jobs)
        steps = self._preparation_steps(lanes_with_deferred_jobs, with_mcp)
        steps += _script_step("Unpack", self._scripts.unpack("*/*.tgz"))
        steps += _script_step("Merge", self._scripts.merge(group.lanes))
        steps += _script_step("Check that these settings are up to date", check_up_to_date, "RUN_ON_FAILURE")
        steps += _script_step("Teardown", self._scripts.teardown(), "ALWAYS")
        triggers = []
        for trigger in group.triggers:
            triggers += _schedule_triggers(trigger) if isinstance(trigger, Schedule) else ["vcs {}"]
        dependencies = []
        for lane in group.lanes:
            for build_id, _, _ in _lane_machines(lane):
                dependencies += _dependency(build_id)
        body = [f"name = {verbatim_string(name)}"]
        body += _secret_parameters(merge_variables(self._project, "teamcity", lanes_with_deferred_jobs))
        body += _common_blocks(steps, "linux", self._settings.agents.get("linux", {}))
        body += block("triggers", *triggers)
        body += block("dependencies", *dependencies)
        return body

    def _preparation_steps(self, lanes: Iterable[PipelineLane], with_mcp: bool) -> list[str]:
        """Return the steps that remove an earlier build's results and install Lanes, then the user's own steps.

        The user's steps come from `ci.teamcity.setup`: first the project's, then those of `lanes`.
        """
        install_script = [
            # An agent keeps its checkout between builds, so an earlier build's results may still be there:
            # https://www.jetbrains.com/help/teamcity/build-checkout-directory.html
            f"rm -rf {WORK_DIR}/run {WORK_DIR}/parts {WORK_DIR}/*.tgz",
            f"mkdir -p {WORK_DIR}",
            f"echo '*' > {WORK_DIR}/.gitignore",
            *self._scripts.install(self._settings.python, with_mcp),
        ]
        steps = _script_step("Install Lanes", install_script, in_venv=False)
        distinct_setups = [self._settings.setup]
        for lane in lanes:
            if lane.ci.teamcity.setup not in distinct_setups:
                distinct_setups.append(lane.ci.teamcity.setup)
        setup_scripts: list[str] = []
        for setup in distinct_setups:
            setup_scripts += setup
        for number, script in enumerate(setup_scripts, start=1):
            steps += _script_step(f"Set-up {number}", script.rstrip("\n").split("\n"))
        return steps


def _secret_parameters(variables: MachineVariables) -> list[str]:
    """Return the `params` block that passes each secret to the build as an environment variable."""
    parameters = []
    for name, source in variables.secrets.items():
        parameter_name = string(f"env.{name}")
        reference = string(source or f"%secret.{name}%")
        parameters.append(f"password({parameter_name}, {reference})")
    return block("params", *parameters)


def _lane_machines(lane: PipelineLane) -> Iterator[tuple[str, System, int]]:
    """Yield the build id, operating system and shard number of each machine that runs the lane."""
    for system in lane.systems:
        for shard in range(1, lane.shards + 1):
            build_id = f"{lane.id.capitalize()}_{system}"
            if lane.shards > 1:
                build_id += f"_{shard}"
            yield build_id, system, shard


def _common_blocks(
    steps: list[str], system: System, agent_parameters: dict[str, str], timeout: float | None = None
) -> list[str]:
    """Return the blocks that every build has: its VCS root, steps, failure conditions and agent requirements."""
    # A failed test must not fail the build by itself, because `allow_failure` may allow it. The exit code decides.
    # See https://www.jetbrains.com/help/teamcity/build-failure-conditions.html
    failure_conditions = ["testFailure = false"]
    if timeout:
        failure_conditions.append(f"executionTimeoutMin = {math.ceil(timeout / 60)}")
    requirements = [f'contains("teamcity.agent.jvm.os.name", {string(AGENT_OS_NAMES[system])})']
    for name, value in agent_parameters.items():
        requirements.append(f"equals({string(name)}, {verbatim_string(value)})")
    lines = block("vcs", "root(DslContext.settingsRoot)")
    lines += block("steps", *steps)
    lines += block("failureConditions", *failure_conditions)
    lines += block("requirements", *requirements)
    return lines


def _script_step(name: str, script: list[str], execution_mode: str = "", in_venv: bool = True) -> list[str]:
    """Return a step that runs a bash script. With `in_venv`, Lanes' virtual environment is first on its PATH."""
    preamble = ["#!/usr/bin/env bash", "set -eo pipefail"]
    if in_venv:
        preamble.append(f'PATH="$PWD/{WORK_DIR}/venv/bin:$PATH"')
    body = [f"name = {string(name)}"]
    if execution_mode:
        body.append(f"executionMode = BuildStep.ExecutionMode.{execution_mode}")
    body += multiline_assignment("scriptContent", preamble + script)
    return block("script", *body)


def _dependency(build_id: str) -> list[str]:
    """Return the Kotlin block that makes a merge build depend on a lane's build and download its archive.

    The lane's build always runs anew. TeamCity may not reuse an earlier one.
    """
    snapshot = block(
        "snapshot",
        "reuseBuilds = ReuseBuilds.NO",
        "onDependencyFailure = FailureAction.ADD_PROBLEM",
        "onDependencyCancel = FailureAction.ADD_PROBLEM",
    )
    # The prefix "?:" makes the archive optional, so that the merge still runs and reports which one is missing:
    # https://www.jetbrains.com/help/teamcity/artifact-dependencies.html
    rule = f"?:{build_id}.tgz => {WORK_DIR}/downloads/{build_id}"
    artifacts = block("artifacts", "cleanDestination = true", f"artifactRules = {string(rule)}")
    return block(f"dependency({build_id})", *snapshot, *artifacts)


def _describe_trigger(trigger: TeamCityTrigger) -> str:
    return trigger.schedule if isinstance(trigger, Schedule) else trigger


def _schedule_triggers(schedule: Schedule) -> list[str]:
    """Return the one or two TeamCity triggers that together fire at the times of a standard cron schedule.

    TeamCity counts weekdays from 1, not from 0. It also takes either a day of the month or a weekday, with "?" for the
    other, whereas cron fires on both. See https://www.jetbrains.com/help/teamcity/cron-expressions-in-teamcity.html
    """
    minutes, hours, day, month, weekday = schedule.schedule.split(" ")
    # A number after "/" is a step and not a weekday, so it stays as it is.
    weekday = re.sub(r"(?<![/\d])\d+", lambda match: str(int(match[0]) + 1), weekday)
    day_fields = []
    if day != "*":
        day_fields.append((day, "?"))
    if weekday != "*":
        day_fields.append(("?", weekday))
    if not day_fields:
        day_fields.append(("*", "?"))
    lines = []
    for day_of_month, day_of_week in day_fields:
        fields = {
            "minutes": minutes,
            "hours": hours,
            "dayOfMonth": day_of_month,
            "month": month,
            "dayOfWeek": day_of_week,
            "timezone": "UTC",
        }
        assignments = [f"{name} = {string(value)}" for name, value in fields.items()]
        lines += block(
            "schedule",
            *block("schedulingPolicy = cron", *assignments),
            'branchFilter = "+:<default>"',
            "triggerBuild = always()",
            "withPendingChangesOnly = false",
        )
    return lines
