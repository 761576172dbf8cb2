"""Lists every job that a pipeline may run on some machine, with the jobs that it waits for.

The ordinary planner is not used, because its plan depends on the machine that makes it.
"""

import os
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from lanes.config.job_template import JobTemplate, is_dynamic
from lanes.config.load import Project
from lanes.config.model.field_types import System, applies
from lanes.config.model.project import ValuesFrom
from lanes.config.nodes import ConfigError
from lanes.config.python_version import parse_python
from lanes.errors import UsageError, suggest
from lanes.plan import matrix
from lanes.plan.assign_pythons import python_of_job
from lanes.plan.catalog import Catalog, JobCell
from lanes.plan.request import PlannedJob
from lanes.plan.session_graph import SessionGraph
from lanes.plan.sharing.coverage_files import coverage_use, measures_coverage
from lanes.plan.sharing.job_commands import JobCommands
from lanes.plan.sharing.shell_words import has_any
from lanes.plan.skips import skip_reason
from lanes.plan.tox_jobs import with_tox_settings

PYTHON = "python"  # In `ci.spread` and `ci.exclude`, this name stands for a job's Python.
JOB = "job"  # There, this name stands for the job itself.
_ANY_VALUE = "3"  # This replaces the output of a `{from: COMMAND}`. It is valid as a number and as a Python.


class PipelineJob(Struct, kw_only=True):
    """One job, Nox variant or matrix cell, as a pipeline places it on machines.

    A job whose matrix comes from a command counts as one, because its cells are not known until it runs.
    """

    id: str
    lane: str
    name: str  # The id without the lane.
    family: str
    cells: list[PlannedJob]  # There are several, with made-up values, only if `is_dynamic`.
    is_dynamic: bool
    systems: tuple[System, ...]
    values: dict[str, str]  # The job's value for each name that `ci.spread` and `ci.exclude` may use.
    pythons: list[str]  # The Pythons that its machine must have.
    is_divided: bool  # The shards of its lane each run a part of its tests.
    measures_coverage: bool
    reads_results: bool  # Its commands use coverage data, or the outputs of earlier jobs in `LANES_NEEDS`.
    calls_pytest: bool
    calls_uv: bool
    is_implicit: bool  # The job exists only because a Nox session requires or notifies its session.
    needs: set[str] = set()
    after: set[str] = set()
    required: set[str] = set()  # These are in `needs` only because of Nox's `requires`.
    planned_by: list[str] = []  # The lanes whose plans have the job.
    is_conditional: bool = False  # In some lane's plan, it runs only if a Nox session notifies it.

    @property
    def awaited(self) -> set[str]:
        return self.needs | self.after

    @property
    def is_selected(self) -> bool:
        """Whether the job's lane asks for it. Otherwise only another job brings it into the pipeline."""
        return self.lane in self.planned_by and not self.is_implicit

    @property
    def has_artifacts(self) -> bool:
        return any(cell.definition.artifacts.paths for cell in self.cells)

    @property
    def has_suite(self) -> bool:
        return any(cell.definition.suite for cell in self.cells)

    @property
    def runs_tests(self) -> bool:
        """Whether the job's keys or commands show that it runs tests."""
        has_junit = any(cell.definition.junit for cell in self.cells)
        return self.has_suite or has_junit or self.measures_coverage or self.calls_pytest


def pipeline_jobs(project: Project) -> dict[str, PipelineJob]:
    """Return the jobs of all lanes that are in the pipeline, and those that they wait for, in dependency order."""
    return _GraphBuilder(project).build()


class _GraphBuilder:
    """Plans each lane as if no job were skipped for its `os` or its `opt_in` variable, and unites the plans."""

    def __init__(self, project: Project) -> None:
        self._catalog = Catalog(project, {}, os.environ)
        self._project = self._catalog.project  # This also has the jobs for required and notified Nox sessions.
        self._cells = {job_id: list(self._cells_on_ci(template)) for job_id, template in self._project.jobs.items()}
        self._cell_ids = {cell.id for cells in self._cells.values() for cell in cells}
        self._jobs: dict[str, PipelineJob] = {}
        self._used_exclusions: set[tuple[str, int]] = set()  # Each is a lane, and a position in its `ci.exclude`.

    def build(self) -> dict[str, PipelineJob]:
        for lane, settings in self._project.lanes.items():
            if settings.ci.os:
                self._add_plan(lane, self._plan(lane))
        for lane in self._project.lanes:
            self._check_names(lane)
        self._check_systems_of_awaited_cells()
        in_config_order = [self._job_id(cell.as_job()) for cells in self._cells.values() for cell in cells]
        return _in_dependency_order([self._jobs[job_id] for job_id in in_config_order if job_id in self._jobs])

    def _cells_on_ci(self, template: JobTemplate) -> Iterator[JobCell]:
        """Yield the job's cells, except those that every CI machine would skip, such as a `local_only` one."""
        for cell in _made_up_cells(template) if is_dynamic(template.matrix) else self._catalog.cells(template):
            job = cell.definition
            # The server may set the job's `opt_in` variable, and may have machines with another operating system.
            skip = skip_reason(job, named=False, on_ci=True, environ={str(job.opt_in): "1"})
            if not skip or skip[0] == "os":
                yield cell

    def _plan(self, lane: str) -> dict[str, PlannedJob]:
        """Return the lane's own cells and all that they wait for, by id."""
        planned: dict[str, PlannedJob] = {}

        def add(cells: Iterable[JobCell]) -> None:
            queue = list(cells)
            for cell in queue:  # The loop appends to the queue.
                if cell.id not in planned:
                    needs, after = self._awaited_cells(cell, "needs"), self._awaited_cells(cell, "after")
                    planned[cell.id] = replace(cell.as_job(), needs=tuple(needs), after=tuple(after))
                    queue += [*needs.values(), *after.values()]

        def add_session_cells(template: JobTemplate, job: PlannedJob, variant: str, _why: str) -> list[str]:
            cells = [cell for cell in self._paired_cells(template, job) if cell.definition.nox == variant]
            add(cells)
            return [cell.id for cell in cells]

        for template in self._catalog.by_lane.get(lane, ()):
            if not self._catalog.is_implicit(template):
                add(self._cells[template.id])
        if self._project.noxfile and self._catalog.session_jobs:
            SessionGraph(self._project.noxfile, self._catalog.session_jobs, planned, add_session_cells).link()
        return with_tox_settings(planned, self._project)

    def _awaited_cells(self, cell: JobCell, key: Literal["needs", "after"]) -> dict[str, JobCell]:
        awaited = {}
        for template in self._catalog.awaited(cell, key):
            for other in self._paired_cells(template, cell.as_job()):
                awaited[other.id] = other
        return awaited

    def _paired_cells(self, template: JobTemplate, job: PlannedJob) -> list[JobCell]:
        """Return the cells of `template` that `job` may be paired with, whatever values a command prints."""
        if is_dynamic(template.matrix):
            return self._cells[template.id]
        known_values = {} if is_dynamic(self._template(job).matrix) else job.matrix
        return [cell for cell in self._catalog.matching_cells(template, known_values) if cell.id in self._cell_ids]

    def _add_plan(self, lane: str, planned: dict[str, PlannedJob]) -> None:
        for cell in planned.values():
            job_id = self._job_id(cell)
            if job_id not in self._jobs:
                self._jobs[job_id] = self._new_job(job_id, cell)
            job = self._jobs[job_id]
            if lane not in job.planned_by:
                job.planned_by.append(lane)
            job.needs.update(self._job_id(planned[other]) for other in cell.needs)
            job.after.update(self._job_id(planned[other]) for other in cell.after)
            job.required.update(self._job_id(planned[other]) for other in cell.links.required)
            job.after -= job.needs
            job.is_conditional |= bool(cell.links.triggers)

    def _template(self, job: PlannedJob) -> JobTemplate:
        return self._project.jobs[f"{job.lane}/{job.name}"]

    def _job_id(self, cell: PlannedJob) -> str:
        template = self._template(cell)
        return template.id if is_dynamic(template.matrix) else cell.id

    def _new_job(self, job_id: str, cell: PlannedJob) -> PipelineJob:
        template = self._template(cell)
        is_from_command = is_dynamic(template.matrix)
        cells = [other.as_job() for other in self._cells[template.id]] if is_from_command else [cell]
        name = job_id.removeprefix(f"{cell.lane}/")
        values = {JOB: name}
        if not is_from_command:
            values |= cell.matrix
            if python := self._python(cell):
                values[PYTHON] = python
        pythons = [self._python(other) for other in cells if not other.definition.container]
        suites = [self._project.settings.suites[other.definition.suite] for other in cells if other.definition.suite]
        commands = [JobCommands(other, self._project.root) for other in cells]
        all_words = [words for own in commands for words in own.all]
        return PipelineJob(
            id=job_id,
            lane=cell.lane,
            name=name,
            family=cell.family,
            cells=cells,
            is_dynamic=is_from_command,
            systems=self._systems(cells, values),
            values=values,
            pythons=list(dict.fromkeys(filter(None, pythons))),
            is_divided=self._project.lanes[cell.lane].shards > 1 and any(suite.has_inventory for suite in suites),
            measures_coverage=any(map(measures_coverage, commands)),
            reads_results=any(
                own.mentions("LANES_NEEDS") or coverage_use(own, may_run_in_parallel=False) for own in commands
            ),
            calls_pytest=any(has_any(words, "pytest") and not has_any(words, "install") for words in all_words),
            calls_uv=any(has_any(words, "uv", "uvx") for words in all_words),
            is_implicit=self._catalog.is_implicit(template),
        )

    def _python(self, cell: PlannedJob) -> str:
        """Return the version of the cell's Python, or "" if it has none, names a path or accepts any Python 3."""
        python = python_of_job(self._project, cell)
        version = parse_python(python.text) if python else None
        return version.request if version and version.request != "3" else ""

    def _systems(self, cells: list[PlannedJob], values: dict[str, str]) -> tuple[System, ...]:
        """Return the systems on which a job runs. Raise `ConfigError` if its lane has no machine for it."""
        template = self._template(cells[0])
        ci = self._project.lanes[template.lane].ci
        systems: list[System] = []
        for cell in cells:
            allowed = cell.definition.os
            # A lane that the pipeline leaves out still gets a machine for a job that other lanes wait for.
            own_systems = [system for system in ci.os if not allowed or system in allowed]
            if ci.os and not own_systems:
                remedy = f"Give the lane 'ci: {{os: [{', '.join([*ci.os, allowed[0]])}]}}'."
                raise template.error("os", f"no machine of the pipeline could run it. {remedy}")
            systems += own_systems or allowed[:1] or ["linux"]
        exclusions = [_with_usual_spelling_of_python(entry) for entry in ci.exclude]
        names = [{JOB: template.family}, {JOB: values[JOB]}]  # An entry may leave out the job's variant and cell.
        kept = dict.fromkeys(systems)
        for index, entry in enumerate(exclusions):
            for system in systems:
                if any(applies(entry, values | name | {"os": system}) for name in names):
                    kept.pop(system, None)
                    self._used_exclusions.add((template.lane, index))
        if not kept:
            raise template.error("os", f"its lane's 'ci.exclude' leaves no machine for {cells[0].id}.")
        return tuple(kept)

    def _check_systems_of_awaited_cells(self) -> None:
        """Raise `ConfigError` if a machine would skip a needed cell for its `os`, and so the jobs that need it."""
        needed_ids = set().union(*(job.needs for job in self._jobs.values()))
        for job in self._jobs.values():
            if job.id in needed_ids and len({frozenset(cell.definition.os) for cell in job.cells}) > 1:
                raise self._template(job.cells[0]).error(
                    "os",
                    "its matrix comes from a command, and other jobs need it, so a pipeline cannot give its cells "
                    "different systems. Let the command print only the values for the system that it runs on.",
                )

    def _check_names(self, lane: str) -> None:
        """Raise `UsageError` if the lane's `ci` names a job or an axis that the lane lacks."""
        ci = self._project.lanes[lane].ci
        jobs = [job for job in self._jobs.values() if job.lane == lane]
        if not jobs:
            return
        axes = {PYTHON, *(name for job in jobs for name in job.values)}
        job_names = {name for job in jobs for name in (job.family, job.name) if not job.has_suite}
        uses = [
            ("spread", ci.spread, axes),
            ("exclude", [name for entry in ci.exclude for name in entry], axes | {"os"}),
            ("on_every_machine", ci.on_every_machine, job_names),
        ]
        for key, names, known in uses:
            for name in names:
                if name not in known:
                    what = "job without a suite" if key == "on_every_machine" else "matrix axis with listed values"
                    raise UsageError(
                        f"Lane {lane!r} has {name!r} in 'ci.{key}', but has no such {what}. {suggest(name, known)}"
                    )
        for index in range(len(ci.exclude)):
            if (lane, index) not in self._used_exclusions:
                raise UsageError(f"Entry {index + 1} of the 'ci.exclude' of lane {lane!r} matches none of its jobs.")


def _made_up_cells(template: JobTemplate) -> Iterator[JobCell]:
    """Yield cells that stand for those of a matrix with `{from: COMMAND}`, without running the command.

    The values matter only where an override names them, so those values and one arbitrary value replace the output.
    """
    assert template.matrix
    open_axes = [name for name, values in template.matrix.axes.items() if isinstance(values, ValuesFrom)]
    values = [_ANY_VALUE]
    for condition, _ in template.overrides:
        for name in open_axes:
            values += condition.get(name, ())
    for cell in matrix.cells(template, {}, lambda _: "\n".join(values)):
        try:
            job = template.job(cell)
        except ConfigError as error:
            raise template.error(
                "matrix",
                "a pipeline is generated without running the matrix's command, so its values cannot fill a key such as "
                f"'os'. Use 'overrides' for that key. With the made-up value {_ANY_VALUE}: {error.message}",
            ) from None
        yield JobCell(f"{template.id}[{matrix.label(cell)}]", template, cell, job)


def _with_usual_spelling_of_python(entry: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Return an entry of `ci.exclude` in which `py312` also matches 3.12."""
    if PYTHON not in entry:
        return entry
    versions = filter(None, map(parse_python, entry[PYTHON]))
    return entry | {PYTHON: (*entry[PYTHON], *(version.request for version in versions))}


def _in_dependency_order(jobs: list[PipelineJob]) -> dict[str, PipelineJob]:
    """Return the jobs by id. Each follows those that it waits for, and otherwise they keep their order."""
    by_id = {job.id: job for job in jobs}
    positions = {job_id: position for position, job_id in enumerate(by_id)}
    sorter = TopologicalSorter({job.id: job.awaited for job in jobs})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise UsageError(f"In a pipeline, these jobs of different lanes would wait for each other: {cycle}.") from None
    ordered = {}
    while ready := sorter.get_ready():
        for job_id in sorted(ready, key=positions.__getitem__):
            ordered[job_id] = by_id[job_id]
        sorter.done(*ready)
    return ordered
