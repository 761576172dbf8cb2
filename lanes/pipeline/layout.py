"""Turns the placement of a pipeline's jobs into machines, and into the groups in which a CI server starts them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from graphlib import TopologicalSorter
from typing import NamedTuple, TypeVar

from msgspec import Struct

from lanes.config.load import Project
from lanes.config.model.ci_settings import LaneCi
from lanes.config.model.field_types import System
from lanes.config.python_version import parse_python
from lanes.errors import UsageError, suggest
from lanes.pipeline.job_graph import JOB, PYTHON, PipelineJob, pipeline_jobs
from lanes.pipeline.placement import Home, Placement, awaited_systems
from lanes.text import checksum, list_briefly

# GitHub allows this many jobs in a matrix: https://docs.github.com/en/actions/reference/limits
MAX_GROUP_SIZE = 256
_MAX_ID_PART_LENGTH = 30

_Key = TypeVar("_Key")


class Machine(Struct, frozen=True, kw_only=True):
    """One machine of a pipeline, other than that of the merge."""

    id: str  # For example main-linux-3.12-2of4. It has only lower-case ASCII letters, digits and `_.-`.
    name: str  # For example "main (linux, Python 3.12, 2/4)".
    lane: str
    system: System
    shard: tuple[int, int] | None
    started_by: tuple[str, ...]  # The machine runs whenever one of these lanes starts.
    jobs: list[PipelineJob]  # The jobs of all its shards, with their preparations, in dependency order.
    sources: list[str]  # The ids of the machines whose run folders it must have before it starts.

    @property
    def pythons(self) -> list[str]:
        """The Pythons that the machine must have."""
        return pythons_of(self.jobs)


class MachineGroup(Struct, frozen=True, kw_only=True):
    """The machines of one lane that start together and have the same steps and secrets, as one matrix can describe."""

    id: str  # It has only lower-case ASCII letters, digits and `_`, and starts with a letter.
    lane: str
    ci: LaneCi
    started_by: tuple[str, ...]
    machines: list[Machine]
    needs: list[str]  # The ids of the groups that have the `sources` of these machines.

    @property
    def jobs(self) -> list[PipelineJob]:
        """The jobs of all machines, each once."""
        return list({job.id: job for machine in self.machines for job in machine.jobs}.values())


class Layout(Struct, frozen=True, kw_only=True):
    """Where each job of a pipeline runs."""

    lane_ids: dict[str, str]  # For each lane that the pipeline starts, an identifier such as "unit_tests".
    jobs: dict[str, PipelineJob]  # In dependency order.
    placement: Placement
    machines: dict[str, Machine]
    groups: list[MachineGroup]  # Each comes after those that it needs.

    @property
    def lanes(self) -> list[str]:
        """The lanes that the pipeline starts."""
        return list(self.lane_ids)

    @property
    def digest(self) -> str:
        """A checksum of the machines, by which the merge notices a machine that has computed another layout."""
        return checksum(ascii([list(self.machines), self.placement.deferred]))

    def machine(self, machine_id: str) -> Machine:
        """Return the machine with this id. Raise `UsageError` if there is none."""
        if machine_id not in self.machines:
            raise UsageError(
                f"The config of this checkout has no machine {machine_id!r}. {suggest(machine_id, self.machines)}\n"
                "If a CI server asked for it, that server's pipeline was generated from another config."
            )
        return self.machines[machine_id]

    def machines_for(self, lanes: Collection[str]) -> list[Machine]:
        """Return the machines that run when these lanes start."""
        placement = self.placement
        due = set()
        for machine in (machine for group in reversed(self.groups) for machine in group.machines):
            own_ids = {job.id for job in machine.jobs if job.lane == machine.lane} & placement.homes.keys()
            if machine.id in due or any(not placement.wanted_by[job_id].isdisjoint(lanes) for job_id in own_ids):
                due.update([machine.id, *machine.sources])
        return [machine for machine in self.machines.values() if machine.id in due]

    def merge_jobs_for(self, lanes: Collection[str]) -> list[PipelineJob]:
        """Return the jobs that the merge runs when these lanes start, with their preparations, in dependency order."""
        placement = self.placement
        job_ids = {job_id for job_id in placement.deferred if not placement.wanted_by[job_id].isdisjoint(lanes)}
        job_ids = job_ids.union(*(placement.prepared_by[job_id] for job_id in job_ids))
        return [job for job in self.jobs.values() if job.id in job_ids]


def pythons_of(jobs: Iterable[PipelineJob]) -> list[str]:
    """Return the Pythons that these jobs need on their machine, each once."""
    return list(dict.fromkeys(python for job in jobs for python in job.pythons))


def lay_out(project: Project) -> Layout:
    """Return the layout of the project's pipeline. Raise `UsageError` if no lane has anything to run on CI."""
    jobs = pipeline_jobs(project)
    if not jobs:
        raise UsageError("No lane is left for a pipeline: each has 'ci: {os: []}', or only opt_in and local_only jobs.")
    return _LayoutBuilder(project, jobs).build()


class _Place(NamedTuple):
    """The machine, or the shards, on which the jobs of one stage of a home run for one system."""

    home: Home
    stage: int
    system: System


class _LayoutBuilder:
    def __init__(self, project: Project, jobs: dict[str, PipelineJob]) -> None:
        self._project = project
        self._jobs = jobs
        self._positions = {job_id: position for position, job_id in enumerate(jobs)}
        self._placement = Placement(project, jobs)
        self._lane_ids = _unique({lane: _identifier(lane) for lane in project.lanes}, "_")
        self._residents: dict[_Place, list[PipelineJob]] = defaultdict(list)
        for job in jobs.values():
            for system in job.systems if job.id in self._placement.homes else ():
                self._residents[self._place(job, system)].append(job)

    def build(self) -> Layout:
        lane_positions = {lane: position for position, lane in enumerate(self._project.lanes)}
        places = sorted(self._residents, key=lambda place: (lane_positions[place.home.lane], place.system, place.stage))
        labels = self._labels(places)
        ids = self._ids(places, labels)
        shards = {place: self._shards(place) for place in places}
        ids_by_place = {place: [_with_shard(ids[place], shard) for shard in shards[place]] for place in places}
        machines = {}
        for place in places:
            source_places = sorted(self._source_places(place), key=ids.__getitem__)
            sources = [machine_id for source in source_places for machine_id in ids_by_place[source]]
            for machine_id, shard in zip(ids_by_place[place], shards[place], strict=True):
                machines[machine_id] = self._machine(machine_id, place, labels[place], shard, sources)
        started_lanes = {lane for job in self._jobs.values() for lane in job.planned_by}
        return Layout(
            lane_ids={lane: lane_id for lane, lane_id in self._lane_ids.items() if lane in started_lanes},
            jobs=self._jobs,
            placement=self._placement,
            machines=machines,
            groups=self._groups(machines),
        )

    def _place(self, job: PipelineJob, system: System) -> _Place:
        return _Place(self._placement.homes[job.id], self._placement.stages[job.id], system)

    def _labels(self, places: list[_Place]) -> dict[_Place, list[tuple[str, str]]]:
        """Return the names and values that tell each place from the others of its lane on the same system."""
        uses = Counter((place.home.lane, place.home.values, place.system) for place in places)
        lane_uses = Counter((place.home.lane, place.system) for place in places)
        labels = {}
        for place in places:
            lane, values = place.home.lane, place.home.values
            labels[place] = list(values)
            if uses[lane, values, place.system] > 1 or (not values and lane_uses[lane, place.system] > 1):
                families = list(dict.fromkeys(job.family for job in self._residents[place]))
                labels[place].insert(0, (JOB, list_briefly(families, 3)))
        return labels

    def _ids(self, places: list[_Place], labels: dict[_Place, list[tuple[str, str]]]) -> dict[_Place, str]:
        ids = {}
        for place in places:
            words = re.findall(r"[a-z0-9]+(?:[._][a-z0-9]+)*", " ".join(value for _, value in labels[place]).lower())
            description = "-".join(words)[:_MAX_ID_PART_LENGTH].rstrip("-._")
            ids[place] = "-".join(filter(None, [self._lane_ids[place.home.lane], place.system, description]))
        return _unique(ids, "-")

    def _shards(self, place: _Place) -> list[tuple[int, int] | None]:
        """Return the place's shards, or one None if it has a single machine. No shard is left without work."""
        jobs = self._residents[place]
        count: int = self._project.lanes[place.home.lane].shards
        if not any(job.is_divided or job.is_dynamic for job in jobs):
            waits = {job.id: self._placement.awaited(job.id) for job in jobs}
            count = min(count, len(set(connected_groups(waits).values())))
        if count > MAX_GROUP_SIZE:
            raise UsageError(
                f"Lane {place.home.lane!r} has {count:,} shards. A pipeline takes at most {MAX_GROUP_SIZE}."
            )
        return [(index, count) for index in range(1, count + 1)] if count > 1 else [None]

    def _source_places(self, place: _Place) -> set[_Place]:
        """Return the places of the jobs that this place's jobs wait for, and of the earlier jobs with artifacts.

        On a single machine, a job would find the artifacts of all of those in the checkout. An earlier job whose matrix
        comes from a command counts too, because only its results say which cells lead to still earlier jobs.
        """
        sources = set()
        seen = set()
        pending = [(job, place.system, True) for job in self._residents[place]]
        while pending:
            job, system, is_resident = pending.pop()
            for awaited_id in self._placement.awaited(job.id):
                awaited = self._jobs[awaited_id]
                for awaited_system in awaited_systems(job, system, awaited):
                    if is_resident or awaited.has_artifacts or awaited.is_dynamic:
                        sources.add(self._place(awaited, awaited_system))
                    if (awaited_id, awaited_system) not in seen:
                        seen.add((awaited_id, awaited_system))
                        pending.append((awaited, awaited_system, False))
        return sources - {place}

    def _machine(
        self,
        machine_id: str,
        place: _Place,
        labels: list[tuple[str, str]],
        shard: tuple[int, int] | None,
        sources: list[str],
    ) -> Machine:
        job_ids = {job.id for job in self._residents[place]}
        job_ids = job_ids.union(*(self._placement.prepared_by[job_id] for job_id in job_ids))
        jobs = [self._jobs[job_id] for job_id in sorted(job_ids, key=self._positions.__getitem__)]
        pythons = pythons_of(jobs)
        if len(pythons) == 1 and PYTHON not in dict(labels):
            labels = [*labels, (PYTHON, pythons[0])]
        details = [place.system, *(_describe(name, value) for name, value in labels if name != JOB)]
        if shard:
            details.append(f"{shard[0]}/{shard[1]}")
        title = ": ".join([place.home.lane, *(value for name, value in labels if name == JOB)])
        return Machine(
            id=machine_id,
            name=f"{title} ({', '.join(details)})",
            lane=place.home.lane,
            system=place.system,
            shard=shard,
            started_by=place.home.started_by,
            jobs=jobs,
            sources=sources,
        )

    def _groups(self, machines: dict[str, Machine]) -> list[MachineGroup]:
        depths: dict[str, int] = {}
        sources = {machine.id: machine.sources for machine in machines.values()}
        for machine_id in TopologicalSorter(sources).static_order():
            depths[machine_id] = max((depths[source] + 1 for source in sources[machine_id]), default=0)
        alike = defaultdict(list)
        for machine in sorted(machines.values(), key=lambda machine: depths[machine.id]):
            secrets = {secret.name for job in machine.jobs for cell in job.cells for secret in cell.definition.secrets}
            alike[machine.lane, machine.started_by, depths[machine.id], frozenset(secrets)].append(machine)
        groups = []
        group_of: dict[str, str] = {}
        # GitHub's other workflow jobs have these ids, in which it ignores case.
        taken = {"lanes", "changes", *map(str.lower, self._project.settings.ci.github.jobs)}
        for (lane, started_by, _, _), all_members in alike.items():
            for start in range(0, len(all_members), MAX_GROUP_SIZE):
                members = all_members[start : start + MAX_GROUP_SIZE]
                group_id = _take_name(self._lane_ids[lane], taken)
                needs = list(dict.fromkeys(group_of[source] for machine in members for source in machine.sources))
                group_of |= {machine.id: group_id for machine in members}
                ci = self._project.lanes[lane].ci
                groups.append(
                    MachineGroup(id=group_id, lane=lane, ci=ci, started_by=started_by, machines=members, needs=needs)
                )
        return groups


def connected_groups(waits: dict[str, set[str]]) -> dict[str, str]:
    """Return a name for each job in `waits`. Two jobs get the same name if one waits, directly or not, for the other.

    `waits` has the jobs that each job waits for. One that is not a key itself connects nothing.
    """
    neighbours: dict[str, set[str]] = {job_id: awaited & waits.keys() for job_id, awaited in waits.items()}
    for job_id, awaited in waits.items():
        for other in awaited & waits.keys():
            neighbours[other].add(job_id)
    names: dict[str, str] = {}
    for first in waits:
        pending = [first]
        while pending:
            if (job_id := pending.pop()) not in names:
                names[job_id] = first
                pending += neighbours[job_id]
    return names


def _describe(name: str, value: str) -> str:
    if name == PYTHON:
        return str(parse_python(value) or value)
    return f"{name}={value}"


def _with_shard(place_id: str, shard: tuple[int, int] | None) -> str:
    return f"{place_id}-{shard[0]}of{shard[1]}" if shard else place_id


def _identifier(lane: str) -> str:
    """Return an identifier for a lane's name, such as "unit_tests" for "Unit tests"."""
    identifier = "_".join(re.findall("[a-z0-9]+", lane.lower()))[:_MAX_ID_PART_LENGTH]
    return identifier if identifier[:1].isalpha() else f"lane_{identifier}"


def _unique(ids: dict[_Key, str], separator: str) -> dict[_Key, str]:
    """Return the ids, with a checksum of its key added to each one that several keys have."""
    uses = Counter(ids.values())
    return {key: f"{name}{separator}{checksum(ascii(key))}" if uses[name] > 1 else name for key, name in ids.items()}


def _take_name(wanted: str, taken: set[str]) -> str:
    """Return `wanted`, with a number added if that is taken, and add the result to `taken`."""
    name = wanted
    number = 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    taken.add(name)
    return name
