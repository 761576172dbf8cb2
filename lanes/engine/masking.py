"""Keeps secrets out of the files that a job leaves in the run folder."""

import os

from lanes import words
from lanes.engine.context import JobContext
from lanes.errors import JobError


def mask_job_folder(ctx: JobContext) -> None:
    """Mask the secrets in the job's files. Raises `JobError` if a file had to be withheld."""
    if not ctx.masker or (ctx.log.is_all_ours and os.listdir(ctx.folder) == [ctx.log.path.name]):
        return
    from lanes.secrets.scrub import scrub

    findings = scrub(
        ctx.folder, ctx.masker, had_secrets=bool(ctx.job.definition.secrets), trust_log=ctx.log.is_all_ours
    )
    if findings.masked:
        ctx.note(f"a secret was masked in {words.some(findings.masked)}")
    if findings.withheld:
        raise JobError(f"withheld {words.some(findings.withheld)}")
