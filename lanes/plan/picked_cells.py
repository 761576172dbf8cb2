"""Which cells a run with `--matrix` leaves to other runs, so that a merge can tell when they cover the matrix."""

from msgspec.structs import replace

from lanes.config.job_template import is_dynamic, matrix_names
from lanes.config.load import Project
from lanes.plan import matrix
from lanes.plan.job_arguments import narrowing
from lanes.plan.request import Plan


def cells_left_out(project: Project, plan: Plan) -> list[str] | None:
    """Return the ids of the cells that `--matrix` took out of the run's lanes.

    Return None where no other runs could make this one whole:

    - something besides `--matrix` has narrowed it;
    - a command lists the values of a picked matrix, so the other cells are not known;
    - a job that waits for all values of a name has run on the picked ones alone.
    """
    picked = plan.request.matrix.keys()
    if narrowing(replace(plan.request, matrix={})):
        return None
    for job in plan.jobs.values():
        for awaited in (*job.needs, *job.after):
            if (picked & plan.jobs[awaited].matrix.keys()) - job.matrix.keys():
                return None
    planned = set(plan.scope.expected)
    left_out = []
    for template in project.jobs.values():
        if template.lane not in plan.scope.lanes or template.matrix is None:
            continue
        if picked.isdisjoint(matrix_names(template.matrix)):
            continue
        if is_dynamic(template.matrix):
            return None
        ids = (f"{template.id}[{matrix.label(cell)}]" for cell in matrix.cells(template, {}, str))
        left_out += [id for id in ids if id not in planned]
    return left_out
