"""Keeps Lanes' entries in `PYTHONPATH` when a job's commands replace that variable, without editing any command.

The pytest plugin, a copy's import guard and the build lock all reach Python through `PYTHONPATH`, and a command such
as `PYTHONPATH=src pytest` would drop them. There is no other route that every environment has: a virtual environment
ignores the user's site folder, and pytest's `pythonpath` setting replaces the project's own and comes too late in
pytest 7. So two hooks put the entries back after the assignment, just before a program starts:

- A wrapper comes first on `PATH` for each program that starts Python. It serves any shell, `make` and `env`.
- bash loads a trap through `BASH_ENV`. It also serves a program that is named by its path, or that an activated
  virtual environment has put ahead of the wrappers.

Only a job whose commands mention `PYTHONPATH` gets the hooks. Where neither applies, pytest cannot import the plugin,
and the job ends as an error that says how to keep the variable's value.
"""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from lanes import injected
from lanes.engine.protocols import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.plan.sharing.job_commands import JobCommands

_STARTS_PYTHON = r"py\.?test|(python|pypy)[\d.]*t?|coverage|uv|poetry|pdm|hatch|pipenv|env"
_PRINT_PATH_AND_BASH = 'printf "%s\\n" "$PATH"; command -v bash || echo /bin/sh'


def install_pythonpath_hooks(supervisor: Supervisor, folder: Path, plugin_entry: str) -> dict[str, str]:
    """Write the hooks into `folder` if the job needs them, and return the variables that turn them on."""
    if supervisor.job.definition.nox:  # `lanes.injected.nox_hook` restores the entries for a session's commands.
        return {}
    commands = JobCommands(supervisor.job, supervisor.paths.project)
    if "PYTHONPATH" not in commands.text:
        return {}
    search_path, shell = _find_path_and_shell(supervisor, folder)
    wrappers = folder / "bin"
    wrappers.mkdir()
    settings = {
        "lanes_entries": os.pathsep.join([plugin_entry, *workspace_entries(supervisor)]),
        "lanes_wrappers": supervisor.executor.path(wrappers),
        "lanes_bash_env": supervisor.env.get("BASH_ENV", ""),
    }
    header = "".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items())
    header += _read_script("restore_pythonpath.sh")
    bash_hook = folder / "bash-env"
    bash_hook.write_bytes(os.fsencode(header + _read_script("pythonpath_trap.bash")))
    wrapper = os.fsencode(f"#!{shell}\n{header}{_read_script('pythonpath_wrapper.sh')}")
    for program in _programs_to_wrap(commands.all):
        (wrappers / program).write_bytes(wrapper)
        (wrappers / program).chmod(0o755)
    return {
        "PATH": os.pathsep.join([settings["lanes_wrappers"], search_path]),
        "BASH_ENV": supervisor.executor.path(bash_hook),
    }


def workspace_entries(supervisor: Supervisor) -> list[str]:
    """Return the entries that the job's workspace added to `PYTHONPATH`, such as that of a copy's import guard."""
    job_entries = (supervisor.base_env | supervisor.executor.env).get("PYTHONPATH", "").split(os.pathsep)
    entries = supervisor.env.get("PYTHONPATH", "").split(os.pathsep)
    return [entry for entry in entries if entry not in job_entries]


def _programs_to_wrap(commands: Sequence[Sequence[str]]) -> set[str]:
    """Return the programs that start Python and that the job names. A wrapper for any other would only mislead."""
    programs: set[str] = set()
    for words in commands:
        programs.update(word for word in words if re.fullmatch(_STARTS_PYTHON, word))
    return programs


def _find_path_and_shell(supervisor: Supervisor, folder: Path) -> tuple[str, str]:
    """Return the job's `PATH`, which may come from its image, and the shell that is to run the wrappers.

    That is bash where there is one, because dash drops variables with names such as `app.mode`.
    """
    answer = folder.with_name(f"{folder.name}-shell.txt")
    [exit] = supervisor.execute(ProcessSpec(command=["/bin/sh", "-c", _PRINT_PATH_AND_BASH], stdout=answer))
    if exit.code:
        raise JobError(f"/bin/sh could not tell the job's PATH: it ended with exit code {exit.code}")
    search_path, _, shell = os.fsdecode(answer.read_bytes()).rstrip("\n").rpartition("\n")
    if not re.fullmatch(r"/[\w./+-]+", shell):  # A `#!` line cannot hold a space or a relative path.
        shell = "/bin/sh"
    return supervisor.env.get("PATH", search_path), shell


def _read_script(name: str) -> str:
    return Path(injected.__file__).with_name(name).read_text("utf-8")
