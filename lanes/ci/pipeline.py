"""What a pipeline is made of on any server: the lanes that it runs, and what each must be given."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from lanes.config.job_template import JobTemplate
from lanes.config.load import Project
from lanes.config.model.ci_settings import LaneCi, is_identifier
from lanes.config.model.field_types import System, Variable
from lanes.errors import UsageError
from lanes.plan import matrix
from lanes.plan.catalog import Catalog, JobCell
from lanes.plan.request import Plan, PlannedJob, Request
from lanes.plan.shard import shard
from lanes.plan.skips import skip_reason
from lanes.results import Scope
from lanes.text import checksum

MAX_SHARDS = 256  # GitHub's limit for a matrix

Server = Literal["github", "teamcity"]
Trigger = TypeVar("Trigger")


class Variables(Struct, frozen=True):
    secrets: dict[Variable, str | None]  # with where the server keeps each, if the settings say
    switches: list[Variable]  # those that `opt_in` names


class Lane(Struct, frozen=True):
    name: str
    id: str  # an identifier on every server, and no other lane's
    shards: int
    ci: LaneCi
    jobs: list[PlannedJob]  # that its machines run: its own, and those that they wait for
    deferred: list[PlannedJob]  # that the merge runs for it

    @property
    def systems(self) -> list[System]:
        return list(dict.fromkeys(self.ci.os))


class Gate(Struct, Generic[Trigger], frozen=True):
    """Lanes that start together, and so are merged together."""

    lanes: list[Lane]
    triggers: list[Trigger]


def lanes_of(project: Project) -> list[Lane]:
    catalog = Catalog(project, {}, os.environ)
    cells = {id: list(_cells(project.jobs[id])) for id in catalog.order()}
    ids = _identifiers(project.lanes)
    lanes = []
    for name, settings in project.lanes.items():
        own = [entry for entries in cells.values() for entry in entries if entry.template.lane == name]
        if not own or not settings.ci.os:
            continue
        if settings.shards > MAX_SHARDS:
            raise UsageError(f"Lane {name!r} has {settings.shards:,} shards. A pipeline takes at most {MAX_SHARDS}.")
        plan = _plan(own, settings.shards, cells, catalog)
        deferred = set(shard(plan).scope.deferred)
        for entry in own:
            _check_system(entry, settings.ci, is_deferred=entry.id in deferred)
        now = [job for job in plan.jobs.values() if job.id not in deferred]
        later = [job for job in plan.jobs.values() if job.id in deferred]
        lanes.append(Lane(name, ids[name], settings.shards, settings.ci, now, later))
    if not lanes:
        raise UsageError("No lane is left for a pipeline: each has 'ci: {os: []}', or only opt_in and local_only jobs.")
    return lanes


def variables(project: Project, server: Server, lane: Lane) -> Variables:
    """For one of the lane's machines.

    Without the switch of a deferred job, it would skip that job instead of leaving it to the merge.
    """
    declared = [(job, secret.name) for job in lane.jobs for secret in job.definition.secrets]
    declared += [
        (job, secret.name)
        for job in lane.deferred
        for secret in job.definition.secrets
        if secret.name == job.definition.opt_in
    ]
    return _variables(project, server, lane.ci, declared, [*lane.jobs, *lane.deferred])


def merge_variables(project: Project, server: Server, lanes: Iterable[Lane]) -> Variables:
    """For the machine that merges these lanes, and runs their deferred jobs."""
    jobs = [job for lane in lanes for job in lane.deferred]
    declared = [(job, secret.name) for job in jobs for secret in job.definition.secrets]
    return _variables(project, server, LaneCi(), declared, jobs)


def _variables(
    project: Project, server: Server, own: LaneCi, declared: list[tuple[PlannedJob, Variable]], jobs: list[PlannedJob]
) -> Variables:
    def stored(name: Variable, ci: LaneCi) -> str | None:
        given: dict[Variable, str] = getattr(project.settings.ci, server).secrets | getattr(ci, server).secrets
        return given.get(name)

    secrets: dict[Variable, str | None] = {}
    for job, name in declared:
        source = stored(name, project.lanes[job.lane].ci)
        if secrets.setdefault(name, source) != source:
            other = next(other for other, its_name in declared if its_name == name)
            raise UsageError(
                f"{other.lane}/{other.family} and {job.lane}/{job.family} run on one machine, but their lanes' "
                f"'ci.{server}.secrets' differ for {name}.\nGive each secret a variable of its own."
            )
    if (publish := project.settings.publish) and publish.token:
        secrets.setdefault(publish.token, stored(publish.token, own))
    switches = {switch for job in jobs if isinstance(switch := job.definition.opt_in, str)} - secrets.keys()
    for name in sorted(secrets.keys() | switches):
        if not is_identifier(name):
            raise UsageError(f"A pipeline cannot pass on the variable {name!r}. Name it with letters, digits and _.")
    return Variables(dict(sorted(secrets.items())), sorted(switches))


def gates(lanes: list[Lane], triggers_of: Callable[[Lane], Iterable[Trigger]]) -> list[Gate[Trigger]]:
    """The first has every lane: it is also the one that a start by hand runs."""
    started: defaultdict[Trigger, dict[str, Lane]] = defaultdict(dict)
    for lane in lanes:
        for trigger in triggers_of(lane):
            started[trigger][lane.id] = lane
    found: dict[tuple[str, ...], Gate[Trigger]] = {tuple(lane.id for lane in lanes): Gate(lanes, [])}
    for trigger, its_lanes in started.items():
        found.setdefault(tuple(its_lanes), Gate(list(its_lanes.values()), [])).triggers.append(trigger)
    return list(found.values())


def _cells(template: JobTemplate) -> Iterator[JobCell]:
    """The cells that may run on CI when their lane is named."""
    # The pipeline must not change with the output of a `{from: COMMAND}`, and only overrides tell its values apart.
    stand_ins = ["1", *(value for only, _ in template.overrides for values in only.values() for value in values)]
    for cell in matrix.cells(template, {}, lambda _: "\n".join(stand_ins)):
        job = template.job(cell)
        skip = skip_reason(job, named=False, on_ci=True, environ={str(job.opt_in): "1"})
        if not skip or skip[0] == "os":
            yield JobCell(f"{template.id}[{matrix.label(cell)}]", template, cell, job)


def _check_system(entry: JobCell, ci: LaneCi, is_deferred: bool) -> None:
    if not (systems := entry.definition.os):
        return
    if set(systems).isdisjoint(ci.os):
        remedy = f"Give the lane 'ci: {{os: [{', '.join((*ci.os, systems[0]))}]}}'."
        raise entry.template.error("os", f"no machine of the pipeline could run it. {remedy}")
    if is_deferred and "linux" not in systems:
        raise entry.template.error(
            "os", "it waits for the merge of the shards, which runs on Linux. Move it to a lane without 'shards'."
        )


def _plan(own: list[JobCell], shards: int, cells: dict[str, list[JobCell]], catalog: Catalog) -> Plan:
    """All that a lane may run on some machine. A real plan depends on the machine that makes it."""
    jobs: dict[str, PlannedJob] = {}
    waiting = list(own)
    for entry in waiting:  # grows while it is read
        if entry.id not in jobs:
            needs, after = (
                [one for job in catalog.awaited(entry, key) for one in cells[job.id]] for key in ("needs", "after")
            )
            waiting += needs + after
            jobs[entry.id] = PlannedJob(
                id=entry.id,
                lane=entry.template.lane,
                name=entry.template.name,
                family=entry.template.family,
                matrix=entry.cell,
                label="",
                folder="",
                definition=entry.definition,
                needs=tuple(one.id for one in needs),
                after=tuple(one.id for one in after),
            )
    project = catalog.project
    return Plan(
        root=project.root,
        request=Request(shard=(1, shards) if shards > 1 else None),
        settings=project.settings,
        lanes=project.lanes,
        jobs={entry.id: jobs[entry.id] for entries in cells.values() for entry in entries if entry.id in jobs},
        secret_names=catalog.secret_names,
        scope=Scope(),
        on_ci=True,
    )


def _identifiers(names: Iterable[str]) -> dict[str, str]:
    plain = {name: "_".join(re.findall("[a-z0-9]+", name.lower()))[:40] for name in names}
    plain = {name: id if id[:1].isalpha() else f"lane_{id}" for name, id in plain.items()}
    uses = Counter(plain.values())
    return {name: id if uses[id] == 1 else f"{id}_{checksum(name)}" for name, id in plain.items()}
