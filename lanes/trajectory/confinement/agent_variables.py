"""Removes what names the checkout or the eval from the variables of a sandboxed agent."""

import os
from collections.abc import Mapping
from pathlib import Path

from lanes.config.placeholders import matrix_variable
from lanes.plan.request import PlannedJob
from lanes.trajectory.confinement.file_view import FileView
from lanes.trajectory.confinement.hidden_paths import real_path
from lanes.trajectory.confinement.sandbox_escape import names_checkout
from lanes.trajectory.confinement.tools import Tools

_ENVIRONMENT_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PYTHON", "SHELL", "SSL_CERT_FILE", "SSL_CERT_DIR")


def declared_names(job: PlannedJob) -> set[str]:
    """Return the names in the job's own `env` and `secrets`. Those variables reach the agent as they are."""
    return {*map(str, job.definition.env), *(secret.name for secret in job.definition.secrets)}


def telling_names(job: PlannedJob, env: Mapping[str, str]) -> set[str]:
    """Return the names of the variables from which an agent would learn that it is in an eval, or in which one.

    A job's `run` is the user's own program, which keeps them. So does `LANES_NEEDS`, which holds the agent's input.
    """
    if not job.definition.agent:
        return set()
    names = {name for name in env if name.startswith("LANES_") and name != "LANES_NEEDS"}
    names.update(map(matrix_variable, job.matrix))
    return names - declared_names(job)


def add_tools_in(env: Mapping[str, str], tools: Tools) -> None:
    """Show the programs on the PATH, and the other files that programs need in order to start."""
    for entry in env.get("PATH", "").split(os.pathsep):
        if entry.startswith("/"):
            tools.add_path_entry(Path(entry))
    for name in _ENVIRONMENT_VARIABLES:
        if env.get(name, "").startswith("/"):
            tools.add_program(Path(env[name]))


def without_checkout(name: str, value: str, view: FileView, tools: Tools) -> str | None:
    """Return a variable's value without any path of the checkout, or None if nothing is left of it.

    The value may be a list, like PATH. A tool's path is replaced by a neutral one, and a hidden path is left out. A
    value that has such a path inside other text, such as an option or a URL, is dropped as a whole.
    """
    entries = []
    for entry in value.split(os.pathsep):
        if not entry.startswith("/") or entry.startswith("//"):  # After a colon, the second is the rest of a URL.
            entries.append(entry)
        elif _is_usable(name, real_path(entry), view):
            neutral = tools.neutral_path(Path(entry))
            entries.append(entry if neutral == Path(entry) else str(neutral))
    rest = os.pathsep.join(entries)
    return rest if entries and (name == "PATH" or not names_checkout(rest, view)) else None


def _is_usable(name: str, path: Path, view: FileView) -> bool:
    return view.shows_something_in(path) if name == "PATH" else not view.is_hidden(path)
