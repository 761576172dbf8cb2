"""Finds the jobs whose coverage data a run would lack, because its plan leaves them out."""

from collections.abc import Container

from lanes.config.load import Project
from lanes.plan.catalog import Catalog
from lanes.plan.sharing.coverage_files import measures_coverage
from lanes.plan.sharing.job_commands import JobCommands


def unplanned_coverage_jobs(project: Project, catalog: Catalog, planned: Container[str]) -> tuple[str, ...]:
    """Return the jobs outside the plan that measure coverage, or whose commands are not known before they are planned.

    Opt-in jobs do not count, because a run of all lanes would leave them out too.
    """
    absent = []
    for entry in catalog.entries.values():
        is_left_out = entry.id not in planned and not entry.definition.opt_in
        if is_left_out and measures_coverage(JobCommands(entry.as_job(), project.root)):
            absent.append(entry.id)
    # A job whose matrix comes from a command has no entry, because that command may not work on this machine.
    known = {entry.template.id for entry in catalog.entries.values()}
    return (*absent, *(job_id for job_id in project.jobs if job_id not in known))
