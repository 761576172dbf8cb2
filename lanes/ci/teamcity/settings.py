"""TeamCity's settings: a build for each lane, system and shard, and a build that starts and merges them."""

import math
import re
from collections.abc import Iterable, Iterator
from importlib.resources import files

from lanes.ci.pipeline import Gate, Lane, Variables, gates, lanes_of, merge_variables, variables
from lanes.ci.step_scripts import Scripts
from lanes.ci.teamcity.kotlin import assign_lines, block, plain, string
from lanes.config.load import Project
from lanes.config.model.ci_settings import Schedule, TeamCityTrigger
from lanes.config.model.field_types import System
from lanes.report.sanitize import one_line

VERSION = "2025.07"
IMPORTS = ("*", "buildSteps.script", "projectFeatures.buildReportTab", "triggers.schedule", "triggers.vcs")
TRIGGERS: tuple[TeamCityTrigger, ...] = ("push",)
SYSTEM_NAMES: dict[System, str] = {"linux": "Linux", "macos": "Mac"}
WORK = ".lanes/ci"  # artifact rules are relative to the checkout


def generate(project: Project, folder: str, notice: str) -> dict[str, str]:
    lines = [f"// {notice}", *_Settings(project, folder).lines()]
    pom = files(__package__).joinpath("pom.xml").read_text("utf-8")
    return {".teamcity/settings.kts": "\n".join(lines) + "\n", ".teamcity/pom.xml": f"<!-- {notice} -->\n{pom}"}


class _Settings:
    def __init__(self, project: Project, folder: str) -> None:
        self._project = project
        self._settings = project.settings.ci.teamcity
        self._scripts = Scripts(f"$PWD/{WORK}", folder, project.settings.ci.install)

    def lines(self) -> Iterator[str]:
        lanes = lanes_of(self._project)
        builds = {}
        for number, gate in enumerate(gates(lanes, self._triggers), 1):
            name = "Lanes" if number == 1 else f"Lanes ({', '.join(map(_describe, gate.triggers))})"
            builds["Lanes" if number == 1 else f"Lanes_{number}"] = self._gate(name, gate)
        for lane in lanes:
            builds |= {id: self._machine(id, lane, system, shard) for id, system, shard in _machines(lane)}
        tab = block("buildReportTab", 'id = "LanesReport"', 'title = "Lanes"', 'startPage = "lanes/report.html"')
        yield from (f"import jetbrains.buildServer.configs.kotlin.{name}" for name in IMPORTS)
        yield from ("", f"version = {string(VERSION)}", "")
        yield from block("project", *(f"buildType({id})" for id in builds), *block("features", *tab))
        for id, body in builds.items():
            yield from ("", *block(f"object {id} : BuildType(", *body, end="})"))

    def _triggers(self, lane: Lane) -> tuple[TeamCityTrigger, ...]:
        choices = (lane.ci.teamcity.triggers, self._settings.triggers, TRIGGERS)
        return next(given for given in choices if given is not None)

    def _machine(self, id: str, lane: Lane, system: System, shard: int) -> list[str]:
        part = f", {shard}/{lane.shards}" if lane.shards > 1 else ""
        agent = self._settings.agents.get(system, {}) | lane.ci.teamcity.agents.get(system, {})
        steps = [
            *self._preparation([lane]),
            *_step("Run", self._scripts.run(lane, str(shard))),
            *_step("Teardown", self._scripts.teardown(), "ALWAYS"),
            *_step("Pack", self._scripts.pack(id), "ALWAYS"),
        ]
        return [
            f"name = {plain(f'{one_line(lane.name)} ({system}{part})')}",
            f"artifactRules = {string(f'{WORK}/{id}.tgz')}",
            "publishArtifacts = PublishMode.ALWAYS",
            *_parameters(variables(self._project, "teamcity", lane)),
            *_build(steps, system, agent, lane.ci.timeout),
        ]

    def _gate(self, name: str, gate: Gate[TeamCityTrigger]) -> list[str]:
        finishing = [lane for lane in gate.lanes if lane.deferred]
        steps = [
            *self._preparation(finishing),
            *_step("Unpack", self._scripts.unpack("*/*.tgz")),
            *_step("Merge", self._scripts.merge(gate.lanes)),
            *_step("Check that these settings are up to date", self._scripts.check("teamcity"), "RUN_ON_FAILURE"),
            *_step("Teardown", self._scripts.teardown(), "ALWAYS"),
        ]
        ids = [id for lane in gate.lanes for id, _, _ in _machines(lane)]
        return [
            f"name = {plain(name)}",
            *_parameters(merge_variables(self._project, "teamcity", finishing)),
            *_build(steps, "linux", self._settings.agents.get("linux", {})),
            *block("triggers", *(line for trigger in gate.triggers for line in _trigger(trigger))),
            *block("dependencies", *(line for id in ids for line in _dependency(id))),
        ]

    def _preparation(self, lanes: Iterable[Lane]) -> list[str]:
        fresh = [
            f"rm -rf {WORK}/run {WORK}/parts {WORK}/*.tgz",  # an agent keeps its checkout from build to build
            f"mkdir -p {WORK}",
            f"echo '*' > {WORK}/.gitignore",
        ]
        setups = dict.fromkeys([self._settings.setup, *(lane.ci.teamcity.setup for lane in lanes)])
        scripts = [script.rstrip("\n").split("\n") for setup in setups for script in setup]
        return [
            *_step("Install Lanes", [*fresh, *self._scripts.install(self._settings.python)], in_venv=False),
            *(line for number, script in enumerate(scripts, 1) for line in _step(f"Set-up {number}", script)),
        ]


def _parameters(needed: Variables) -> list[str]:
    stored = {name: source or f"%secret.{name}%" for name, source in needed.secrets.items()}
    return block("params", *(f"password({string(f'env.{name}')}, {string(to)})" for name, to in stored.items()))


def _machines(lane: Lane) -> Iterator[tuple[str, System, int]]:
    for system in lane.systems:
        for shard in range(1, lane.shards + 1):
            yield f"{lane.id.capitalize()}_{system}{f'_{shard}' if lane.shards > 1 else ''}", system, shard


def _build(steps: list[str], system: System, agent: dict[str, str], timeout: float | None = None) -> list[str]:
    limit = [f"executionTimeoutMin = {math.ceil(timeout / 60)}"] if timeout else []
    return [
        *block("vcs", "root(DslContext.settingsRoot)"),
        *block("steps", *steps),
        # The exit code is the verdict: a failed test may be one that `allow_failure` allows.
        *block("failureConditions", "testFailure = false", *limit),
        *block(
            "requirements",
            f'contains("teamcity.agent.jvm.os.name", {string(SYSTEM_NAMES[system])})',
            *(f"equals({string(name)}, {plain(value)})" for name, value in agent.items()),
        ),
    ]


def _step(name: str, script: list[str], mode: str = "", in_venv: bool = True) -> list[str]:
    start = ["#!/usr/bin/env bash", "set -eo pipefail", *([f'PATH="$PWD/{WORK}/venv/bin:$PATH"'] if in_venv else [])]
    execution = [f"executionMode = BuildStep.ExecutionMode.{mode}"] if mode else []
    return block("script", f"name = {string(name)}", *execution, *assign_lines("scriptContent", start + script))


def _dependency(id: str) -> list[str]:
    """Never an earlier build's result. An archive that is missing is for the merge to name."""
    snapshot = block(
        "snapshot",
        "reuseBuilds = ReuseBuilds.NO",
        "onDependencyFailure = FailureAction.ADD_PROBLEM",
        "onDependencyCancel = FailureAction.ADD_PROBLEM",
    )
    rule = f"?:{id}.tgz => {WORK}/downloads/{id}"
    artifacts = block("artifacts", "cleanDestination = true", f"artifactRules = {string(rule)}")
    return block(f"dependency({id})", *snapshot, *artifacts)


def _describe(trigger: TeamCityTrigger) -> str:
    return trigger.schedule if isinstance(trigger, Schedule) else trigger


def _trigger(trigger: TeamCityTrigger) -> Iterator[str]:
    if not isinstance(trigger, Schedule):
        yield "vcs {}"
        return
    minutes, hours, day, month, weekday = trigger.schedule.split(" ")
    # TeamCity counts weekdays from 1, and takes either the day or the weekday, where cron fires on both.
    weekday = re.sub(r"(?<![/\d])\d+", lambda number: str(int(number[0]) + 1), weekday)
    days = [pair for pair in ((day, "?"), ("?", weekday)) if "*" not in pair] or [("*", "?")]
    for of_month, of_week in days:
        fields = {"minutes": minutes, "hours": hours, "dayOfMonth": of_month, "month": month, "dayOfWeek": of_week}
        cron = (f"{name} = {string(value)}" for name, value in (fields | {"timezone": "UTC"}).items())
        yield from block(
            "schedule",
            *block("schedulingPolicy = cron", *cron),
            'branchFilter = "+:<default>"',
            "triggerBuild = always()",
            "withPendingChangesOnly = false",
        )
