"""Runs Lanes with the real Claude Code and Codex, against a scripted model.

The programs get dummy keys, a cleared environment, and a network namespace that has only loopback.
"""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support import LANES, REPOSITORY, unavailable
from tests.trajectory import scripted_model

VENDORS = ("claude", "codex")
URL = f"http://127.0.0.1:{scripted_model.PORT}"

# Codex ignores OPENAI_BASE_URL, so these arguments point it at the scripted model.
_CODEX_PROVIDER = (
    f'{{name="scripted",base_url="{URL}/v1",env_key="CODEX_API_KEY",wire_api="responses",'
    "request_max_retries=0,stream_max_retries=0}"
)
_CODEX_SETTINGS = (
    "model_provider=scripted",
    f"model_providers.scripted={_CODEX_PROVIDER}",
    "analytics.enabled=false",
    "features.plugins=false",
)
ARGS = {"claude": [], "codex": [word for setting in _CODEX_SETTINGS for word in ("-c", setting)]}

_VARIABLES = {
    "ANTHROPIC_API_KEY": "dummy-anthropic-key",
    "ANTHROPIC_BASE_URL": URL,
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CODEX_API_KEY": "dummy-codex-key",
}
_PROGRAMS = REPOSITORY / "ci/.venv/agents/bin"  # ci/system-packages installs them here.


def shell(vendor, command):
    """Return the step in which the model runs a shell command."""
    if vendor == "claude":
        return {"tool": "Bash", "args": {"command": command}}
    return {"tool": "exec_command", "args": {"cmd": command}}


def say(text):
    """Return the step in which the model answers."""
    return {"text": text}


def job(vendor, agent, **keys):
    """Return a job that runs the vendor's program in a sandbox. `agent` holds further keys of the job's `agent`."""
    allow_shell = ["--allowedTools", "Bash"] if vendor == "claude" else []
    return {
        "workspace": "sandbox",
        "opt_in": False,
        "timeout": "100s",
        "secrets": ["ANTHROPIC_API_KEY", "CODEX_API_KEY"],
        "pass_env": ["ANTHROPIC_BASE_URL", "CLAUDE_CODE_MAX_RETRIES"],
        "agent": {"vendor": vendor} | agent | {"args": [*ARGS[vendor], *agent.get("args", allow_shell)]},
    } | keys


@cache
def _unshare():
    """Return the command that starts a program in a new network namespace, or None if this system has none."""
    command = ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--net", "--map-root-user"]
    if shutil.which("unshare") and subprocess.run([*command, "true"], capture_output=True).returncode == 0:
        return command
    return None


class RealAgents:
    """Runs Lanes on a project. `scripts` has the model's replies, as scripted_model.py describes them."""

    def __init__(self, project, folder):
        if not all((_PROGRAMS / vendor).exists() for vendor in VENDORS):
            unavailable("Claude Code and Codex are not installed. Run ci/system-packages")
        if not _unshare():
            unavailable("this system does not let its users create a network namespace")
        self.project = project
        self.scripts = {}
        self.home = folder / "home"  # The user's own home.
        self._folder = folder
        self.home.mkdir(parents=True)

    def jobs(self, **jobs):
        """Write a config whose lane `evals` has these jobs."""
        self.project.write("lanes.yaml", json.dumps({"lanes": {"evals": {"jobs": jobs}}}, indent=2))

    def isolated(self, env=None):
        """Return the arguments that run the command after them beside the scripted model, with no other network."""
        (self._folder / "scripts.json").write_text(json.dumps(self.scripts))
        (self._folder / "requests.ndjson").write_text("")
        path = os.pathsep.join([str(_PROGRAMS), str(Path(sys.executable).parent), os.defpath, "/usr/local/bin"])
        variables = {"PATH": path, "HOME": self.home, "LANG": "C.UTF-8"} | _VARIABLES | (env or {})
        cleared = ["env", "-i", *(f"{name}={value}" for name, value in variables.items() if value is not None)]
        model = [sys.executable, "-P", scripted_model.__file__, str(self._folder)]
        return [*_unshare(), *cleared, *model]

    def start(self, *args, env=None):
        return self.project.start(*args, program=[*self.isolated(env), *LANES])

    def run(self, *args, expect=None, env=None):
        return self.start("run", *args, env=env).wait(expect)

    @property
    def requests(self):
        """The bodies of the requests that the model got in the last run, as JSON text."""
        return (self._folder / "requests.ndjson").read_text().splitlines()
