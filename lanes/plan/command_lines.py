"""Turns a `Request` back into command-line text for the reports, such as the command that reruns a failed job."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from lanes.plan.catalog import JobCell
from lanes.plan.request import Request
from lanes.secrets.masker import Masker


def with_masked_arguments(request: Request, environ: Mapping[str, str], secret_names: Iterable[str]) -> Request:
    """Return the request with secrets masked in its filters and in the arguments after `--`.

    Masking must come before shell quoting, which can change a secret so that the masker no longer finds it.
    """
    if not (request.args or request.filters):
        return request
    mask = Masker.for_environment(environ, secret_names).mask_text
    return replace(request, args=tuple(map(mask, request.args)), filters=tuple(map(mask, request.filters)))


def narrowing_arguments(request: Request) -> list[str]:
    """Return, as command-line text, the request's arguments that make it a narrowed run, such as `--filter=test_a*`.

    `--python` is not among them, because what it leaves out is known only once the plan has been built.
    """
    arguments = []
    for name, values in request.matrix.items():
        for value in values:
            arguments.append(f"--matrix={name}={value}")
    filter_is_from_variable = request.filters == (os.environ.get("LANES_FILTER", "").strip(),)
    filter_source = "$LANES_FILTER" if filter_is_from_variable else "--filter"
    for pattern in request.filters:
        arguments.append(f"{filter_source}={pattern}")
    if request.failed_in:
        arguments.append("--failed")
    if request.bisect:
        arguments.append(f"--bisect={request.bisect}")
    if request.args:
        arguments.append(shlex.join(["--", *request.args]))
    return arguments


def rerun_command(entry: JobCell, request: Request, takes_arguments: bool) -> str:
    """Return the `lanes run` command that runs this one cell again, with the request's filters and arguments."""
    words = _start_of_rerun(request)
    # `--matrix` is preferred to the cell's id, because it also reaches a value that the matrix does not list. But the
    # flag accepts no empty or unprintable value.
    if all(value and value.isprintable() for value in entry.cell.values()):
        words.append(entry.template.id)
        for name, value in entry.cell.items():
            words += ["--matrix", f"{name}={value}"]
    else:
        words.append(entry.id)
    if request.repeat:
        words += ["--repeat", str(request.repeat)]
    if entry.definition.suite:
        if request.changed:  # Some tests fail only when each file has a process of its own.
            words.append("--changed")
        for pattern in request.filters:
            words += ["--filter", pattern]
    if takes_arguments:
        words += ["--", *request.args]
    return command_line(words)


def with_pythons(rerun: str, request: Request, pythons: Iterable[str]) -> str:
    """Return a rerun command with `--python` added for each of `pythons`."""
    start = _start_of_rerun(request)
    return command_line([*start, *python_arguments(pythons)]) + rerun.removeprefix(command_line(start))


def python_arguments(pythons: Iterable[str]) -> list[str]:
    return [f"--python={python}" for python in pythons]


def _start_of_rerun(request: Request) -> list[str]:
    return ["lanes", "-C", request.folder, "run"] if request.folder else ["lanes", "run"]


def command_line(argv: Iterable[str]) -> str:
    """Join the words into a shell command, as `shlex.join` does, but with quoting that is easier to read."""
    return " ".join(map(_quote, argv))


def _quote(word: str) -> str:
    # `shlex.quote` would turn a Nox variant such as tests(db='pg') into 'tests(db='"'"'pg'"'"')'.
    if "'" in word and not re.search(r'["$`\\!]', word):
        return f'"{word}"'
    return shlex.quote(word)
