"""The GitHub workflow: a job for each lane and system, its shards as a matrix, and one job that merges them."""

import math
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import astuple

from lanes.ci.github.workflow_yaml import action, dump, expression, literal
from lanes.ci.pipeline import Gate, Lane, Variables, gates, lanes_of, merge_variables, variables
from lanes.ci.step_scripts import SOURCE, Scripts
from lanes.config.load import Project
from lanes.config.model.ci_settings import GitHubStep, GitHubTrigger, Schedule
from lanes.config.model.field_types import System
from lanes.report.sanitize import one_line

GATE = "lanes"  # the one check to require
TRIGGERS: tuple[GitHubTrigger, ...] = ("push", "pull_request", "merge_group")
RUNNERS: dict[System, tuple[str, ...]] = {"linux": ("ubuntu-latest",), "macos": ("macos-latest",)}
WORK = f"{expression('runner.temp')}/lanes"  # a runner empties that folder before each job
BY_HAND = "workflow_dispatch"

Mapped = dict[str, object]


def generate(project: Project, folder: str, notice: str) -> dict[str, str]:
    return {".github/workflows/lanes.yml": dump(_Workflow(project, folder).document(), notice)}


class _Workflow:
    def __init__(self, project: Project, folder: str) -> None:
        self._project = project
        self._settings = project.settings.ci.github
        self._scripts = Scripts("$RUNNER_TEMP/lanes", folder, project.settings.ci.install)
        self._lanes = lanes_of(project)
        self._gates = gates(self._lanes, self._triggers)

    def document(self) -> Mapped:
        jobs = {_id(lane, system): self._lane_job(lane, system) for lane in self._lanes for system in lane.systems}
        return {
            "name": "Lanes",
            "on": self._events(),
            "permissions": {"contents": "read"},
            "concurrency": {
                "group": f"lanes-{expression('github.event.pull_request.number || github.run_id')}",
                "cancel-in-progress": True,
            },
            "defaults": {"run": {"shell": "bash"}},
            "jobs": jobs | {GATE: self._gate_job(list(jobs))},
        }

    def _triggers(self, lane: Lane) -> tuple[GitHubTrigger, ...]:
        return next(
            given for given in (lane.ci.github.triggers, self._settings.triggers, TRIGGERS) if given is not None
        )

    def _events(self) -> Mapped:
        triggers = [trigger for gate in self._gates for trigger in gate.triggers]
        events: Mapped = {str(name): {} for name in TRIGGERS if name in triggers}
        if "push" in events and self._settings.branches:
            events["push"] = {"branches": list(self._settings.branches)}
        if crons := [{"cron": trigger.schedule} for trigger in triggers if isinstance(trigger, Schedule)]:
            events["schedule"] = crons
        return events | {BY_HAND: {}}

    def _started_by(self, chosen: Sequence[Gate[GitHubTrigger]]) -> str:
        """The condition that one of these gates is this run's; nothing where that always holds."""
        if len(chosen) == len(self._gates):
            return ""
        triggers = [
            *([BY_HAND] if self._gates[0] in chosen else []),
            *(one for gate in chosen for one in gate.triggers),
        ]
        return " || ".join(
            f"github.event.schedule == '{one.schedule}'"
            if isinstance(one, Schedule)
            else f"github.event_name == '{one}'"
            for one in triggers
        )

    def _lane_job(self, lane: Lane, system: System) -> Mapped:
        sharded = lane.shards > 1
        shard = expression("matrix.shard")
        part = f"{_id(lane, system)}-{shard}" if sharded else _id(lane, system)
        env = _env(variables(self._project, "github", lane))
        shard_env = {"LANES_SHARD": shard} if sharded else {}
        steps = [
            *self._preparation([lane]),
            _script("Run", self._scripts.run(lane, "$LANES_SHARD"), env=shard_env | env),
            _script("Teardown", self._scripts.teardown(), "always()", env),
            _script("Pack", self._scripts.pack(_id(lane, system) + ("-$LANES_SHARD" * sharded)), "always()", shard_env),
            _upload(f"lanes-part-{part}", [f"{part}.tgz"]),
        ]
        matrix = {"shard": list(range(1, lane.shards + 1))}
        job = {
            "name": f"{literal(one_line(lane.name))} ({system}{f', {shard}/{lane.shards}' if sharded else ''})",
            "if": self._started_by([gate for gate in self._gates if lane in gate.lanes]),
            "runs-on": _labels(system, lane.ci.github.runs_on, self._settings.runs_on),
            "timeout-minutes": math.ceil((lane.ci.timeout or 0) / 60),
            "strategy": sharded and {"fail-fast": False, "matrix": matrix},
            "steps": steps,
        }
        return _given(job)

    def _gate_job(self, needs: list[str]) -> Mapped:
        """It always runs, because a required check that was skipped counts as passed."""
        finishing = [lane for lane in self._lanes if lane.deferred]
        downloads = {"pattern": "lanes-part-*", "merge-multiple": True, "path": f"{WORK}/downloads"}
        steps = [
            *self._preparation(finishing),
            {"uses": action("download-artifact"), "with": downloads},
            _script("Unpack", self._scripts.unpack("*.tgz")),
            *(step for gate in self._gates for step in self._verdict(gate)),
            _script("Check that this workflow is up to date", self._scripts.check("github"), "!cancelled()"),
            _script("Teardown", self._scripts.teardown(), "always()", self._finishing_env(finishing)),
            _script("Pack", self._scripts.pack("run"), "always()"),
            _upload("lanes-report", ["run/report.html", "run/junit.xml", "run/result.json", "run.tgz"]),
        ]
        job = {
            "name": GATE,
            "needs": needs,
            "if": "always()",
            "runs-on": _labels("linux", self._settings.runs_on),
            "permissions": self._settings.check and {"contents": "read", "checks": "write"},
            "steps": steps,
        }
        return _given(job)

    def _verdict(self, gate: Gate[GitHubTrigger]) -> list[Mapped]:
        """The merge judges the results. A job can also fail around them, as in its teardown."""
        condition = self._started_by([gate])
        flags, env = [], self._finishing_env(gate.lanes)
        if self._settings.check:
            flags, env = ["--github-check"], env | {"GITHUB_TOKEN": expression("github.token")}
        ids = [_id(lane, system) for lane in gate.lanes for system in lane.systems]
        results = {"RESULTS": " ".join(f"{id}={expression(f'needs.{id}.result')}" for id in ids)}
        every_job_passed = [
            "for result in $RESULTS; do",
            '  [[ $result == *=success ]] || { echo "::error::A job did not pass: $result"; exit 1; }',
            "done",
        ]
        always = f"always() && ({condition})" if condition else "always()"
        return [
            _script("Merge", self._scripts.merge(gate.lanes, *flags), condition, env),
            _script("Check that every job passed", every_job_passed, always, results),
        ]

    def _preparation(self, lanes: Iterable[Lane]) -> list[Mapped]:
        install = [*self._scripts.install("python"), 'echo "$RUNNER_TEMP/lanes/venv/bin" >> "$GITHUB_PATH"']
        source = {} if self._scripts.source else {SOURCE: expression(f"vars.{SOURCE}")}
        setups = [self._settings.setup]
        for lane in lanes:
            if lane.ci.github.setup not in setups:
                setups.append(lane.ci.github.setup)
        return [
            {"uses": action("checkout"), "with": {"persist-credentials": False, **self._settings.checkout}},
            {"uses": action("setup-python"), "with": {"python-version": self._settings.python}},
            _script("Install Lanes", install, env=source),
            *(_setup_step(step) for setup in setups for step in setup),
        ]

    def _finishing_env(self, lanes: Sequence[Lane]) -> dict[str, str]:
        return _env(merge_variables(self._project, "github", lanes))


def _env(needed: Variables) -> dict[str, str]:
    sources = {name: f"secrets.{stored or name}" for name, stored in needed.secrets.items()}
    sources |= {name: f"vars.{name}" for name in needed.switches}
    return {name: expression(source) for name, source in sources.items()}


def _id(lane: Lane, system: System) -> str:
    return f"{lane.id}_{system}"


def _labels(system: System, *choices: Mapping[System, tuple[str, ...]]) -> str | list[str]:
    labels = next(choice[system] for choice in (*choices, RUNNERS) if choice.get(system))
    return list(labels) if labels[1:] else labels[0]


def _script(name: str, lines: list[str], condition: str = "", env: Mapping[str, str] | None = None) -> Mapped:
    condition = expression(condition) if condition.startswith("!") else condition
    return _given({"name": name, "if": condition, "env": env, "run": "\n".join(lines)})


def _upload(name: str, files: list[str]) -> Mapped:
    paths = "\n".join(f"{WORK}/{file}" for file in files)
    # A job that is run again replaces its upload.
    inputs = {"name": name, "path": paths, "overwrite": True, "if-no-files-found": "error"}
    return {"uses": action("upload-artifact"), "if": "always()", "with": inputs}


def _setup_step(step: GitHubStep) -> Mapped:
    return _given(dict(zip(step.__struct_encode_fields__, astuple(step), strict=True)))


def _given(keys: Mapping[str, object]) -> Mapped:
    return {key: value for key, value in keys.items() if value}
