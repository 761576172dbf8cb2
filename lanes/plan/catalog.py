"""Every job of a project by name, expanded into cells when it is asked for."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct
from msgspec.structs import replace

from lanes.config.convert import read
from lanes.config.job_template import MAX_JOBS, TOO_MANY_JOBS, JobTemplate, is_dynamic
from lanes.config.load import Project
from lanes.config.model.field_types import Command
from lanes.config.model.job import Job
from lanes.config.model.secret import Secret
from lanes.errors import suggest
from lanes.plan import matrix
from lanes.plan.validate import check_job, check_suites
from lanes.system.inherited_variables import is_inherited
from lanes.system.subprocesses import capture


class Entry(Struct, frozen=True):
    """One cell of one job."""

    id: str
    template: JobTemplate
    cell: matrix.Cell
    definition: Job

    @property
    def label(self) -> str:
        """What tells it from the job's other variants and cells, such as "3.12,click=8.0.4". Empty if it has none."""
        return ",".join(filter(None, (self.template.variant, matrix.label(self.cell))))


_Pairing = dict[tuple[str, ...], dict[tuple[str, ...], list[Entry]]]  # by the shared names, then by their values


class Catalog:
    """Checks the whole config when it is made. A `{from: COMMAND}` runs only when its job's cells are asked for."""

    def __init__(self, project: Project, picks: matrix.Picks, environ: Mapping[str, str]) -> None:
        self.project = project
        self.entries: dict[str, Entry] = {}  # all that were made so far
        self.secret_names = _secret_names(project)
        self._picks = picks
        self._env = {name: environ[name] for name in environ if is_inherited(name) and name not in self.secret_names}
        self._outputs: dict[str, str] = {}
        self._cells: dict[str, list[Entry]] = {}
        self._defined_cells: dict[str, list[Entry]] = {}  # whatever --matrix picks; none where a command lists them
        self.by_name: dict[str, list[JobTemplate]] = {}
        self.by_lane: dict[str, list[JobTemplate]] = {}
        self._pairings: dict[tuple[str, tuple[str, ...], bool], _Pairing] = {}
        for template in project.jobs.values():
            self.by_lane.setdefault(template.lane, []).append(template)
            for name in {template.id, f"{template.lane}/{template.family}"}:
                self.by_name.setdefault(name, []).append(template)
        for template in project.jobs.values():
            cells = () if is_dynamic(template.matrix) else matrix.cells(template, {}, self._output_of)
            self._defined_cells[template.id] = [self.entry(template, cell) for cell in cells]
        check_suites(project)
        self.order()

    def cells(self, template: JobTemplate) -> list[Entry]:
        if template.id not in self._cells:
            found = matrix.cells(template, self._picks, self._output_of)
            self._cells[template.id] = [self.entry(template, cell) for cell in found]
        return self._cells[template.id]

    def value_places(self, template: JobTemplate, name: str) -> dict[str, int]:
        return matrix.value_places(template, name, self._picks, self._output_of)

    def agreeing(self, template: JobTemplate, cell: matrix.Cell, as_defined: bool = False) -> list[Entry]:
        """Return the job's cells that agree with `cell` on the names they share.

        With `as_defined`, these are the cells that the config lists, whatever `--matrix` picks.
        """
        key = template.id, tuple(cell), as_defined
        if key not in self._pairings:  # an index, because both sides may be large
            self._pairings[key] = {}
            for entry in self._defined_cells[template.id] if as_defined else self.cells(template):
                shared = tuple(name for name in cell if name in entry.cell)
                by_values = self._pairings[key].setdefault(shared, {})
                by_values.setdefault(tuple(entry.cell[name] for name in shared), []).append(entry)
        return [
            entry
            for shared, by_values in self._pairings[key].items()
            for entry in by_values.get(tuple(cell[name] for name in shared), ())
        ]

    def entry(self, template: JobTemplate, cell: matrix.Cell) -> Entry:
        id = f"{template.id}[{matrix.label(cell)}]" if cell else template.id
        if known := self.entries.get(id):
            if known.template is not template or known.cell != cell:
                raise template.error("matrix", f"two jobs would both be called {id!r}. Rename one.")
            return known
        if len(self.entries) >= MAX_JOBS:
            raise template.error("matrix", TOO_MANY_JOBS)
        definition = template.job(cell)
        check_job(template, definition, self.project)
        self.entries[id] = Entry(id, template, cell, self._with_variant(template, cell, definition))
        return self.entries[id]

    def awaited(self, entry: Entry, key: str) -> list[JobTemplate]:
        """The jobs that its `needs` or `after` names."""
        template = entry.template
        found: dict[str, JobTemplate] = {}
        for name in getattr(entry.definition, key):
            named = self._named(template.lane, name)
            if not named:
                known = (id.removeprefix(f"{template.lane}/") for id in self.by_name)
                raise template.error(key, f"{key!r} names {name!r}, which is not a job. {suggest(name, known)}")
            found |= {job.id: job for job in named}
        return list(found.values())

    def awaited_jobs(self) -> set[str]:
        """Return the ids of the jobs that any job's `needs` or `after` names, whether or not that job is selected."""
        found: set[str] = set()
        for entry in self.entries.values():
            for key in ("needs", "after"):
                found.update(template.id for template in self.awaited(entry, key))
        for template in self.project.jobs.values():
            if is_dynamic(template.matrix):
                for name in _awaited_names_as_typed(template):
                    found.update(job.id for job in self._named(template.lane, name))
        return found

    def _named(self, lane: str, name: str) -> list[JobTemplate]:
        return self.by_name.get(f"{lane}/{name}") or self.by_name.get(name) or []

    def order(self) -> dict[str, int]:
        """Each job's place in an order where it follows those that it waits for, and is otherwise as defined."""
        graph: dict[str, set[str]] = {id: set() for id in self.project.jobs}
        for entry in self.entries.values():
            graph[entry.template.id] |= {job.id for key in ("needs", "after") for job in self.awaited(entry, key)}
        try:
            return {id: place for place, id in enumerate(TopologicalSorter(graph).static_order())}
        except CycleError as error:
            cycle = error.args[1][::-1]
            first = self.project.jobs[cycle[0]]
            key = "needs" if "needs" in first.keys else "after"
            raise first.error(key, f"these jobs wait for each other in a cycle: {' -> '.join(cycle)}.") from None

    def _with_variant(self, template: JobTemplate, cell: matrix.Cell, definition: Job) -> Job:
        if definition.nox is None or self.project.noxfile is None or not cell:
            return definition
        variants = self.project.noxfile.variants(template.keys_for(cell)["nox"].holding(definition.nox))
        if len(variants) > 1:
            raise template.error("nox", f"a session that the matrix picks must be one variant: {', '.join(variants)}.")
        return replace(definition, nox=variants[0])

    def _output_of(self, command: Command) -> str:
        if repr(command) not in self._outputs:
            self._outputs[repr(command)] = capture(command, self.project.root, self._env)
        return self._outputs[repr(command)]


def _awaited_names_as_typed(template: JobTemplate) -> Iterator[str]:
    """Yield the names in `needs` and `after` of a job whose cells are not known until its command has run."""
    for keys in template.layers:
        for node in (keys[key] for key in ("needs", "after") if key in keys):
            for item in node.value if isinstance(node.value, list) else [node]:
                if isinstance(item.value, str):
                    yield item.value


def _secret_names(project: Project) -> frozenset[str]:
    """Taken from the keys as typed, so that it covers jobs whose cells are not known."""
    publish = project.settings.publish
    names = {publish.token} if publish and publish.token else set()
    for template in project.jobs.values():
        for keys in template.layers:
            if "secrets" in keys:
                names |= {secret.name for secret in read(keys["secrets"], tuple[Secret, ...], "'secrets'")}
    return frozenset(names)
