"""Finds the Python interpreters and installations that a job on the host uses, or could use."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

from lanes.cache.command_inputs import PYTHON_NAME, CommandInputs
from lanes.cache.file_kinds import is_python_environment
from lanes.system.subprocesses import which

_ENVIRONMENT_VARIABLES = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX")

# Each tool keeps its environments in these folders below $HOME, on Linux and on macOS.
_TOOL_PREFIXES = {
    "poetry": (".cache/pypoetry/virtualenvs/*", "Library/Caches/pypoetry/virtualenvs/*"),
    "pipenv": (".local/share/virtualenvs/*",),
    "pdm": (".local/share/pdm/venvs/*", "Library/Application Support/pdm/venvs/*"),
    "hatch": (".local/share/hatch/env/virtual/*/*/*", "Library/Application Support/hatch/env/virtual/*/*/*"),
    "conda": (".conda/envs/*", "*conda3/envs/*", "miniforge3/envs/*"),
    "mamba": (".conda/envs/*", "*conda3/envs/*", "miniforge3/envs/*"),
    "micromamba": ("micromamba/envs/*", ".local/share/mamba/envs/*"),
}
_COMMON_PREFIXES = (".local", ".local/share/pipx/venvs/*", ".local/share/uv/tools/*", ".local/share/uv/python/*")


def pythons_in_use(
    commands: CommandInputs, cwd: Path, env: Mapping[str, str], project_environments: Iterable[str]
) -> list[str]:
    """Return one path for each Python interpreter that the job is likely to run.

    These are `python` and `python3` on its PATH, those in its commands, and those of the virtual environments that lie
    in the project or that its variables and commands point to.
    """
    candidates = []
    for name in ("python", "python3"):
        if path := which(name, env, cwd):
            candidates.append(path)
    for word, path in sorted(commands.programs.items()):
        if PYTHON_NAME.fullmatch(os.path.basename(word)):
            candidates.append(path)
    folders = [*project_environments, *_possible_environments(commands, cwd, env)]
    candidates += sorted(f"{folder}/bin/python" for folder in folders if is_python_environment(folder))

    distinct: dict[tuple[str, str], str] = {}
    for path in candidates:
        # Links to one interpreter from two folders may be two virtual environments.
        identity = (os.path.realpath(os.path.dirname(path)), os.path.realpath(path))
        distinct.setdefault(identity, os.path.normpath(path))
    return list(distinct.values())


def _possible_environments(commands: CommandInputs, cwd: Path, env: Mapping[str, str]) -> list[str]:
    """Return the folders that the job's variables and commands point to, any of which may be a Python environment."""
    folders = [str(cwd / ".venv")]
    for name in _ENVIRONMENT_VARIABLES:
        if env.get(name):
            folders.append(str(cwd / env[name]))
    for file in commands.files:  # An example is `. env/bin/activate`.
        folders.append(str(Path(file).parent.parent))
    for folder in commands.folders:  # An example is `PATH=env/bin:$PATH`.
        folders.append(folder.removesuffix("/bin"))
    return folders


def pythons_on_path(cwd: Path, env: Mapping[str, str]) -> list[str]:
    """Return every Python on the PATH. Only a noxfile or a script knows which of them the job will use."""
    folders = [os.path.realpath(cwd / entry) for entry in os.get_exec_path(env)]
    pythons = []
    for folder in dict.fromkeys(folders):
        with suppress(OSError):
            for name in filter(PYTHON_NAME.fullmatch, os.listdir(folder)):
                pythons.append(f"{folder}/{name}")
    return pythons


def installation_prefixes(pythons: Iterable[str]) -> list[str]:
    """Return the folders in which these Pythons may be installed, such as /usr for /usr/bin/python3."""
    program_folders = set()
    for python in pythons:
        program_folders.add(os.path.dirname(python))
        program_folders.add(os.path.dirname(os.path.realpath(python)))
    prefixes = []
    for folder in program_folders:
        prefix = os.path.dirname(folder)
        prefixes += [prefix, f"{prefix}/local"]  # Debian's pip installs below /usr/local.
        if folder.endswith("/shims"):  # pyenv, asdf and mise keep the real Pythons beside their shims.
            prefixes += glob(f"{escape(prefix)}/versions/*")
            prefixes += glob(f"{escape(prefix)}/installs/python/*")
    return prefixes


def prefixes_in_home(commands: CommandInputs, env: Mapping[str, str]) -> list[str]:
    """Return the environments that pipx, uv, and the tools in the job's commands keep below $HOME."""
    home = env.get("HOME")
    if not home:
        return []
    patterns = list(_COMMON_PREFIXES)
    for tool, tool_patterns in _TOOL_PREFIXES.items():
        if tool in commands.programs:
            patterns += tool_patterns
    prefixes = []
    for pattern in patterns:
        prefixes += glob(f"{escape(home)}/{pattern}")
    return prefixes
