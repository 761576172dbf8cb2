"""Keeps Lanes' entries in `PYTHONPATH` when a job's commands replace that variable, without rewriting shell text.

The pytest plugin, a copy's import guard and the build lock all reach Python through `PYTHONPATH`, and a command such
as `PYTHONPATH=src pytest` would drop them. There is no other route that every environment has: a virtual environment
ignores the user's site folder, and pytest's `pythonpath` setting replaces the project's own and comes too late in older
releases (https://github.com/pytest-dev/pytest/issues/11118). So three hooks from `lanes.injected` put the entries back
after the assignment, just before a program starts:

- `pythonpath_wrapper.sh` comes first on `PATH`, under the name of each program that may start Python. It works in any
  shell, script file or Makefile, but not for a program that is named by its path or by an activated environment.
- `pythonpath_trap.bash` covers those programs in bash, which loads it through `BASH_ENV`.
- `pythonpath_aliases.sh` covers them in a script that `sh -c` runs, which loads it in an added first line.

Only a job whose commands mention `PYTHONPATH` gets the hooks. Where none applies, pytest cannot import the plugin, and
the job ends as an error that says how to keep the variable's value.
"""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from lanes import injected
from lanes.engine.cancellation import Stopped
from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.plan.sharing.job_commands import JobCommands

_PYTHON_PROGRAM = re.compile(r"py\.?test|(python|pypy)[\d.]*t?|coverage|uv|poetry|pdm|hatch|pipenv")
_LAUNCHERS = ("env", "make", "nice", "sh", "timeout", "xvfb-run")  # These programs start another one.
_LOOKUP_WORDS = ("-v", "which", "type", "hash")  # The next word is looked up, as in `command -v uv`.
_PLAIN_PATH = re.compile(r"[\w.+-]*(/[\w.+-]+)+", re.ASCII)  # A `#!` line or an alias can hold such a path.
_EXEC_WRAPPER = "lanes-exec"
# This script prints the job's PATH, and then one line for each argument: the program's path, or nothing.
_FIND_PROGRAMS = 'printf "%s\\n" "$PATH"; for name do command -v "$name" || echo; done'


class PythonPathHooks(Struct, frozen=True, kw_only=True):
    """The variables and scripts that restore Lanes' entries in `PYTHONPATH` during one attempt of a job."""

    env: dict[str, str]
    exec_wrapper: str  # This is the path of the wrapper that takes its program as an argument.
    script_prelude: str  # This line loads the aliases. It is empty if the job's scripts run in bash.

    def apply(self, process: ProcessSpec) -> ProcessSpec:
        """Return the process with the hooks turned on."""
        command = process.command
        if isinstance(command, str):
            command = self.script_prelude + command
        elif any("PYTHONPATH=" in argument for argument in command):
            command = [self.exec_wrapper, *command]
        return replace(process, command=command, env=process.env | self.env)


def install_pythonpath_hooks(supervisor: Supervisor, folder: Path, plugin_entry: str) -> PythonPathHooks | None:
    """Write the hooks into `folder`. Return None if the job does not need them."""
    if supervisor.job.definition.nox:  # `lanes.injected.nox_hook` restores the entries for a session's commands.
        return None
    commands = JobCommands(supervisor.job, supervisor.paths.project)
    if "PYTHONPATH" not in commands.text:
        return None
    programs = _programs_to_wrap(commands.all)
    search_path, installed = _find_programs(supervisor, folder, ["bash", *programs])
    bash = installed.pop("bash", "")

    job_path = supervisor.executor.path
    wrappers = folder / "bin"
    bash_hook = folder / "bash-env"
    sh_hook = folder / "sh-aliases"
    sh_prelude = f". {shlex.quote(job_path(sh_hook))}\n"
    settings = {
        "lanes_entries": os.pathsep.join([plugin_entry, *workspace_entries(supervisor)]),
        "lanes_wrappers": job_path(wrappers),
    }
    bash_settings = {"lanes_bash_env": supervisor.env.get("BASH_ENV", "")}
    bash_hook.write_bytes(_build_script("pythonpath_trap.bash", settings | bash_settings))
    sh_settings = {"lanes_programs": " ".join(_names_to_alias(commands.all, programs))}
    sh_hook.write_bytes(_build_script("pythonpath_aliases.sh", settings | sh_settings))
    # A program that is not installed gets no wrapper, or `command -v uv` would find one.
    _write_wrappers(wrappers, [_EXEC_WRAPPER, *installed], bash, settings | {"lanes_sh_prelude": sh_prelude})
    return PythonPathHooks(
        env={"PATH": os.pathsep.join([job_path(wrappers), search_path]), "BASH_ENV": job_path(bash_hook)},
        exec_wrapper=job_path(wrappers / _EXEC_WRAPPER),
        script_prelude="" if bash else sh_prelude,
    )


def workspace_entries(supervisor: Supervisor) -> list[str]:
    """Return the entries that the job's workspace added to `PYTHONPATH`, such as that of a copy's import guard."""
    job_entries = (supervisor.base_env | supervisor.executor.env).get("PYTHONPATH", "").split(os.pathsep)
    entries = supervisor.env.get("PYTHONPATH", "").split(os.pathsep)
    return [entry for entry in entries if entry not in job_entries]


def _programs_to_wrap(commands: Sequence[Sequence[str]]) -> list[str]:
    """Return the programs in the job's commands that may start Python, such as `pytest`, `uv` and `make`."""
    programs: set[str] = set()
    for words in commands:
        programs.update(word for word in words if word in _LAUNCHERS or _PYTHON_PROGRAM.fullmatch(word))
    return sorted(programs)


def _names_to_alias(commands: Sequence[Sequence[str]], programs: Sequence[str]) -> list[str]:
    """Return the `programs`, and each word that could be the path of a program.

    An alias would mislead a script that looks the name up, and break one that defines a function of that name. Such
    names are left out.
    """
    names = set(programs)
    unsafe: set[str] = set()
    for words in commands:
        names.update(filter(_PLAIN_PATH.fullmatch, words))
        unsafe.update(word for previous, word in pairwise(words) if previous in _LOOKUP_WORDS)
    for words, next_words in pairwise(commands):
        if next_words[0] == "{":  # `JobCommands` splits `name() {` at the parentheses.
            unsafe.add(words[-1])
    return sorted(names - unsafe)


def _find_programs(supervisor: Supervisor, folder: Path, names: Sequence[str]) -> tuple[str, dict[str, str]]:
    """Return the job's `PATH`, which may come from its image, and the path of each named program that is on it."""
    answer = folder.with_name(f"{folder.name}-programs.txt")
    [exit] = supervisor.execute(ProcessSpec(command=["/bin/sh", "-c", _FIND_PROGRAMS, "sh", *names], stdout=answer))
    if exit.stopped:
        raise Stopped
    if exit.code:
        raise JobError(f"/bin/sh could not tell the job's PATH: it ended with exit code {exit.code}")
    search_path, *paths = os.fsdecode(answer.read_bytes()).removesuffix("\n").rsplit("\n", len(names))
    installed = {name: path for name, path in zip(names, paths, strict=True) if path}
    return supervisor.env.get("PATH", search_path), installed


def _write_wrappers(folder: Path, names: Sequence[str], bash: str, settings: dict[str, str]) -> None:
    """Create `folder` with a wrapper under each name.

    The wrappers run in bash where there is one, because dash drops variables with names such as `app.mode`.
    """
    shell = "/bin/sh"
    if os.path.isabs(bash) and _PLAIN_PATH.fullmatch(bash):
        shell = bash
    folder.mkdir()
    for name in names:
        is_launcher = {"lanes_is_launcher": "yes" if name in _LAUNCHERS else ""}
        script = _build_script("pythonpath_wrapper.sh", settings | is_launcher)
        (folder / name).write_bytes(f"#!{shell}\n".encode() + script)
        (folder / name).chmod(0o755)


def _build_script(name: str, settings: dict[str, str]) -> bytes:
    """Return the named hook of `lanes.injected`, preceded by its variables and by the function that all hooks share."""
    assignments = "".join(f"{variable}={shlex.quote(value)}\n" for variable, value in settings.items())
    package = Path(injected.__file__).parent
    return os.fsencode(assignments) + (package / "restore_pythonpath.sh").read_bytes() + (package / name).read_bytes()
