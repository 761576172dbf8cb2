"""`-- ARGS`, and the command line that runs a job again."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from lanes.config.model.field_types import Script
from lanes.config.model.job import Job
from lanes.errors import UsageError
from lanes.plan.catalog import Entry
from lanes.plan.request import Request
from lanes.secrets.masker import Masker

_QUOTED = r"""(?s)\\.|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*|'[^']*'"""  # an escape, "text", a comment or 'text'


def with_arguments(entry: Entry, args: tuple[str, ...]) -> Job:
    job = entry.definition
    if job.nox is not None:
        return replace(job, args=(*job.args, *args))
    if isinstance(job.run, list):
        return replace(job, run=[*job.run, *args])
    if job.run is None:
        raise UsageError(f"{entry.id} has no 'run' or 'nox' to take the arguments after --.")
    # In single quotes, as around an awk program, neither $1 nor ; is the shell's.
    shell_text = re.sub(_QUOTED, lambda match: "" if match[0].startswith("'") else match[0], job.run)
    if re.search(r"\$\{?[@*1]", shell_text):
        return replace(job, run=Script(f"set -- {shlex.join(args)}; {job.run}"))
    if re.search(r"[\n;&|#]", shell_text.strip()):
        raise UsageError(
            f'The script of {entry.id} is more than one command. Put "$@" where the arguments after -- go.'
        )
    return replace(job, run=Script(f"{job.run.strip()} {shlex.join(args)}"))


def as_shown(request: Request, environ: Mapping[str, str], secret_names: Iterable[str]) -> Request:
    """With its arguments masked, for the reports. That must come before quoting, which would disguise a secret."""
    if not (request.args or request.filters):
        return request
    mask = Masker.for_environment(environ, secret_names).mask_text
    return replace(request, args=tuple(map(mask, request.args)), filters=tuple(map(mask, request.filters)))


def narrowing(request: Request) -> list[str]:
    """The arguments that make a run less than whole."""
    flags = [f"--matrix={name}={value}" for name, values in request.matrix.items() for value in values]
    source = "$LANES_FILTER" if request.filters == (os.environ.get("LANES_FILTER", "").strip(),) else "--filter"
    flags += [f"{source}={pattern}" for pattern in request.filters]
    flags += ["--failed"] if request.failed_in else []
    flags += [f"--bisect={request.bisect}"] if request.bisect else []
    return [*flags, shlex.join(["--", *request.args])] if request.args else flags


def rerun_command(entry: Entry, request: Request, takes_arguments: bool) -> str:
    words = ["lanes", *(["-C", request.folder] if request.folder else []), "run"]
    # `--matrix` also finds a value that was only tried, but it takes no empty one.
    if all(value and value.isprintable() for value in entry.cell.values()):
        words += [entry.template.id, *(word for pick in entry.cell.items() for word in ("--matrix", "=".join(pick)))]
    else:
        words.append(entry.id)
    for pattern in request.filters if entry.definition.suite else ():
        words += ["--filter", pattern]
    return command_line([*words, "--", *request.args] if takes_arguments else words)


def command_line(argv: Iterable[str]) -> str:
    """Like `shlex.join`, but a Nox variant such as tests(db='pg') gets double quotes, which people can read."""
    return " ".join(
        f'"{word}"' if "'" in word and not re.search(r'["$`\\!]', word) else shlex.quote(word) for word in argv
    )
