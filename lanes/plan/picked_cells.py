"""Lists the cells that a run with `--matrix` leaves out, so that a merge can check that other runs covered them."""

from msgspec.structs import replace

from lanes.config.job_template import is_dynamic, matrix_names
from lanes.config.load import Project
from lanes.plan import matrix
from lanes.plan.command_lines import narrowing_arguments
from lanes.plan.request import Plan


def cells_left_out(project: Project, plan: Plan) -> list[str] | None:
    """Return the ids of the cells that `--matrix` took out of the run's lanes.

    Return None if no other runs could make up for what this run leaves out. That is so in three cases:

    - something besides `--matrix` has narrowed the run;
    - a command lists the values of a picked matrix, so the other cells are not known;
    - a job waits for the cells of every value of a picked name, but gets only the picked values in this run.
    """
    picked_names = plan.request.matrix.keys()
    if narrowing_arguments(replace(plan.request, matrix={})):
        return None
    for job in plan.jobs.values():
        for awaited in (*job.needs, *job.after):
            picked_in_awaited = picked_names & plan.jobs[awaited].matrix.keys()
            if not picked_in_awaited <= job.matrix.keys():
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
