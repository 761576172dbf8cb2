"""Looks up the jobs of a project by name, expands them into matrix cells, and resolves `needs` and `after`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from lanes.config.convert import read
from lanes.config.job_template import MAX_JOBS, TOO_MANY_JOBS, JobTemplate, is_dynamic, matrix_names
from lanes.config.load import Project
from lanes.config.model.field_types import Command
from lanes.config.model.job import Job
from lanes.config.model.secret import Secret
from lanes.config.nodes import ConfigError
from lanes.errors import suggest
from lanes.plan import matrix
from lanes.plan.request import JobsElsewhere, PlannedJob
from lanes.plan.validate_config import check_job, check_suite_splits
from lanes.system.inherited_variables import is_inherited
from lanes.system.subprocesses import capture
from lanes.text import safe_name

if TYPE_CHECKING:
    from lanes.config.noxfile_loader import Noxfile
    from lanes.plan.session_jobs import SessionJobs

_DEPENDENCY_KEYS = ("needs", "after")


class JobCell(Struct, frozen=True):
    """One matrix cell of one job, with the job's keys resolved for that cell. A job without a matrix has one cell."""

    id: str
    template: JobTemplate
    cell: matrix.Cell
    definition: Job

    @property
    def label(self) -> str:
        """The Nox variant and the matrix values, as in "3.12,click=8.0.4". It is empty if the job has neither."""
        parts = (self.template.variant, matrix.label(self.cell))
        return ",".join(part for part in parts if part)

    def as_job(self) -> PlannedJob:
        """Return the cell as a planned job that waits for no other, and has nothing from the command line."""
        return PlannedJob(
            id=self.id,
            lane=self.template.lane,
            name=self.template.name,
            family=self.template.family,
            matrix=self.cell,
            label=self.label,
            folder=safe_name(self.id),
            definition=self.definition,
        )


# The cells of one job, indexed first by the matrix names that they share with another job, then by their values.
_CellIndex = dict[tuple[str, ...], dict[tuple[str, ...], list[JobCell]]]


class Catalog:
    """All jobs of a project, with their matrix cells.

    Creating a catalog validates the whole config. The exception is a matrix with `{from: COMMAND}`: that command runs
    only when the job's cells are asked for. `project` also has the implicit jobs, and `by_lane` lists one of those
    under each lane that may bring it in. For a job in `given_cells`, those cells replace the output of its command.
    """

    def __init__(
        self,
        project: Project,
        picks: matrix.Picks,
        environ: Mapping[str, str],
        given_cells: JobsElsewhere | None = None,
    ) -> None:
        self._given_cells = given_cells or {}
        self.project = project
        self.entries: dict[str, JobCell] = {}  # Every cell that has been created so far, by id.
        self.secret_names = declared_secret_names(project)
        self.by_lane: dict[str, list[JobTemplate]] = {}
        self.by_name: dict[str, list[JobTemplate]] = {}  # By LANE/JOB. A Nox session's name gives all of its variants.
        self._picks = picks
        self._command_env = {
            name: value for name, value in environ.items() if is_inherited(name) and name not in self.secret_names
        }
        self._command_outputs: dict[str, str] = {}
        self._picked_cells: dict[str, list[JobCell]] = {}
        # The cells as the config lists them, whatever --matrix picks. A job with `{from: COMMAND}` has none here.
        self._defined_cells: dict[str, list[JobCell]] = {}
        self._indexes: dict[tuple[str, tuple[str, ...], bool], _CellIndex] = {}

        for template in project.jobs.values():
            self._add(template, [template.lane])
        check_suite_splits(project)
        self.session_jobs = self._add_implicit_jobs(project.noxfile) if project.noxfile else None
        self.order()  # This raises an error for a cycle, or for an unknown name in `needs` or `after`.

    def cells(self, template: JobTemplate) -> list[JobCell]:
        """Return the job's cells, with the values of `--matrix` applied."""
        if template.id not in self._picked_cells:
            self._picked_cells[template.id] = self._expand(template, self._picks)
        return self._picked_cells[template.id]

    def value_positions(self, template: JobTemplate, name: str) -> dict[str, int]:
        """Return the index of each value of the job's matrix axis `name`, as in {"3.11": 0, "3.12": 1}."""
        return matrix.value_positions(template, name, self._picks, self._output_of)

    def matching_cells(self, template: JobTemplate, cell: matrix.Cell, as_defined: bool = False) -> list[JobCell]:
        """Return the job's cells that have the same values as `cell` for the matrix names that both have.

        With `as_defined`, this searches the cells that the config lists, whatever `--matrix` picks.
        """
        # Two large matrices would take quadratic time to pair without an index.
        key = (template.id, tuple(cell), as_defined)
        if key not in self._indexes:
            candidates = self._defined_cells[template.id] if as_defined else self.cells(template)
            self._indexes[key] = _index_cells(candidates, tuple(cell))
        matching: list[JobCell] = []
        for shared_names, by_values in self._indexes[key].items():
            values = tuple(cell[name] for name in shared_names)
            matching += by_values.get(values, [])
        return matching

    def entry(self, template: JobTemplate, cell: matrix.Cell) -> JobCell:
        """Return the `JobCell` for these matrix values of the job. The first call creates and validates it."""
        job_id = f"{template.id}[{matrix.label(cell)}]" if cell else template.id
        if existing := self.entries.get(job_id):
            if existing.template is not template or existing.cell != cell:
                raise template.error("matrix", f"two jobs would both be called {job_id!r}. Rename one.")
            return existing
        if len(self.entries) >= MAX_JOBS:
            raise template.error("matrix", TOO_MANY_JOBS)
        definition = template.job(cell)
        check_job(template, definition, self.project)
        self.entries[job_id] = JobCell(job_id, template, cell, self._resolve_nox_variant(template, cell, definition))
        return self.entries[job_id]

    def awaited(self, entry: JobCell, key: str) -> list[JobTemplate]:
        """Return the jobs that the cell lists under `key`, which is "needs" or "after"."""
        template = entry.template
        awaited: dict[str, JobTemplate] = {}
        for name in getattr(entry.definition, key):
            jobs = self._find_jobs(template.lane, name)
            if not jobs:
                known = [job_id.removeprefix(f"{template.lane}/") for job_id in self.by_name]
                raise template.error(key, f"{key!r} names {name!r}, which is not a job. {suggest(name, known)}")
            for job in jobs:
                awaited[job.id] = job
        return list(awaited.values())

    def awaited_jobs(self) -> set[str]:
        """Return the LANE/JOB of each job that appears in the `needs` or `after` of any job, selected or not."""
        awaited_ids: set[str] = set()
        for entry in self.entries.values():
            awaited_ids |= self._awaited_ids(entry)
        for template in self.project.jobs.values():
            if is_dynamic(template.matrix):
                for name in _awaited_names_as_typed(template):
                    awaited_ids.update(job.id for job in self._find_jobs(template.lane, name))
        return awaited_ids

    def order(self) -> dict[str, int]:
        """Return the position of each job, by LANE/JOB, in an order where a job follows those that it waits for.

        Raise `ConfigError` if jobs wait for each other in a cycle.
        """
        graph: dict[str, set[str]] = {job_id: set() for job_id in self.project.jobs}
        for entry in self.entries.values():
            graph[entry.template.id] |= self._awaited_ids(entry)
        try:
            ordered_ids = list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = list(reversed(error.args[1]))  # graphlib lists each job before the job that waits for it.
            first = self.project.jobs[cycle[0]]
            key = "needs" if "needs" in first.keys else "after"
            raise first.error(key, f"these jobs wait for each other in a cycle: {' -> '.join(cycle)}.") from None
        return {job_id: position for position, job_id in enumerate(ordered_ids)}

    def is_implicit(self, template: JobTemplate) -> bool:
        """Return whether the job exists only because a Nox session requires or notifies its session."""
        return self.session_jobs is not None and template.id in self.session_jobs.lanes_of

    def _add(self, template: JobTemplate, lanes: Iterable[str]) -> None:
        for lane in lanes:
            self.by_lane.setdefault(lane, []).append(template)
        for name in {template.id, f"{template.lane}/{template.family}"}:
            self.by_name.setdefault(name, []).append(template)
        self._defined_cells[template.id] = [] if is_dynamic(template.matrix) else self._expand(template, {})

    def _add_implicit_jobs(self, noxfile: Noxfile) -> SessionJobs:
        """Add a job for each required or notified Nox session that the config has no job for."""
        from lanes.plan.session_jobs import SessionJob, SessionJobs

        defined = []
        for template in self.project.jobs.values():
            for entry in self._defined_cells[template.id]:
                if entry.definition.nox:
                    defined.append(SessionJob(template, template.keys_for(entry.cell), entry.definition))
            if is_dynamic(template.matrix) and (definition := _job_for_any_cell(template)):
                defined.append(SessionJob(template, template.keys, definition))
        session_jobs = SessionJobs(noxfile, defined, self.by_name)
        implicit = {template.id: template for template in session_jobs.implicit.values()}
        self.project = replace(self.project, jobs=self.project.jobs | implicit)
        for template in implicit.values():
            self._add(template, session_jobs.lanes_of[template.id])
        return session_jobs

    def _expand(self, template: JobTemplate, picks: matrix.Picks) -> list[JobCell]:
        if (given := self._given_cells.get(template.id)) is not None and is_dynamic(template.matrix):
            return [self.entry(template, cell) for cell in given]
        return [self.entry(template, cell) for cell in matrix.cells(template, picks, self._output_of)]

    def _awaited_ids(self, entry: JobCell) -> set[str]:
        job_ids = set()
        for key in _DEPENDENCY_KEYS:
            for template in self.awaited(entry, key):
                job_ids.add(template.id)
        return job_ids

    def _find_jobs(self, lane: str, name: str) -> list[JobTemplate]:
        """Return the jobs that a name in `needs` or `after` means: JOB in the same lane, or else LANE/JOB."""
        return self.by_name.get(f"{lane}/{name}") or self.by_name.get(name) or []

    def _resolve_nox_variant(self, template: JobTemplate, cell: matrix.Cell, definition: Job) -> Job:
        """Return the definition of a matrix cell with its `nox` key replaced by the full name of one variant."""
        if definition.nox is None or self.project.noxfile is None or not cell:
            return definition
        variants = self.project.noxfile.variants(template.keys_for(cell)["nox"].holding(definition.nox))
        if len(variants) > 1:
            raise template.error("nox", f"a session that the matrix picks must be one variant: {', '.join(variants)}.")
        return replace(definition, nox=variants[0])

    def _output_of(self, command: Command) -> str:
        """Return what the command of a `{from: COMMAND}` prints. Each command runs only once, and gets no secrets."""
        key = repr(command)  # A command may be a list, which cannot be a key.
        if key not in self._command_outputs:
            self._command_outputs[key] = capture(command, self.project.root, self._command_env)
        return self._command_outputs[key]


def _job_for_any_cell(template: JobTemplate) -> Job | None:
    """Return the definition of a Nox job with `{from: COMMAND}` for a made-up cell, or None if its keys reject that."""
    if "nox" not in template.keys:
        return None
    try:
        return template.job(dict.fromkeys(matrix_names(template.matrix), "1"))
    except ConfigError:
        return None


def _index_cells(entries: list[JobCell], names: tuple[str, ...]) -> _CellIndex:
    """Group the cells by which of these matrix names they have, and then by their values for those names."""
    index: _CellIndex = {}
    for entry in entries:
        shared_names = tuple(name for name in names if name in entry.cell)
        values = tuple(entry.cell[name] for name in shared_names)
        index.setdefault(shared_names, {}).setdefault(values, []).append(entry)
    return index


def _awaited_names_as_typed(template: JobTemplate) -> Iterator[str]:
    """Yield the names in the job's `needs` and `after`, including its overrides, with placeholders left unfilled.

    This serves a job with `{from: COMMAND}`, whose cells are not known until that command has run.
    """
    for keys in template.layers:
        for key in _DEPENDENCY_KEYS:
            if key not in keys:
                continue
            for item in keys[key].as_list():
                if isinstance(item.value, str):
                    yield item.value


def declared_secret_names(project: Project) -> frozenset[str]:
    """Return the names of all secrets in the config, including the credentials for publishing.

    This reads the keys as they were typed, so it also covers jobs whose cells are not known yet.
    """
    names: set[str] = set()
    if publish := project.settings.publish:
        names.update(publish.secret_names)
    for template in project.jobs.values():
        for keys in template.layers:
            if "secrets" in keys:
                names.update(secret.name for secret in read(keys["secrets"], tuple[Secret, ...], "'secrets'"))
    return frozenset(names)
