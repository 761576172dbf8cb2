"""Works out which lanes and jobs a generated pipeline runs. The result is the same for every CI server."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from lanes.config.job_template import JobTemplate
from lanes.config.load import Project
from lanes.config.model.ci_settings import LaneCi
from lanes.config.model.field_types import System
from lanes.errors import UsageError
from lanes.plan import matrix
from lanes.plan.catalog import Catalog, JobCell
from lanes.plan.job_order import in_dependency_order
from lanes.plan.request import Plan, PlannedJob, Request
from lanes.plan.session_graph import SessionGraph
from lanes.plan.shard import shard
from lanes.plan.skips import skip_reason
from lanes.plan.tox_jobs import with_tox_settings
from lanes.results import Scope
from lanes.text import checksum

# GitHub allows this many jobs in a matrix: https://docs.github.com/en/actions/reference/limits
MAX_SHARDS = 256
MAX_ID_LENGTH = 40

Trigger = TypeVar("Trigger")


class PipelineLane(Struct, frozen=True):
    """A lane as a pipeline runs it: on one machine for each operating system and shard."""

    name: str
    id: str  # This is unique among the lanes, and is a valid identifier on every server.
    shards: int
    ci: LaneCi
    jobs: list[PlannedJob]  # The lane's own jobs and the jobs that those wait for, except the `deferred` ones.
    deferred: list[PlannedJob]  # These wait for all shards, so `lanes merge --finish` runs them.

    @property
    def systems(self) -> list[System]:
        """Return the operating systems that the lane runs on, without repeats."""
        return list(dict.fromkeys(self.ci.os))


class TriggerGroup(Struct, Generic[Trigger], frozen=True):
    """A set of lanes, and the triggers that start exactly that set. One merge combines the results of these lanes."""

    lanes: list[PipelineLane]
    triggers: list[Trigger]


def pipeline_lanes(project: Project) -> list[PipelineLane]:
    """Return the lanes that have something to run on CI. Raise `UsageError` if there are none."""
    catalog = Catalog(project, {}, os.environ)
    cells_by_job = {job_id: list(_cells_on_ci(catalog.project.jobs[job_id])) for job_id in catalog.order()}
    all_cells: list[JobCell] = []
    for cells in cells_by_job.values():
        all_cells += cells
    lane_ids = _lane_ids(project.lanes)
    lanes = []
    for name, settings in project.lanes.items():
        lane_cells = [
            cell for cell in all_cells if cell.template.lane == name and not catalog.is_implicit(cell.template)
        ]
        if not lane_cells or not settings.ci.os:
            continue
        if settings.shards > MAX_SHARDS:
            raise UsageError(f"Lane {name!r} has {settings.shards:,} shards. A pipeline takes at most {MAX_SHARDS}.")
        jobs_by_id = _jobs_with_dependencies(lane_cells, cells_by_job, catalog)
        in_config_order = {cell.id: jobs_by_id[cell.id] for cell in all_cells if cell.id in jobs_by_id}
        jobs = list(in_dependency_order(in_config_order).values())
        deferred_ids = _deferred_job_ids(jobs, settings.shards, catalog)
        for cell in lane_cells:
            _check_system(cell, settings.ci, is_deferred=cell.id in deferred_ids)
        machine_jobs = [job for job in jobs if job.id not in deferred_ids]
        deferred_jobs = [job for job in jobs if job.id in deferred_ids]
        lanes.append(PipelineLane(name, lane_ids[name], settings.shards, settings.ci, machine_jobs, deferred_jobs))
    if not lanes:
        raise UsageError("No lane is left for a pipeline: each has 'ci: {os: []}', or only opt_in and local_only jobs.")
    return lanes


def group_by_trigger(
    lanes: list[PipelineLane], triggers_of: Callable[[PipelineLane], Iterable[Trigger]]
) -> list[TriggerGroup[Trigger]]:
    """Return a group for each different set of lanes that some trigger starts.

    The first group always has every lane, even if no trigger starts them all, because a manual start runs that group.
    """
    lanes_by_trigger: defaultdict[Trigger, dict[str, PipelineLane]] = defaultdict(dict)
    for lane in lanes:
        for trigger in triggers_of(lane):
            lanes_by_trigger[trigger][lane.id] = lane
    all_lane_ids = tuple(lane.id for lane in lanes)
    groups: dict[tuple[str, ...], TriggerGroup[Trigger]] = {all_lane_ids: TriggerGroup(lanes, [])}
    for trigger, lanes_by_id in lanes_by_trigger.items():
        lane_ids = tuple(lanes_by_id)
        if lane_ids not in groups:
            groups[lane_ids] = TriggerGroup(list(lanes_by_id.values()), [])
        groups[lane_ids].triggers.append(trigger)
    return list(groups.values())


def needs_mcp_extra(jobs: Iterable[PlannedJob]) -> bool:
    """Return whether any of these jobs has `assertions`, in which case their machine installs the `mcp` extra.

    Only checks of a live MCP server use the extra, but the assertion files are not read to find out. Otherwise an edit
    to one of them could make the pipeline out of date.
    """
    return any(job.definition.assertions for job in jobs)


def _cells_on_ci(template: JobTemplate) -> Iterator[JobCell]:
    """Yield the job's matrix cells, except those that `lanes run LANE` would skip on every CI machine.

    For example, a `local_only` cell is left out. A cell that needs a certain `os`, or an `opt_in` variable, is kept.
    """
    # The pipeline must not depend on the output of a `{from: COMMAND}` matrix, so the command is not run. Its values
    # matter only where an override names them, so those values and one arbitrary value replace the output.
    placeholders = ["1"]
    for condition, _ in template.overrides:
        for values in condition.values():
            placeholders += values
    for cell in matrix.cells(template, {}, lambda _: "\n".join(placeholders)):
        job = template.job(cell)
        # The server may set the job's `opt_in` variable, and may have machines with another operating system.
        skip = skip_reason(job, named=False, on_ci=True, environ={str(job.opt_in): "1"})
        if not skip or skip[0] == "os":
            yield JobCell(f"{template.id}[{matrix.label(cell)}]", template, cell, job)


def _check_system(cell: JobCell, ci: LaneCi, is_deferred: bool) -> None:
    """Raise a config error if the job needs an operating system on which the pipeline would never run it."""
    systems = cell.definition.os
    if not systems:
        return
    if set(systems).isdisjoint(ci.os):
        suggested_systems = ", ".join([*ci.os, systems[0]])
        remedy = f"Give the lane 'ci: {{os: [{suggested_systems}]}}'."
        raise cell.template.error("os", f"no machine of the pipeline could run it. {remedy}")
    if is_deferred and "linux" not in systems:
        raise cell.template.error(
            "os", "it waits for the merge of the shards, which runs on Linux. Move it to a lane without 'shards'."
        )


def _jobs_with_dependencies(
    lane_cells: list[JobCell], cells_by_job: dict[str, list[JobCell]], catalog: Catalog
) -> dict[str, PlannedJob]:
    """Return every job that a lane may run on some machine, keyed by id: its own, and all that they wait for.

    The ordinary planner is not used, because its plan depends on the machine that makes it.
    """

    def awaited_cells(cell: JobCell, key: Literal["needs", "after"]) -> list[JobCell]:
        cells = []
        for job in catalog.awaited(cell, key):
            cells += cells_by_job[job.id]
        return cells

    jobs: dict[str, PlannedJob] = {}

    def add(cells: list[JobCell]) -> None:
        queue = list(cells)
        for cell in queue:  # The loop appends to the queue.
            if cell.id in jobs:
                continue
            needs = awaited_cells(cell, "needs")
            after = awaited_cells(cell, "after")
            queue += needs + after
            jobs[cell.id] = replace(
                cell.as_job(), needs=tuple(other.id for other in needs), after=tuple(other.id for other in after)
            )

    def add_session_cells(template: JobTemplate, _job: PlannedJob, variant: str, _why: str) -> list[str]:
        cells = [cell for cell in cells_by_job[template.id] if cell.definition.nox == variant]
        add(cells)
        return [cell.id for cell in cells]

    add(lane_cells)
    if catalog.project.noxfile and catalog.session_jobs:
        SessionGraph(catalog.project.noxfile, catalog.session_jobs, jobs, add_session_cells).link()
    return with_tox_settings(jobs, catalog.project)


def _deferred_job_ids(jobs: list[PlannedJob], shards: int, catalog: Catalog) -> set[str]:
    """Return the ids of the jobs that a sharded run leaves for `lanes merge --finish`."""
    project = catalog.project
    plan = Plan(
        root=project.root,
        request=Request(shard=(1, shards) if shards > 1 else None),
        settings=project.settings,
        lanes=project.lanes,
        jobs={job.id: job for job in jobs},
        secret_names=catalog.secret_names,
        scope=Scope(),
        on_ci=True,
    )
    return set(shard(plan).scope.deferred)


def _lane_ids(names: Iterable[str]) -> dict[str, str]:
    """Return an identifier for each lane name, such as "unit_tests" for "Unit tests".

    Names that would share an identifier get a checksum as a suffix.
    """
    ids = {}
    for name in names:
        lane_id = "_".join(re.findall("[a-z0-9]+", name.lower()))[:MAX_ID_LENGTH]
        ids[name] = lane_id if lane_id[:1].isalpha() else f"lane_{lane_id}"
    uses = Counter(ids.values())
    for name, lane_id in ids.items():
        if uses[lane_id] > 1:
            ids[name] = f"{lane_id}_{checksum(name)}"
    return ids
