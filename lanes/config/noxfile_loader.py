"""Asks Nox, in a separate process, for the noxfile's sessions and `@lanes.job` declarations."""

import json
import os
import tempfile
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from lanes.config.locate import NOXFILE
from lanes.config.nodes import ConfigError, Node
from lanes.config.nox_preload import preload_nox
from lanes.errors import UsageError, suggest
from lanes.injected.nox_hook import SETTINGS_VARIABLE, SHIM
from lanes.injected.nox_queue import normalize_variant
from lanes.system.bytecode import delete_bytecode
from lanes.system.inherited_variables import NOX_SELECTORS
from lanes.system.subprocesses import PYTHON_TOOLS, CommandFailed, capture

SCRIPT_ENVDIR = ".nox"  # Nox builds the environment of a noxfile's `# /// script` block in this folder of the project.
_LISTING_SECONDS = 600  # The listing may have to install the packages of that block.


class DeclaredJob(Struct, frozen=True):
    """A job that `@lanes.job` declares on a Nox session."""

    lane: str
    name: str
    node: Node  # This holds the job's keys, including `nox`.


class Variant(Struct, frozen=True, kw_only=True):
    """One variant of a Nox session, as `lanes.injected.nox_listing` describes it."""

    name: str  # For example tests-3.12(db='pg').
    session: str
    aliases: list[str]  # The names that select it, apart from the session's.
    python: str | None  # This is None if it names no interpreter, or gets no environment.
    is_offered: bool  # The noxfile's `nox.options.pythons` does not rule it out.
    is_default: bool
    requires: list[str]
    notifies: list[str]  # The variants that it can notify, as far as its code shows their names.
    notifies_any: bool  # It also notifies a name that is known only at run time.

    @property
    def is_stable(self) -> bool:
        """Whether the name is the same in every process. It is not if it holds the address of an object."""
        return " at 0x" not in self.name


class _Answer(Struct):
    """The file that the listing writes."""

    declarations: list[dict[str, Any]] = []
    variants: list[Variant] = []
    lanes_error: str = ""


class Noxfile(Struct, frozen=True):
    """The jobs and sessions that a project's noxfile defines."""

    jobs: list[DeclaredJob]
    sessions: dict[str, list[str]]  # Each session's name maps to the names of its variants.
    pythons: dict[str, str] = {}  # The interpreter of each variant that names one, such as "3.12" or "pypy3.11".
    defaults: list[str] = []  # The sessions that `nox` selects when it is given no arguments.
    listed: dict[str, Variant] = {}  # Every variant by its name, in the noxfile's order.

    def variants(self, node: Node) -> list[str]:
        """Return the session variants that a job's `nox` key stands for. Raise `ConfigError` if there are none.

        The key may name a session (`tests`), one variant (`tests-3.12(db='pg')`), or a variant without its parameters.
        """
        name = str(node.value)
        all_variants = list(chain.from_iterable(self.sessions.values()))
        matching = list(self.sessions.get(name, ())) or [variant for variant in all_variants if variant == name]
        if not matching:
            for variant in all_variants:
                spellings = map(normalize_variant, self.listed[variant].aliases)
                if normalize_variant(name) in spellings or variant.startswith(f"{name}("):
                    matching.append(variant)
        if not matching:
            raise ConfigError(
                node, f"{NOXFILE} has no session {name!r}. {suggest(name, [*self.sessions, *all_variants])}"
            )
        if unstable := [variant for variant in matching if not self.listed[variant].is_stable]:
            raise ConfigError(node, f"the name {unstable[0]} differs in each process. Give its nox.param an id.")
        return matching


def read_noxfile(root: Path, *, fresh: bool = False) -> Noxfile:
    """Load the noxfile in `root`. Raise `ConfigError` or `UsageError` if it, or a declaration in it, is broken.

    With `fresh`, the environment of its `# /// script` block is built again first.
    """
    answer = _list_sessions(root, fresh)
    listed: dict[str, Variant] = {}
    sessions: dict[str, list[str]] = {}
    for variant in answer.variants:
        if variant.is_offered and variant.name not in listed:
            sessions.setdefault(variant.session, []).append(variant.name)
        listed.setdefault(variant.name, variant)
    return Noxfile(
        jobs=_declared_jobs(answer, root),
        sessions=sessions,
        pythons={variant.name: variant.python for variant in answer.variants if variant.python},
        defaults=list(dict.fromkeys(variant.session for variant in answer.variants if variant.is_default)),
        listed=listed,
    )


def _list_sessions(root: Path, fresh: bool) -> _Answer:
    """Run `nox --list` with the hook, and return what the hook has written."""
    preload_nox()
    delete_bytecode(root / NOXFILE)
    command = [*PYTHON_TOOLS, "nox", "--list", "--noxfile", str(root / NOXFILE), "--envdir", str(root / SCRIPT_ENVDIR)]
    if fresh:
        command.append("--script-mode=fresh")
    with tempfile.TemporaryDirectory(prefix="lanes-") as folder:
        path = Path(folder, "answer.json")
        failure = "it ended before it had listed them."
        try:
            capture(command, root, _listing_environment(path), _LISTING_SECONDS)
        except CommandFailed as error:
            failure = str(error)  # If the hook has written an answer all the same, that has a more exact error.
        if not path.exists():
            raise UsageError(f"{NOXFILE}: Nox could not list its sessions: {failure}")
        answer = msgspec.json.decode(path.read_bytes(), type=_Answer)
    if answer.lanes_error:
        raise UsageError(answer.lanes_error)
    return answer


def _listing_environment(answer: Path) -> dict[str, str]:
    """Return the environment variables for `nox --list`, with the hook and without those that select sessions.

    `LANES_RUN_ID` is set, so that `lanes.register()` adds no sessions for the lanes.
    """
    inherited = {name: value for name, value in os.environ.items() if name not in NOX_SELECTORS}
    return inherited | {
        "LANES_RUN_ID": "plan",
        SETTINGS_VARIABLE: json.dumps({"report": str(answer)}),
        "PYTHONPATH": os.pathsep.join(filter(None, [SHIM, inherited.get("PYTHONPATH")])),
    }


def _declared_jobs(answer: _Answer, root: Path) -> list[DeclaredJob]:
    """Return the jobs that `@lanes.job` declares. Raise `ConfigError` if the listing has found a problem instead."""
    jobs = []
    for entry in answer.declarations:
        location = Node("", os.path.relpath(entry["file"], root), entry["line"])
        if "problem" in entry:
            raise ConfigError(location, entry["problem"])
        keys = entry["keys"]
        if "nox" in keys:
            raise ConfigError(location, "@lanes.job takes no 'nox': it runs the session below it.")
        name = str(keys.pop("name", entry["session"]))
        jobs.append(DeclaredJob(entry["lane"], name, _to_node(keys | {"nox": entry["session"]}, location)))
    return jobs


def _to_node(value: Any, location: Node) -> Node:
    """Convert a JSON value to config nodes that all have the file and line of `location`."""
    if isinstance(value, dict):
        return location.holding({name: _to_node(member, location) for name, member in value.items()})
    if isinstance(value, list):
        return location.holding([_to_node(item, location) for item in value])
    if value is None:
        return Node("", location.file, location.line, plain=True)
    return location.holding(value)
