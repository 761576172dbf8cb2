"""Asks Nox, in a separate process, for the noxfile's sessions and `@lanes.job` declarations."""

import json
import os
import tempfile
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import Struct

from lanes.config.locate import NOXFILE
from lanes.config.nodes import ConfigError, Node
from lanes.errors import UsageError, suggest
from lanes.system.inherited_variables import NOX_SELECTORS
from lanes.system.subprocesses import PYTHON_TOOLS, CommandFailed, capture


class DeclaredJob(Struct, frozen=True):
    """A job that `@lanes.job` declares on a Nox session."""

    lane: str
    name: str
    node: Node  # This holds the job's keys, including `nox`.


class Noxfile(Struct, frozen=True):
    """The jobs and sessions that a project's noxfile defines."""

    jobs: list[DeclaredJob]
    sessions: dict[str, list[str]]  # Each session's name maps to the names of its variants.
    pythons: dict[str, str] = {}  # The interpreter of each variant that names one, such as "3.12" or "pypy3.11".

    def variants(self, node: Node) -> list[str]:
        """Return the session variants that a job's `nox` key stands for. Raise `ConfigError` if there are none.

        The key may name a session (`tests`), one variant (`tests-3.12(db='pg')`), or a variant without its parameters.
        """
        name = str(node.value)
        all_variants = list(chain.from_iterable(self.sessions.values()))
        matching = list(self.sessions.get(name, ()))
        if not matching:
            for variant in all_variants:
                if _normalize_variant(variant) == _normalize_variant(name) or variant.startswith(f"{name}("):
                    matching.append(variant)
        if not matching:
            raise ConfigError(
                node, f"{NOXFILE} has no session {name!r}. {suggest(name, [*self.sessions, *all_variants])}"
            )
        if unstable := [variant for variant in matching if " at 0x" in variant]:
            raise ConfigError(node, f"the name {unstable[0]} differs in each process. Give its nox.param an id.")
        return matching


def read_noxfile(root: Path) -> Noxfile:
    """Load the noxfile in `root`. Raise `ConfigError` or `UsageError` if it, or a declaration in it, is broken."""
    with tempfile.TemporaryDirectory(prefix="lanes-") as folder:
        answer = Path(folder, "answer.json")
        env = _nox_environment() | {"LANES_PROBE_NOXFILE": str(root / NOXFILE), "LANES_PROBE_ANSWER": str(answer)}
        command = [*PYTHON_TOOLS, "nox", "--list", "--json", "-f", str(Path(__file__).with_name("nox_probe.py"))]
        try:
            listing = capture(command, root, env)
        except CommandFailed as error:
            _read_declared_jobs(answer, root)  # This raises a more exact error if the probe has recorded one.
            raise _listing_error(error) from None
        jobs = _read_declared_jobs(answer, root)
    return Noxfile(jobs, _parse_sessions(listing), _parse_pythons(listing))


def default_sessions(root: Path) -> list[str]:
    """Return the sessions that `nox` runs when it is given no arguments."""
    try:
        return list(_parse_sessions(capture([*PYTHON_TOOLS, "nox", "--list", "--json"], root, _nox_environment())))
    except CommandFailed as error:
        raise _listing_error(error) from None


def _nox_environment() -> dict[str, str]:
    """Return the environment variables for `nox --list`, without those that select sessions.

    `LANES_RUN_ID` is set, so that `lanes.register()` adds no sessions for the lanes.
    """
    inherited = {name: value for name, value in os.environ.items() if name not in NOX_SELECTORS}
    return inherited | {"LANES_RUN_ID": "plan"}


def _listing_error(error: CommandFailed) -> UsageError:
    return UsageError(f"{NOXFILE}: Nox could not list its sessions: {error}")


def _parse_sessions(listing: str) -> dict[str, list[str]]:
    """Return each session's variants from the output of `nox --list --json`, ignoring what the noxfile printed."""
    sessions: dict[str, list[str]] = {}
    for entry in _listed_entries(listing):
        variants = sessions.setdefault(entry["name"], [])
        if entry["session"] not in variants:
            variants.append(entry["session"])
    return sessions


def _parse_pythons(listing: str) -> dict[str, str]:
    """Return the interpreter of each variant that names one."""
    return {entry["session"]: entry["python"] for entry in _listed_entries(listing) if isinstance(entry["python"], str)}


def _listed_entries(listing: str) -> list[dict[str, Any]]:
    json_lines = [line for line in listing.splitlines() if line.startswith('[{"session"')]
    return list(json.loads(json_lines[-1])) if json_lines else []


def _read_declared_jobs(answer: Path, root: Path) -> list[DeclaredJob]:
    """Return the jobs that `nox_probe` wrote to `answer`. Raise `ConfigError` if it wrote a problem instead."""
    if not answer.exists():
        return []
    jobs = []
    for entry in json.loads(answer.read_bytes()):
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


def _normalize_variant(variant: str) -> str:
    """Return the variant's name without the differences in quotes and spaces that a user may type."""
    return variant.replace('"', "'").replace(" ", "")
