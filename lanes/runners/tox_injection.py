"""Loads Lanes' plugin into the tox processes of a job, with nothing installed beside tox."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from lanes import injected
from lanes.config.placeholders import matrix_variable
from lanes.config.tox_environments import find_environments
from lanes.engine.executor_protocol import ExitStatus, ProcessSpec
from lanes.engine.protocols import Launcher
from lanes.engine.supervisor import Supervisor
from lanes.errors import UsageError
from lanes.injected.install_sitecustomize import install_as_sitecustomize
from lanes.injected.job_variables import own_entries
from lanes.injected.tox_plugin import SETTINGS_VARIABLE, Settings
from lanes.outcome import Finding
from lanes.plan.tox_jobs import folder_suffix
from lanes.system.pythonpath import keep_entries
from lanes.system.subprocesses import which

_MODULES = ("tox_plugin.py", "build_lock.py", "job_variables.py")
_METADATA = {
    "METADATA": "Metadata-Version: 2.1\nName: lanes-tox\nVersion: 1\n",
    "entry_points.txt": "[tox]\nlanes = lanes_tox.tox_plugin:PLUGIN\n",
}
# Lanes sets these for a job. The first two let a hung Python print its stacks.
_VARIABLES_FROM_LANES = ("PYTHONFAULTHANDLER", "PYTHONUNBUFFERED", "LANES_*")
_TERMINAL_VARIABLES = ("PAGER", "GIT_PAGER", "MANPAGER", "GIT_MERGE_AUTOEDIT")
# pipx starts its programs with `#!/path/python -E`, under which Python ignores PYTHONPATH.
_ISOLATED_SHEBANG = rb"#!(.*python[\d.]*) -[a-zA-Z]*[EI]"


class LauncherWithToxPlugin:
    """Wraps the launcher of a job whose command may start tox."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def launch(self, supervisor: Supervisor, worker: int = 1, tests: Sequence[str] | None = None) -> ProcessSpec:
        """Return the launcher's process, with the variables that make tox load the plugin."""
        process = with_tox_plugin(self._launcher.launch(supervisor, worker, tests), supervisor)
        if supervisor.job.definition.container:
            return process
        tox = which("tox", supervisor.env, supervisor.workspace.root / supervisor.job.definition.cwd)
        if not tox or (command := command_for(tox)) == [tox]:
            return process
        wrapper = plugin_folder(supervisor) / "bin" / "tox"
        wrapper.parent.mkdir(exist_ok=True)
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', "utf-8")
        wrapper.chmod(0o755)
        search_path = os.pathsep.join([str(wrapper.parent), supervisor.env.get("PATH", os.defpath)])
        return replace(process, env=process.env | {"PATH": search_path})

    def judge(self, supervisor: Supervisor, exit: ExitStatus, worker: int = 1) -> Finding | None:
        """Return the launcher's finding."""
        return self._launcher.judge(supervisor, exit, worker)


def command_for(tox: str) -> list[str]:
    """Return the words that start the program `tox` in such a way that its Python reads `PYTHONPATH`."""
    with open(tox, "rb") as script:
        shebang = re.match(_ISOLATED_SHEBANG, script.readline(4096))
    return [os.fsdecode(shebang[1]), tox] if shebang else [tox]


def plugin_folder(supervisor: Supervisor) -> Path:
    """Return the folder that holds the plugin for this job."""
    return supervisor.paths.scratch / "tox"


def with_tox_plugin(process: ProcessSpec, supervisor: Supervisor) -> ProcessSpec:
    """Return the process with the variables that make tox load the plugin."""
    folder = plugin_folder(supervisor)
    if not folder.exists():
        _install_plugin(folder)
        supervisor.executor.send(folder)
    entry = supervisor.executor.path(folder)
    env = supervisor.env | process.env
    added = own_entries(supervisor.base_env | supervisor.executor.env) | {
        "PYTHONPATH": os.pathsep.join(filter(None, [entry, env.get("PYTHONPATH")])),
        SETTINGS_VARIABLE: json.dumps(_settings(supervisor)._asdict()),
    }
    return replace(process, command=keep_entries(process.command, entry), env=process.env | added)


def _install_plugin(folder: Path) -> None:
    package = folder / "plugin" / "lanes_tox"
    package.mkdir(parents=True)
    for name in _MODULES:
        (package / name).write_bytes(Path(injected.__file__).with_name(name).read_bytes())
    metadata = package.with_name("lanes_tox-1.dist-info")
    metadata.mkdir()
    for name, text in _METADATA.items():
        (metadata / name).write_text(text, "utf-8")
    install_as_sitecustomize("tox_startup", folder)


def _settings(supervisor: Supervisor) -> Settings:
    job = supervisor.job
    definition = job.definition
    locks = plugin_folder(supervisor) / "locks"  # In a copy, only the job's own workers can collide.
    if definition.workspace_kind == "checkout":
        locks = supervisor.paths.state / "locks"
    return Settings(
        pass_env=_variables_to_pass(supervisor),
        locks=supervisor.executor.path(locks) if definition.container else str(locks),
        python=job.python.request if job.python and job.python.source == "key" else None,
        folder_suffix=folder_suffix(job),
        has_secrets=bool(definition.secrets),
        needs_tox_uv=_needs_tox_uv(supervisor),
        outer_test=supervisor.env.get("PYTEST_CURRENT_TEST"),
    )


def _variables_to_pass(supervisor: Supervisor) -> list[str]:
    """Return the variables that the job declares or that Lanes sets. tox's `pass_env` decides on the inherited ones."""
    job = supervisor.job
    names = [*_VARIABLES_FROM_LANES, *job.definition.env, *job.definition.pass_env, *map(matrix_variable, job.matrix)]
    names += [secret.name for secret in job.definition.secrets]
    names += [name for name in supervisor.executor.env if name not in ("PATH", "PYTHONPATH")]  # Services' addresses.
    if "LANES_TERMINAL" in supervisor.env:
        names += _TERMINAL_VARIABLES
    return names


def _needs_tox_uv(supervisor: Supervisor) -> bool:
    name = supervisor.job.definition.tox
    try:
        environments = name and find_environments(supervisor.workspace.root / supervisor.job.definition.cwd)
    except UsageError:  # A patch has broken the config, which tox will report.
        return False
    return bool(name and environments and "".join(environments.setting(name, "runner")).startswith("uv-"))
