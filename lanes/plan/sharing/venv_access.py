"""Reads from one job's commands how the job uses and changes the project's virtual environment."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from lanes.plan.sharing.job_commands import JobCommands
from lanes.plan.sharing.shell_words import Words, arguments_of, assigned_values, has_any
from lanes.plan.sharing.uv_options import environment_options

DEFAULT_VENV = ".venv"

# This variable moves the environment that `uv run` and `uv sync` use: https://github.com/astral-sh/uv/pull/6834
_PATH_VARIABLE = "UV_PROJECT_ENVIRONMENT"
# These variables have no effect on what the environment holds.
_NEUTRAL_VARIABLES = frozenset({_PATH_VARIABLE, "UV_CACHE_DIR", "UV_FROZEN", "UV_LOCKED", "UV_OFFLINE", "UV_LINK_MODE"})


class VenvAccess(Struct, kw_only=True):
    """What one job's commands do with a virtual environment in the checkout."""

    path: str = DEFAULT_VENV
    is_used: bool = False
    has_uv_run: bool = False  # The job runs something in the environment through `uv run`.
    has_exact_sync: bool = False  # The job runs `uv sync` without `--inexact`, which also removes other packages.
    python: str = ""  # The Python version that the job puts in the environment, if it chooses one.
    changes: set[Words] = set()  # Each set of uv options, or other command, with which the job changes the environment.
    is_exclusive: bool = False  # The job cannot share the environment even with a job that has the same `changes`.
    has_fixed_path: bool = False  # Some command would not find the environment if Lanes moved it.

    def use_at_fixed_path(self) -> None:
        """Record that a command uses the environment, and finds it by its path."""
        self.is_used = True
        self.has_fixed_path = True


def read_venv_access(commands: JobCommands) -> VenvAccess:
    """Return what the job's commands and `env` do with the project's environment."""
    definition = commands.job.definition
    access = VenvAccess()
    variables = _uv_variables(commands)
    settings = tuple(f"{name}={value}" for name, value in sorted(variables.items()) if name not in _NEUTRAL_VARIABLES)
    if definition.python:
        settings += ("--python", definition.python)
    has_nox_venv = is_session_with_venv(commands)
    for words in commands.all:
        if has_nox_venv and words in commands.in_session:
            _record_session_command(access, words, settings)
        else:
            _record_uv_run_or_sync(access, words, settings)
            _record_other_command(access, words)

    for name, value in definition.env.items():
        if name != _PATH_VARIABLE and DEFAULT_VENV in value:
            access.use_at_fixed_path()
    if "UV_PYTHON" in variables and not access.is_used and not (definition.nox or definition.tox):
        # The variable must be meant for a call of uv that Lanes cannot read.
        access.is_used = True
        access.has_uv_run = True
        access.changes.add(settings)
    if not access.python:
        access.python = variables.get("UV_PYTHON", "")
    if access.is_used and definition.python:
        access.python = access.python or definition.python
    elif access.is_used and commands.changes_folder:
        access.has_fixed_path = True

    if chosen_path := variables.get(_PATH_VARIABLE) or os.environ.get(_PATH_VARIABLE):
        if has_nox_venv and chosen_path.startswith("$"):
            # The session computes the path, which is how a session points uv at its own environment.
            return VenvAccess(has_fixed_path=True)
        access.path = os.path.normpath(chosen_path)
        access.has_fixed_path = True
        if f"{access.path}/bin" in commands.text:
            access.is_used = True
    return access


def is_session_with_venv(commands: JobCommands) -> bool:
    """Return whether the job is a tox environment, or a Nox session for which Nox creates a virtual environment."""
    if commands.job.definition.tox:
        return True
    if not commands.job.definition.nox:
        return False
    # `python_source` puts each argument of the session's decorator on a line of its own.
    return not re.search(r"^(python=False|venv_backend=none|none)$", commands.text, re.MULTILINE)


def may_install_python_unseen(commands: JobCommands, access: VenvAccess) -> bool:
    """Return whether the job might put a Python version into `.venv` through a program that Lanes cannot read.

    That is assumed if the job targets one version, as with `matrix: {python: ["3.12"]}`, its folder has a
    pyproject.toml or a `.venv`, and no command shows where that Python comes from, as `python3.12`, `tox` or `uv run
    --python` would. A `python` key always might, because it reaches every call of uv.
    """
    has_python_key = bool(commands.job.definition.python)
    version = commands.python_version
    if not (version or has_python_key) or access.python:
        return False
    if not any((commands.folder / name).exists() for name in ("pyproject.toml", DEFAULT_VENV)):
        return False
    if has_python_key or commands.job.definition.tox:
        return has_python_key
    for words in commands.all:
        if any(re.fullmatch(r"tox|(python|pypy)3\.\d+t?", os.path.basename(word)) for word in words):
            return False
        uv_arguments = arguments_of("uv", words) + arguments_of("uvx", words)
        if not access.is_used and any(version in word for word in uv_arguments):
            return False  # uv gets the version for another environment, as in `uv run --isolated --python 3.12`.
    return True


def other_venvs_created(commands: JobCommands) -> Iterator[str]:
    """Yield a glob for each folder in the checkout, other than `.venv`, in which the job creates an environment."""
    for words in commands.all:
        if "install" in words:  # `pip install virtualenv` creates no environment.
            continue
        for previous, word in pairwise(("", *_venv_creator_arguments(words))):
            if word == ">":
                break
            is_option = word.startswith("-") or previous in ("-p", "--python", "--prompt")
            may_be_outside_checkout = word.startswith(("/", "~")) or "$" in word
            if not is_option and not may_be_outside_checkout and os.path.normpath(word) != DEFAULT_VENV:
                yield commands.as_glob(word)
                break


def _venv_creator_arguments(words: Words) -> Words:
    """Return the arguments of `uv venv`, `python -m venv` or `virtualenv`, or none for any other command."""
    word_pairs = set(pairwise(map(os.path.basename, words)))
    if ("uv", "venv") in word_pairs or ("-m", "venv") in word_pairs:
        return arguments_of("venv", words)
    return arguments_of("virtualenv", words)


def _uv_variables(commands: JobCommands) -> dict[str, str]:
    """Return the `UV_` variables that the job's `env` or any of its commands sets."""
    variables = {str(name): value for name, value in commands.job.definition.env.items() if name.startswith("UV_")}
    for words in commands.all:
        for word in words:
            if re.match(r"UV_\w+=", word):
                name, _, value = word.partition("=")
                variables[name] = value
    return variables


def _record_session_command(access: VenvAccess, words: Words, settings: Words) -> None:
    """Record in `access` how one command of a Nox session with its own environment uses the project's environment.

    Nox points most tools at the session's environment. Only `uv run`, `uv sync` and paths in `.venv/bin` still reach
    the project's.
    """
    targets_session_venv = bool(assigned_values(_PATH_VARIABLE, words)) or "--active" in words
    if not targets_session_venv:
        _record_uv_run_or_sync(access, words, settings)
    if any(f"{DEFAULT_VENV}/bin" in word for word in words):
        access.use_at_fixed_path()


def _record_uv_run_or_sync(access: VenvAccess, words: Words, settings: Words) -> None:
    """Record the command if it is a `uv run` or a `uv sync` on the project's environment.

    `settings` holds the job's `UV_` variables that may change the environment, as NAME=value.
    """
    arguments = arguments_of("uv", words)
    subcommand = next((word for word in arguments if word in ("run", "sync", "pip", "tool")), None)
    if subcommand not in ("run", "sync"):
        return
    options = environment_options(tuple(word for word in arguments if word != subcommand))
    if has_any(options, "--no-project", "--isolated", "--script"):
        return
    access.is_used = True
    if subcommand == "run":
        access.has_uv_run = True
    elif "--inexact" not in options:
        access.has_exact_sync = True
    if "--active" in options:
        access.has_fixed_path = True
    for option, value in pairwise(options):
        if option == "--python":
            access.python = value
    if change := settings + options:
        access.changes.add(change)
        if any("$" in word for word in change):  # The variable may have a different value in each job.
            access.is_exclusive = True


def _record_other_command(access: VenvAccess, words: Words) -> None:
    """Update `access` if the command uses or changes `.venv` in a way that ignores `$UV_PROJECT_ENVIRONMENT`.

    Examples are `.venv/bin/pytest`, `uv pip install` and `poetry run`.
    """
    if _changes_default_venv(words):
        access.changes.add(words)
        access.is_exclusive = True
        access.use_at_fixed_path()
    elif _names_default_venv(words) or _is_uv_pip_on_default_venv(words) or "run" in _poetry_or_pdm_subcommands(words):
        access.use_at_fixed_path()


def _changes_default_venv(words: Words) -> bool:
    """Return whether a command other than `uv run` and `uv sync` creates, changes or removes `.venv`."""
    names_venv = _names_default_venv(words)
    match arguments_of("uv", words):
        case ("add" | "remove", *_) | ("python", "pin", *_):
            return True
        case ("pip", *arguments) if has_any(tuple(arguments), "install", "sync", "uninstall"):
            if _is_uv_pip_on_default_venv(words):
                return True
        case ("venv", *arguments):
            may_name_other_folder = any("/" in word or "env" in word for word in arguments)
            if names_venv or not may_name_other_folder:
                return True
    if words[-2:] == (">", ".python-version"):  # uv replaces the environment once this file names another version.
        return True
    if has_any(_poetry_or_pdm_subcommands(words), "install", "sync", "env", "use", "add", "update"):
        return True
    return names_venv and has_any(words, "venv", "virtualenv", "install", "rm")


def _names_default_venv(words: Words) -> bool:
    """Return whether the command has a path in `.venv`. A linter's `--exclude .venv` does not count."""
    if any(word.startswith(("exclude", "extend", "--exclude", "--extend")) for word in words):
        return False
    return any(re.search(r"(^|[/=:])\.venv($|/)", word) and "TMPDIR" not in word for word in words)


def _is_uv_pip_on_default_venv(words: Words) -> bool:
    """Return whether the command is a `uv pip` that is not directed at some other environment."""
    arguments = arguments_of("uv", words)
    if arguments[:1] != ("pip",):
        return False
    has_target_option = any(word.startswith(("--python", "-p", "--system", "--target")) for word in arguments)
    return not has_target_option or _names_default_venv(words)


def _poetry_or_pdm_subcommands(words: Words) -> Words:
    return arguments_of("poetry", words)[:1] + arguments_of("pdm", words)[:1]
