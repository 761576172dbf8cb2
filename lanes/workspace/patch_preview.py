"""Computes what each job's patches would change, for `lanes plan --diff`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from lanes.errors import JobError
from lanes.plan.request import Plan, PlannedJob
from lanes.system.filesystem import remove_tree
from lanes.workspace.patches import Patcher
from lanes.workspace.project_copy import ProjectCopier
from lanes.workspace.sandbox import fill_sandbox


class Preview(Struct, frozen=True):
    """The diff that one job's patches would produce, or the reason why they do not apply."""

    job: str
    diff: bytes = b""
    problem: str = ""  # The error that the job would end with, if its patches do not apply.


def previews(plan: Plan) -> Iterator[Preview]:
    """Yield a preview for each job that has patches and would run.

    The patches are applied as in a run, but all jobs share one temporary copy, which is restored after each.
    """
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
        top = temporary / "sandbox"
        root = top
        fill_sandbox(project, job.definition.files, top)
    else:
        copier = ProjectCopier(project)
        top = temporary / "copy"
        root = top / copier.project
        if not top.exists():
            copier.copy_to(top, history=False)
    patcher = Patcher(project, top, root, temporary / "patched")
    patcher.apply(job.definition.patches, job.matrix)
    diff = patcher.diff()
    patcher.undo()
    return diff
