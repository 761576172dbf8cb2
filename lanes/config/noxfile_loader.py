"""Asks Nox, in a process of its own, for the noxfile's sessions and `@lanes.job` notes."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from msgspec import Struct

from lanes.config.locate import NOXFILE
from lanes.config.nodes import ConfigError, Node
from lanes.errors import UsageError, suggest
from lanes.system.inherited_variables import NOX_SELECTORS
from lanes.system.subprocesses import PYTHON_TOOLS, CommandFailed, capture


class DeclaredJob(Struct, frozen=True):
    lane: str
    name: str
    node: Node  # its keys, `nox` among them


class Noxfile(Struct, frozen=True):
    jobs: list[DeclaredJob]
    sessions: dict[str, list[str]]  # each with the names of its variants

    def variants(self, node: Node) -> list[str]:
        """The variants that a job's `nox` key stands for."""
        name = str(node.value)
        every = [variant for variants in self.sessions.values() for variant in variants]
        found = self.sessions.get(name) or [
            variant for variant in every if _spelling(variant) == _spelling(name) or variant.startswith(f"{name}(")
        ]
        if not found:
            raise ConfigError(node, f"{NOXFILE} has no session {name!r}. {suggest(name, [*self.sessions, *every])}")
        if unstable := [variant for variant in found if " at 0x" in variant]:
            raise ConfigError(node, f"the name {unstable[0]} differs in each process. Give its nox.param an id.")
        return found


def read_noxfile(root: Path) -> Noxfile:
    with tempfile.TemporaryDirectory(prefix="lanes-") as folder:
        answer = Path(folder, "answer.json")
        env = _nox_environment() | {"LANES_PROBE_NOXFILE": str(root / NOXFILE), "LANES_PROBE_ANSWER": str(answer)}
        command = [*PYTHON_TOOLS, "nox", "--list", "--json", "-f", str(Path(__file__).with_name("nox_probe.py"))]
        try:
            listing = capture(command, root, env)
        except CommandFailed as error:
            _declared_jobs(answer, root)
            raise _cannot_list(error) from None
        jobs = _declared_jobs(answer, root)
    return Noxfile(jobs, _sessions(listing))


def default_sessions(root: Path) -> list[str]:
    """Those that plain `nox` runs."""
    try:
        return list(_sessions(capture([*PYTHON_TOOLS, "nox", "--list", "--json"], root, _nox_environment())))
    except CommandFailed as error:
        raise _cannot_list(error) from None


def _nox_environment() -> dict[str, str]:
    """With a run id, `lanes.register()` adds no session."""
    return {name: value for name, value in os.environ.items() if name not in NOX_SELECTORS} | {"LANES_RUN_ID": "plan"}


def _cannot_list(error: CommandFailed) -> UsageError:
    return UsageError(f"{NOXFILE}: Nox could not list its sessions: {error}")


def _sessions(listing: str) -> dict[str, list[str]]:
    sessions: dict[str, list[str]] = {}
    for line in [line for line in listing.splitlines() if line.startswith('[{"session"')][-1:]:
        for entry in json.loads(line):
            variants = sessions.setdefault(entry["name"], [])
            variants += [] if entry["session"] in variants else [entry["session"]]
    return sessions


def _declared_jobs(answer: Path, root: Path) -> list[DeclaredJob]:
    jobs = []
    for note in json.loads(answer.read_bytes()) if answer.exists() else []:
        place = Node("", os.path.relpath(note["file"], root), note["line"])
        if "problem" in note:
            raise ConfigError(place, note["problem"])
        keys = note["keys"]
        if "nox" in keys:
            raise ConfigError(place, "@lanes.job takes no 'nox': it runs the session below it.")
        name = str(keys.pop("name", note["session"]))
        jobs.append(DeclaredJob(note["lane"], name, _node(keys | {"nox": note["session"]}, place)))
    return jobs


def _node(value: Any, place: Node) -> Node:
    if isinstance(value, dict):
        return place.holding({name: _node(member, place) for name, member in value.items()})
    if isinstance(value, list):
        return place.holding([_node(item, place) for item in value])
    return Node("", place.file, place.line, plain=True) if value is None else place.holding(value)


def _spelling(variant: str) -> str:
    return variant.replace('"', "'").replace(" ", "")
