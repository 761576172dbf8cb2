"""Adds the arguments after `--`, as in `lanes run main/unit -- -k login`, to a job's command."""

import re
import shlex

from msgspec.structs import replace

from lanes.config.model.field_types import Script
from lanes.config.model.job import Job
from lanes.errors import UsageError
from lanes.plan.catalog import JobCell

# The first three alternatives are matched only so that a single quote inside them does not start a quoted text.
_QUOTING = r"""(?sx)
    \\.                   # an escaped character
    | "(?:\\.|[^"\\])*"   # a text in double quotes
    | (?<!\S)\#[^\n]*     # a comment
    | '[^']*'             # a text in single quotes
"""
_POSITIONAL_PARAMETER = r"\$\{?[@*1]"
_SEPARATOR_OR_COMMENT = r"[\n;&|#]"


def check_single_job(families: set[tuple[str, str]]) -> None:
    """Raise `UsageError` if the arguments would go to several jobs. Each pair holds a selected job's lane and name."""
    if len(families) > 1:
        raise UsageError(
            f"Arguments after -- go to a single job, but {len(families)} are selected. Name one: LANE/JOB."
        )


def with_arguments(entry: JobCell, args: tuple[str, ...]) -> Job:
    """Return the job's definition with the arguments added to its command.

    A script that uses `$@`, `$*` or `$1` gets them as its parameters. Any other command gets them appended. Raise
    `UsageError` if the job has no command, or if its script has several commands and uses no parameters.
    """
    job = entry.definition
    if job.nox is not None or job.tox is not None:
        return replace(job, args=(*job.args, *args))
    if isinstance(job.run, list):
        return replace(job, run=[*job.run, *args])
    if job.run is None:
        raise UsageError(f"{entry.id} has no 'run', 'nox' or 'tox' to take the arguments after --.")
    shell_text = _without_single_quoted_text(job.run)
    if re.search(_POSITIONAL_PARAMETER, shell_text):
        return replace(job, run=Script(f"set -- {shlex.join(args)}; {job.run}"))
    if re.search(_SEPARATOR_OR_COMMENT, shell_text.strip()):
        raise UsageError(
            f'The script of {entry.id} is more than one command. Put "$@" where the arguments after -- go.'
        )
    return replace(job, run=Script(f"{job.run.strip()} {shlex.join(args)}"))


def _without_single_quoted_text(script: str) -> str:
    """Remove each text in single quotes, such as an awk program, where `$1` and `;` mean nothing to the shell."""
    return re.sub(_QUOTING, lambda match: "" if match[0].startswith("'") else match[0], script)
