"""Answers an ACP agent's requests for permission to call a tool."""

import os
from pathlib import Path

from lanes.trajectory.acp.settings import SKILLS_FOLDER, ClientSettings
from lanes.trajectory.json_values import Json, Object, as_text, objects
from lanes.trajectory.tool_kinds import ONLY, Kinds

CANCELLED: Object = {"outcome": "cancelled"}


def is_allowed(settings: ClientSettings, kinds: Kinds, server: str | None, paths: list[str]) -> bool:
    """Return whether a call may run.

    `kinds` are those of which it may be, `server` is its MCP server, and `paths` are its files. Without `approve`, the
    agent gets only what the job has given it: its skills, its MCP servers and the files of its sandbox.
    """
    if settings.is_judge or kinds.intersection(settings.deny):
        return False
    # A job with servers has an empty home, so a server that the agent does not name is not one of the user's.
    is_jobs_server = server in settings.mcp or (server == "" and bool(settings.mcp))
    if settings.approve or is_jobs_server or kinds == ONLY["skill"]:
        return True
    if not paths or kinds not in (ONLY["read"], ONLY["write"]):
        return False
    folders = [os.getcwd()] if settings.in_sandbox else []
    if kinds == ONLY["read"]:
        folders.append(os.path.expanduser(f"~/{SKILLS_FOLDER}"))
    return all(any(_is_inside(path, folder) for folder in folders) for path in paths)


def _is_inside(path: str, folder: str) -> bool:
    """Return whether a path is in a folder, and not hidden there as an agent's own settings and `.git` are."""
    if "\0" in path or path.startswith("~"):  # The agent may expand a tilde.
        return False
    relative = os.path.relpath(os.path.realpath(path), os.path.realpath(folder))
    return not any(part.startswith(".") for part in Path(relative).parts)


def choose_outcome(options: Json, allow: bool) -> Object:
    """Return the outcome that allows or rejects one call, or that cancels it if the agent offers no such option.

    An option for "always" is never chosen. The agent would store it, and stop asking about later calls.
    """
    for option in objects(options):
        if option.get("kind") == ("allow_once" if allow else "reject_once") and as_text(option.get("optionId")):
            return {"outcome": "selected", "optionId": option["optionId"]}
    return CANCELLED
