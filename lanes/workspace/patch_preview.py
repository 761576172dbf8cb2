"""`lanes plan --diff`: what each cell's patches would change."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from lanes.errors import JobError
from lanes.plan.request import Plan, PlannedJob
from lanes.system.filesystem import remove_tree
from lanes.workspace.patches import Patcher
from lanes.workspace.project_copy import Original
from lanes.workspace.sandbox import fill_sandbox


class Preview(Struct, frozen=True):
    job: str
    diff: bytes = b""
    problem: str = ""  # the error that the job would end in


def previews(plan: Plan) -> Iterator[Preview]:
    """For each job that has patches and would run. They are applied as in a run, to a copy that the cells share."""
    with tempfile.TemporaryDirectory() as temporary:
        for job in plan.jobs.values():
            if job.definition.patches and job.settled is None:
                try:
                    yield Preview(job.id, _diff(plan.root, job, Path(temporary)))
                except (JobError, OSError) as error:
                    remove_tree(Path(temporary, "copy"))
                    yield Preview(job.id, problem=str(error))


def _diff(project: Path, job: PlannedJob, temporary: Path) -> bytes:
    for name in ("sandbox", "patched"):
        remove_tree(temporary / name)
    if job.definition.workspace_kind == "sandbox":
        top = root = temporary / "sandbox"
        fill_sandbox(project, job.definition.files, top)
    else:
        checkout = Original(project)
        top = temporary / "copy"
        root = top / checkout.project
        if not top.exists():
            checkout.copy_to(top, history=False)
    patcher = Patcher(project, top, root, temporary / "patched")
    patcher.apply(job.definition.patches, job.matrix)
    diff = patcher.diff()
    patcher.undo()
    return diff
