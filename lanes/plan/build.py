"""The plan: the chosen jobs, with all that they wait for."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from lanes.config.load import Project
from lanes.errors import UsageError, suggest
from lanes.plan.catalog import Catalog, Entry
from lanes.plan.job_arguments import as_shown, narrowing, rerun_command, with_arguments
from lanes.plan.needs_folder import needs_layout
from lanes.plan.request import Plan, PlannedJob, Request
from lanes.plan.select import Choice, select, select_failed
from lanes.plan.skips import held_back, left_out, skipped
from lanes.results import Scope
from lanes.run_dir import read_result
from lanes.system import OS
from lanes.system.inherited_variables import is_on
from lanes.text import checksum, safe_name

_UNPATCHED = "no patch is for this cell, so it has the project's files as they are"


def build(project: Project, request: Request, environ: Mapping[str, str]) -> Plan:
    on_ci = is_ci(request.ci, environ)
    if request.hold and on_ci:
        raise UsageError("--hold waits for Ctrl-C, so it is refused on CI.")
    catalog = Catalog(project, request.matrix, environ)
    if request.failed_in:
        chosen = select_failed(catalog, request, read_result(request.failed_in))
    else:
        chosen = select(catalog, request.targets)
    _check_selection(chosen.values(), request)

    shown = as_shown(request, environ, catalog.secret_names)
    jobs: dict[str, PlannedJob] = {}
    waiting = list(chosen.values())
    for choice in waiting:  # grows while it is read
        if choice.entry.id not in jobs:
            job = _planned(choice, request, shown, takes_arguments=bool(request.args) and choice.entry.id in chosen)
            if skip := left_out(job.definition, choice.named, on_ci, environ):
                job = replace(job, settled=skipped(job, *skip))
            else:
                needs, after = (_paired(catalog, choice.entry, key) for key in ("needs", "after"))
                job = replace(job, needs=tuple(needs), after=tuple(id for id in after if id not in needs))
                waiting += [Choice(entry, f"{job.id} waits for it") for entry in (needs | after).values()]
            jobs[job.id] = job
    _check_picks(jobs.values(), request)

    lanes = [lane for lane in project.lanes if lane in request.targets or not request.targets]
    plan = Plan(
        root=project.root,
        request=request,
        settings=project.settings,
        lanes=project.lanes,
        jobs=_finished(jobs, catalog),
        secret_names=catalog.secret_names.union(
            secret.name for job in jobs.values() for secret in job.definition.secrets
        ),
        defined_jobs=frozenset(project.jobs),
        declared_outputs=_declared_outputs(catalog),
        scope=Scope(os=OS, lanes=lanes, defined=list(project.lanes), expected=list(jobs), narrowed=narrowing(shown)),
        on_ci=on_ci,
        bisect_order=_bisect_order(catalog, chosen.values(), request.bisect) if request.bisect else {},
    )
    if cached := [job.id for job in plan.jobs.values() if job.definition.is_cached]:
        plan = replace(plan, feeds_cache=frozenset(plan.with_awaited(cached)))
    return plan


def _declared_outputs(catalog: Catalog) -> frozenset[str]:
    outputs: set[str] = set()
    for entry in catalog.entries.values():
        if entry.definition.workspace_kind == "checkout":
            outputs.update(entry.definition.artifacts.paths, entry.definition.junit)
    return frozenset(outputs)


def is_ci(flag: str, environ: Mapping[str, str]) -> bool:
    if flag != "auto":
        return flag != "none"
    return any(is_on(environ.get(name)) for name in ("CI", "GITHUB_ACTIONS", "TEAMCITY_VERSION"))


def _check_selection(chosen: Iterable[Choice], request: Request) -> None:
    families = {(choice.entry.template.lane, choice.entry.template.family) for choice in chosen}
    if not families:
        raise UsageError("--matrix leaves no cell to run: 'exclude' removes them, or no cell has all of the values.")
    if request.args and len(families) > 1:
        raise UsageError(
            f"Arguments after -- go to a single job, but {len(families)} are selected. Name one: LANE/JOB."
        )


def _check_picks(jobs: Iterable[PlannedJob], request: Request) -> None:
    names = {name for job in jobs for name in job.matrix}
    for name in request.matrix:
        if name not in names:
            raise UsageError(f"--matrix: no selected cell has {name!r}. {suggest(name, names)}")


def _bisect_order(catalog: Catalog, chosen: Iterable[Choice], name: str) -> dict[str, dict[str, int]]:
    templates = {choice.entry.template.id: choice.entry.template for choice in chosen}
    return {id: catalog.value_places(template, name) for id, template in templates.items()}


def _planned(choice: Choice, request: Request, shown: Request, takes_arguments: bool) -> PlannedJob:
    entry, template = choice.entry, choice.entry.template
    return PlannedJob(
        id=entry.id,
        lane=template.lane,
        name=template.name,
        family=template.family,
        matrix=entry.cell,
        label=entry.label,
        folder=safe_name(entry.id),
        definition=with_arguments(entry, request.args) if takes_arguments else entry.definition,
        extra_args=request.args if takes_arguments else (),
        why=choice.why,
        rerun=rerun_command(entry, shown, takes_arguments),
        notes=(_UNPATCHED,) if _is_picked_but_unpatched(entry, request) else (),
    )


def _is_picked_but_unpatched(entry: Entry, request: Request) -> bool:
    """Where each version has a patch of its own, a pass would seem to be one for the version that was only tried."""
    picked = not request.matrix.keys().isdisjoint(entry.cell)
    return picked and not entry.definition.patches and any("patches" in keys for keys in entry.template.layers)


def _paired(catalog: Catalog, entry: Entry, key: str) -> dict[str, Entry]:
    """The cells that it waits for: those that agree with it on the matrix names they share."""
    paired: dict[str, Entry] = {}
    for template in catalog.awaited(entry, key):
        agreeing = {other.id: other for other in catalog.agreeing(template, entry.cell)}
        if not agreeing and key == "needs":
            raise entry.template.error(key, f"no cell of {template.id!r} pairs with {entry.id!r}.")
        paired |= agreeing
    return paired


def _finished(jobs: dict[str, PlannedJob], catalog: Catalog) -> dict[str, PlannedJob]:
    """Return the jobs in order, with distinct folders, and skipped where a job that they need is."""
    order = catalog.order()
    awaited = catalog.awaited_jobs()
    folders = Counter(safe_name(id).lower() for id in catalog.entries)  # macOS ignores case

    def unique_folder(id: str) -> str:
        name = safe_name(id)
        return f"{name}-{checksum(id)}" if folders[name.lower()] > 1 else name

    finished: dict[str, PlannedJob] = {}
    for job in sorted(jobs.values(), key=lambda job: order[f"{job.lane}/{job.name}"]):
        entry = catalog.entries[job.id]
        job = replace(job, is_awaited=entry.template.id in awaited)
        if job.needs or job.after:
            job = replace(job, needs_layout=needs_layout(catalog, entry, unique_folder))
        if folders[job.folder.lower()] > 1:
            job = replace(job, folder=unique_folder(job.id))
            job = replace(job, settled=job.settled and replace(job.settled, dir=job.result().dir))
        settled = job.settled or held_back(job, filter(None, (finished[id].settled for id in job.needs)))
        finished[job.id] = replace(job, settled=settled)
    return finished
