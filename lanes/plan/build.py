"""Builds the plan of a run: the selected jobs, together with all jobs that they wait for."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from lanes.config.job_template import JobTemplate
from lanes.config.load import Project
from lanes.errors import UsageError, suggest
from lanes.plan.catalog import Catalog, JobCell
from lanes.plan.command_lines import narrowing_arguments, rerun_command, with_masked_arguments
from lanes.plan.job_arguments import check_single_job, with_arguments
from lanes.plan.job_order import in_dependency_order
from lanes.plan.needs_folder import NeedsLayouts
from lanes.plan.request import JobsElsewhere, Plan, PlannedJob, Request
from lanes.plan.select import Selection, select_failed, select_targets
from lanes.plan.skips import result_for_unmet_needs, skip_reason, skipped_result
from lanes.results import RunResult, Scope
from lanes.run_dir import read_result
from lanes.system import OS
from lanes.system.inherited_variables import is_on
from lanes.text import checksum, safe_name

_UNPATCHED_NOTE = "no patch is for this cell, so it has the project's files as they are"


def build(
    project: Project, request: Request, environ: Mapping[str, str], elsewhere: JobsElsewhere | None = None
) -> Plan:
    """Return the plan for the request: the selected jobs and the jobs that they wait for, in dependency order.

    The plan holds the jobs of all shards. `lanes.plan.shard` reduces it to those of one. This machine's system and
    variables do not skip the jobs that run `elsewhere`.
    """
    on_ci = is_ci(request.ci, environ)
    if request.hold and on_ci:
        raise UsageError("--hold waits for Ctrl-C, so it is refused on CI.")
    elsewhere = elsewhere or {}
    catalog = Catalog(project, request.matrix, environ, elsewhere)
    last_run = read_result(request.failed_in) if request.failed_in else None
    if last_run:
        selected = select_failed(catalog, request, last_run)
    else:
        selected = select_targets(catalog, request.targets)
        selected = _without_implicit_jobs(selected, catalog, request.targets)
    _check_selection(selected.values(), request)

    masked_request = with_masked_arguments(request, environ, catalog.secret_names)
    jobs: dict[str, PlannedJob] = {}

    def add(selections: Iterable[Selection]) -> None:
        """Add these cells to `jobs`, and the cells that they wait for."""
        pending = deque(selections)
        queued_ids = set()
        while pending:
            selection = pending.popleft()
            entry = selection.entry
            if entry.id in jobs:
                continue
            # As under Nox, a required or notified session gets the arguments too.
            takes_arguments = bool(request.args) and (entry.id in selected or catalog.is_implicit(entry.template))
            job = _plan_job(selection, request, masked_request, takes_arguments)
            job = replace(job, is_selected=entry.id in selected)
            runs_here = entry.id not in elsewhere and entry.template.id not in elsewhere
            if runs_here and (skip := skip_reason(job.definition, selection.named, on_ci, environ)):
                cause, reason = skip
                jobs[job.id] = replace(job, settled=skipped_result(job, cause, reason))
                continue
            needs = _awaited_cells(catalog, entry, "needs")
            after = _awaited_cells(catalog, entry, "after")
            only_after = tuple(job_id for job_id in after if job_id not in needs)
            jobs[job.id] = replace(job, needs=tuple(needs), after=only_after)
            for awaited_id, awaited in (needs | after).items():
                if awaited_id not in queued_ids:
                    queued_ids.add(awaited_id)
                    pending.append(Selection(awaited, f"{job.id} waits for it"))

    add(selected.values())
    _link_nox_sessions(jobs, catalog, add)
    if last_run:
        _restore_posargs(jobs, last_run)
    _check_picked_names(jobs.values(), request)

    jobs = _finalize_jobs(jobs, catalog)
    if any(job.definition.tox for job in jobs.values()):
        from lanes.plan.tox_jobs import with_tox_settings

        jobs = with_tox_settings(jobs, project)
    if any(job.definition.suite for job in jobs.values()):
        from lanes.plan.worker_modes import with_worker_modes

        jobs = with_worker_modes(jobs, project)
    plan = Plan(
        root=project.root,
        request=request,
        settings=project.settings,
        lanes=project.lanes,
        jobs=jobs,
        secret_names=catalog.secret_names | _secret_names(jobs.values()),
        defined_jobs=frozenset(catalog.project.jobs),
        declared_outputs=_declared_outputs(catalog),
        scope=_scope(project, masked_request, list(jobs)),
        on_ci=on_ci,
        bisect_order=_bisect_order(catalog, selected.values(), request.bisect),
    )
    if project.settings.coverage:
        from lanes.plan.unplanned_coverage import unplanned_coverage_jobs

        plan = replace(plan, unplanned_coverage_jobs=unplanned_coverage_jobs(project, catalog, jobs))
    cached_ids = [job.id for job in plan.jobs.values() if job.definition.is_cached]
    if cached_ids:
        plan = replace(plan, feeds_cache=frozenset(plan.with_awaited(cached_ids)))
    return plan


def is_ci(flag: str, environ: Mapping[str, str]) -> bool:
    """Return whether Lanes should behave as on a CI server. `flag` is the value of `--ci`."""
    if flag != "auto":
        return flag != "none"
    return any(is_on(environ.get(name)) for name in ("CI", "GITHUB_ACTIONS", "TEAMCITY_VERSION"))


def _without_implicit_jobs(
    selected: dict[str, Selection], catalog: Catalog, targets: Sequence[str]
) -> dict[str, Selection]:
    """Return the selection without the implicit jobs that only a lane or a glob has matched, if any job is left."""
    kept = {}
    for job_id, selection in selected.items():
        template = selection.entry.template
        if not catalog.is_implicit(template) or job_id in targets or f"{template.lane}/{template.family}" in targets:
            kept[job_id] = selection
    return kept or selected


def _link_nox_sessions(
    jobs: dict[str, PlannedJob], catalog: Catalog, add: Callable[[Iterable[Selection]], None]
) -> None:
    """Add the jobs and the edges that stand for Nox's `requires` and `session.notify`."""
    if not (catalog.project.noxfile and catalog.session_jobs):
        return
    from lanes.plan.session_graph import SessionGraph

    def add_cells(template: JobTemplate, job: PlannedJob, variant: str, why: str) -> list[str]:
        entries = [entry for entry in catalog.matching_cells(template, job.matrix) if entry.definition.nox == variant]
        add(Selection(entry, why) for entry in entries)
        return [entry.id for entry in entries]

    SessionGraph(catalog.project.noxfile, catalog.session_jobs, jobs, add_cells).link()


def _restore_posargs(jobs: dict[str, PlannedJob], last_run: RunResult) -> None:
    """Give each job that `--failed` runs again the posargs that it was notified with."""
    for result in last_run.jobs:
        job = jobs.get(result.id)
        if job and job.is_selected and result.posargs is not None:
            jobs[job.id] = replace(job, links=replace(job.links, posargs=(*result.posargs, *job.extra_args)))


def _check_selection(selected: Iterable[Selection], request: Request) -> None:
    """Raise `UsageError` if nothing is selected, or if the arguments after `--` would go to several jobs."""
    families = {(selection.entry.template.lane, selection.entry.template.family) for selection in selected}
    if not families:
        raise UsageError("--matrix leaves no cell to run: 'exclude' removes them, or no cell has all of the values.")
    if request.args and not request.pythons:  # `--python` has yet to leave jobs out, and checks this afterwards.
        check_single_job(families)


def _check_picked_names(jobs: Iterable[PlannedJob], request: Request) -> None:
    """Raise `UsageError` if `--matrix` uses a name that none of the planned jobs has."""
    names: set[str] = set()
    for job in jobs:
        names.update(job.matrix)
    for name in request.matrix:
        if name not in names:
            raise UsageError(f"--matrix: no selected cell has {name!r}. {suggest(name, names)}")


def _plan_job(selection: Selection, request: Request, masked_request: Request, takes_arguments: bool) -> PlannedJob:
    """Return the planned job for one cell. Its `needs` and `after` are left empty, for the caller to fill in."""
    entry = selection.entry
    job = replace(entry.as_job(), why=selection.why, rerun=rerun_command(entry, masked_request, takes_arguments))
    if takes_arguments:
        job = replace(job, definition=with_arguments(entry, request.args), extra_args=request.args)
    if _is_picked_but_unpatched(entry, request):
        job = replace(job, notes=(_UNPATCHED_NOTE,))
    return job


def _is_picked_but_unpatched(entry: JobCell, request: Request) -> bool:
    """Return whether `--matrix` picked this cell, and the job has patches but none that applies to the cell.

    This happens when each listed version has a patch of its own and the user tries another version. Without a note, a
    pass of the unchanged project would look like a pass with that version.
    """
    is_picked = not request.matrix.keys().isdisjoint(entry.cell)
    return is_picked and not entry.definition.patches and any("patches" in keys for keys in entry.template.layers)


def _awaited_cells(catalog: Catalog, entry: JobCell, key: str) -> dict[str, JobCell]:
    """Return, by id, the cells that `entry` waits for through `key`, which is "needs" or "after".

    Of each job that the key names, these are the cells with the same values as `entry` for the matrix names that both
    have. It is an error if a job in `needs` has no such cell.
    """
    awaited: dict[str, JobCell] = {}
    for template in catalog.awaited(entry, key):
        matching = catalog.matching_cells(template, entry.cell)
        # A job has no cells at all only if another machine has run its matrix's command, and has sent no result.
        if not matching and key == "needs" and catalog.cells(template):
            raise entry.template.error(key, f"no cell of {template.id!r} pairs with {entry.id!r}.")
        for other in matching:
            awaited[other.id] = other
    return awaited


def _finalize_jobs(jobs: dict[str, PlannedJob], catalog: Catalog) -> dict[str, PlannedJob]:
    """Return the jobs in dependency order, with the fields that depend on other jobs filled in.

    Each job gets a folder name that no other job has, and a job that needs a skipped job is skipped too.
    """
    positions = catalog.order()
    awaited_ids = catalog.awaited_jobs()
    # The names are compared in lower case, because the usual file system of macOS ignores case.
    folder_name_counts = Counter(safe_name(job_id).lower() for job_id in catalog.entries)

    def unique_folder(job_id: str) -> str:
        name = safe_name(job_id)
        if folder_name_counts[name.lower()] > 1:
            return f"{name}-{checksum(job_id)}"
        return name

    layouts = NeedsLayouts(catalog, unique_folder)
    finalized: dict[str, PlannedJob] = {}
    by_position = sorted(jobs.values(), key=lambda job: positions[f"{job.lane}/{job.name}"])
    for job in in_dependency_order({job.id: job for job in by_position}).values():
        entry = catalog.entries[job.id]
        job = replace(job, is_awaited=entry.template.id in awaited_ids)
        if job.needs or job.after:
            job = replace(job, needs_layout=layouts.layout_for(job))
        if folder_name_counts[job.folder.lower()] > 1:
            job = replace(job, folder=unique_folder(job.id))
            if job.settled:
                job = replace(job, settled=replace(job.settled, dir=job.result().dir))
        if not (job.settled or job.links.triggers):
            needed_results = [finalized[job_id].settled for job_id in job.needs]
            job = replace(job, settled=result_for_unmet_needs(job, filter(None, needed_results)))
        finalized[job.id] = job
    return finalized


def _secret_names(jobs: Iterable[PlannedJob]) -> set[str]:
    names: set[str] = set()
    for job in jobs:
        for secret in job.definition.secrets:
            names.add(secret.name)
    return names


def _declared_outputs(catalog: Catalog) -> frozenset[str]:
    """Return the `artifacts` and `junit` globs of all jobs that work in the checkout, whether selected or not."""
    outputs: set[str] = set()
    for entry in catalog.entries.values():
        if entry.definition.workspace_kind == "checkout":
            outputs.update(entry.definition.artifacts.paths, entry.definition.junit)
    return frozenset(outputs)


def _scope(project: Project, masked_request: Request, job_ids: list[str]) -> Scope:
    """Return the record of what the run was asked to do, which a later merge audits."""
    targets = masked_request.targets
    whole_lanes = [lane for lane in project.lanes if not targets or lane in targets]
    return Scope(
        os=OS,
        lanes=whole_lanes,
        defined=list(project.lanes),
        expected=job_ids,
        narrowed=narrowing_arguments(masked_request),
    )


def _bisect_order(catalog: Catalog, selected: Iterable[Selection], axis: str | None) -> dict[str, dict[str, int]]:
    """Return, for each selected job, the position of each value of the axis that `--bisect` names."""
    if not axis:
        return {}
    templates = {selection.entry.template.id: selection.entry.template for selection in selected}
    return {job_id: catalog.value_positions(template, axis) for job_id, template in templates.items()}
