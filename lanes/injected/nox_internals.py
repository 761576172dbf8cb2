"""Lists the names outside Nox's documented API that Lanes uses, and raises a clear error if Nox lacks one of them."""

from __future__ import annotations

import importlib
from typing import Any

# Each name maps to what Lanes needs it for. The tests check every entry against the newest Nox.
PRIVATE_NAMES = {
    "nox.command:popen": "to pass the job's variables on to a session's commands",
    "nox.sessions:Result.serialize": "to add each session's reason to Nox's report",
    "nox.sessions:Result.reason": "to tell why a session failed or was skipped",
    "nox.sessions:SessionRunner._create_venv": "to keep a session's environment",
    "nox.sessions:Session._run": "to keep a session's environment",
    "nox.sessions:SessionRunner.envdir": "to keep a session's environment",
    "nox.sessions:SessionRunner.reuse_existing_venv": "to leave an environment to Nox if the noxfile asks for that",
    "nox.virtualenv:VirtualEnv.create": "to keep a session's environment",
    "nox.virtualenv:VirtualEnv._resolved_interpreter": "to notice that a session has another interpreter",
    "nox.virtualenv:UV": "to install with the uv that Nox would use",
    "nox.sessions:Result": "to tell Nox that a required session has passed",
    "nox.sessions:Status.SUCCESS": "to tell Nox that a required session has passed",
    "nox.sessions:SessionRunner.friendly_name": "to tell the variants of a session apart",
    "nox.sessions:SessionRunner.get_direct_dependencies": "to find the sessions that a session requires",
    "nox.manifest:Manifest._queue": "to run exactly one session",
    "nox.manifest:Manifest.list_all_sessions": "to find the variants of each session",
    "nox.manifest:Manifest.notify": "to run a notified session only once",
    "nox.tasks:filter_manifest": "to choose the sessions that run",
    "nox.tasks:load_nox_module": "to name the line at which a noxfile fails",
    "nox._cli:run_script_mode": "to follow Nox into a script's environment",
    "nox.registry:get": "to find the sessions of the noxfile",
    "nox._decorators:Func.func": "to find the session that a @lanes.job belongs to",
    "nox._decorators:Func.venv_backend": "to tell a session from a plain function",
}


class UnsupportedNox(Exception):
    """The installed Nox lacks a name that Lanes needs."""

    def __init__(self, name: str) -> None:
        from importlib import metadata

        try:
            version = metadata.version("nox")
        except metadata.PackageNotFoundError:
            version = "of an unknown version"
        super().__init__(
            f"Nox {version} has no {name.replace(':', '.')}, which Lanes needs {PRIVATE_NAMES[name]}. "
            "Upgrade Lanes, or install an older Nox."
        )


def require(name: str, instance: object = None) -> Any:
    """Return the object that a key of `PRIVATE_NAMES` names, or raise `UnsupportedNox`.

    For an attribute that only instances have, such as `Result.reason`, pass the instance to read it from.
    """
    module, _, attributes = name.partition(":")
    try:
        if instance is not None:
            return getattr(instance, attributes.rpartition(".")[2])
        value = importlib.import_module(module)
        for attribute in attributes.split("."):
            value = getattr(value, attribute)
    except AttributeError:
        raise UnsupportedNox(name) from None
    except ModuleNotFoundError as error:
        if error.name != module:  # Nox itself, or one of its dependencies, is not installed.
            raise
        raise UnsupportedNox(name) from None
    return value


def all_sessions(manifest: object) -> list[Any]:
    """Return Nox's `SessionRunner` for each variant of each session, in the noxfile's order."""
    require("nox.sessions:SessionRunner.friendly_name")
    require("nox.sessions:SessionRunner.get_direct_dependencies")
    return [session for session, _ in require("nox.manifest:Manifest.list_all_sessions", manifest)()]
