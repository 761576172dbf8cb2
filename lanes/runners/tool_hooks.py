"""Loads Lanes' hooks into the tox and Hatch processes of a job, with nothing installed beside those tools."""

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
from lanes.injected import hatch_hook
from lanes.injected.install_sitecustomize import install_as_sitecustomize
from lanes.injected.job_variables import own_entries
from lanes.injected.tox_plugin import SETTINGS_VARIABLE, Settings
from lanes.outcome import Finding
from lanes.plan.tox_jobs import folder_suffix
from lanes.system.pythonpath import keep_entries
from lanes.system.subprocesses import which

_MODULES = ("tox_plugin.py", "hatch_hook.py", "build_lock.py", "job_variables.py")
_METADATA = {
    "METADATA": "Metadata-Version: 2.1\nName: lanes-hooks\nVersion: 1\n",
    "entry_points.txt": "[tox]\nlanes = lanes_hooks.tox_plugin:PLUGIN\n",
}
# Lanes sets these for a job. The first two let a hung Python print its stacks.
_VARIABLES_FROM_LANES = ("PYTHONFAULTHANDLER", "PYTHONUNBUFFERED", "LANES_*")
_TERMINAL_VARIABLES = ("PAGER", "GIT_PAGER", "MANPAGER", "GIT_MERGE_AUTOEDIT")
# pipx starts its programs with `#!/path/python -E`, under which Python ignores PYTHONPATH.
_ISOLATED_SHEBANG = rb"#!(.*python[\d.]*) -[a-zA-Z]*[EI]"


class LauncherWithHooks:
    """Wraps the launcher of a job whose command may start tox or Hatch."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def launch(self, supervisor: Supervisor, worker: int = 1, tests: Sequence[str] | None = None) -> ProcessSpec:
        """Return the launcher's process, with the variables that make those tools load the hooks."""
        process = with_hooks(self._launcher.launch(supervisor, worker, tests), supervisor)
        if supervisor.job.definition.container:
            return process
        wrappers = hooks_folder(supervisor) / "bin"
        for name in ("tox", "hatch"):
            program = which(name, supervisor.env, supervisor.workspace.root / supervisor.job.definition.cwd)
            if program and (command := command_for(program)) != [program]:
                wrappers.mkdir(exist_ok=True)
                (wrappers / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', "utf-8")
                (wrappers / name).chmod(0o755)
        if not wrappers.exists():
            return process
        search_path = os.pathsep.join([str(wrappers), supervisor.env.get("PATH", os.defpath)])
        return replace(process, env=process.env | {"PATH": search_path})

    def judge(self, supervisor: Supervisor, exit: ExitStatus, worker: int = 1) -> Finding | None:
        """Return the launcher's finding."""
        return self._launcher.judge(supervisor, exit, worker)


def command_for(program: str) -> list[str]:
    """Return the words that start the program in such a way that its Python reads `PYTHONPATH`."""
    with open(program, "rb") as script:
        shebang = re.match(_ISOLATED_SHEBANG, script.readline(4096))
    return [os.fsdecode(shebang[1]), program] if shebang else [program]


def hooks_folder(supervisor: Supervisor) -> Path:
    """Return the folder that holds the hooks for this job."""
    return supervisor.paths.scratch / "tool-hooks"


def with_hooks(process: ProcessSpec, supervisor: Supervisor) -> ProcessSpec:
    """Return the process with the variables that make tox and Hatch load the hooks."""
    folder = hooks_folder(supervisor)
    if not folder.exists():
        _install_hooks(folder)
        supervisor.executor.send(folder)
    entry = supervisor.executor.path(folder)
    env = supervisor.env | process.env
    added = own_entries(supervisor.base_env | supervisor.executor.env) | {
        "PYTHONPATH": os.pathsep.join(filter(None, [entry, env.get("PYTHONPATH")])),
        SETTINGS_VARIABLE: json.dumps(_tox_settings(supervisor)._asdict()),
        hatch_hook.LOCK_VARIABLE: f"{_locks_folder(supervisor)}/hatch",
    }
    return replace(process, command=keep_entries(process.command, entry), env=process.env | added)


def _install_hooks(folder: Path) -> None:
    package = folder / "plugin" / "lanes_hooks"
    package.mkdir(parents=True)
    for name in _MODULES:
        (package / name).write_bytes(Path(injected.__file__).with_name(name).read_bytes())
    metadata = package.with_name("lanes_hooks-1.dist-info")
    metadata.mkdir()
    for name, text in _METADATA.items():
        (metadata / name).write_text(text, "utf-8")
    install_as_sitecustomize("tool_startup", folder)


def _locks_folder(supervisor: Supervisor) -> str:
    if supervisor.job.definition.workspace_kind == "checkout":
        return str(supervisor.paths.state / "locks")
    return supervisor.executor.path(hooks_folder(supervisor) / "locks")  # Only the job's own workers can collide.


def _tox_settings(supervisor: Supervisor) -> Settings:
    job = supervisor.job
    return Settings(
        pass_env=_variables_to_pass(supervisor),
        locks=_locks_folder(supervisor),
        python=job.python.request if job.python and job.python.source == "key" else None,
        folder_suffix=folder_suffix(job),
        has_secrets=bool(job.definition.secrets),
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
