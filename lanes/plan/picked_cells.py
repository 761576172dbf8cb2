"""Records what a run with `--matrix` leaves out, so that a merge can check that other runs have covered it."""

from msgspec.structs import replace

from lanes.config.job_template import is_dynamic, matrix_names
from lanes.config.load import Project
from lanes.plan import matrix
from lanes.plan.command_lines import narrowing_arguments
from lanes.plan.deferral import scope_with_deferred_jobs
from lanes.plan.request import Plan
from lanes.results import Scope


def scope_of_picked_cells(project: Project, plan: Plan) -> Scope:
    """Return the plan's scope with the cells that are left out.

    A job that waits for the cells of every value of a picked name gets only the picked ones here, so it is deferred.
    """
    partial_ids = []
    for job in plan.jobs.values():
        lacking_names = plan.request.matrix.keys() - job.matrix.keys()
        if any(lacking_names & plan.jobs[awaited].matrix.keys() for awaited in (*job.needs, *job.after)):
            partial_ids.append(job.id)
    return replace(scope_with_deferred_jobs(plan, partial_ids), cells_left_out=_cells_left_out(project, plan))


def _cells_left_out(project: Project, plan: Plan) -> list[str] | None:
    """Return the ids of the cells that `--matrix` took out of the run's lanes.

    Return None if no other runs could make up for what this run leaves out. That is so in two cases:

    - something besides `--matrix` has narrowed the run;
    - a command lists the values of a picked matrix, so the other cells are not known.
    """
    picked_names = plan.request.matrix.keys()
    if narrowing_arguments(replace(plan.request, matrix={})):
        return None
    planned = set(plan.scope.expected)
    left_out = []
    for template in project.jobs.values():
        if template.lane not in plan.scope.lanes or template.matrix is None:
            continue
        if picked_names.isdisjoint(matrix_names(template.matrix)):
            continue
        if is_dynamic(template.matrix):
            return None
        # The matrix is not dynamic, so it never asks for the output of a command.
        for cell in matrix.cells(template, picks={}, output_of=lambda command: ""):
            cell_id = f"{template.id}[{matrix.label(cell)}]"
            if cell_id not in planned:
                left_out.append(cell_id)
    return left_out
