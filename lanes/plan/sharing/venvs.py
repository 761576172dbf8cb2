"""Decides which virtual environment each job uses in the checkout.

Jobs that take the project's environment as it is share it. A job that asks uv for another Python or other packages
gets an environment of its own, and so do the jobs that build on it. Where that would hide the environment from a
command, such as `.venv/bin/pytest`, the jobs take turns instead.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from lanes.plan.request import Plan
from lanes.plan.sharing.claim import EXCLUSIVE
from lanes.plan.sharing.job_commands import JobCommands, Words, assigned_values

_DEFAULT = ".venv"
_VARIABLE = "UV_PROJECT_ENVIRONMENT"
_AS_IT_IS = "as it is"

# Options of `uv run` and `uv sync` that have no say in what the project's environment holds.
_NEUTRAL_FLAGS = frozenset(
    {
        "--",
        "-q",
        "--quiet",
        "-v",
        "--verbose",
        "--frozen",
        "--locked",
        "--offline",
        "--no-sync",
        "--no-progress",
        "--dev",
    }
)
_NEUTRAL_OPTIONS = frozenset({"--with", "-w", "--with-requirements", "--env-file", "--color", "--cache-dir"})
_NEUTRAL_VARIABLES = frozenset({_VARIABLE, "UV_CACHE_DIR", "UV_FROZEN", "UV_LOCKED", "UV_OFFLINE", "UV_LINK_MODE"})
_OUTSIDE_THE_PROJECT = frozenset({"--no-project", "--isolated", "--script"})
_FLAG_PREFIXES = ("--all-", "--no-dev", "--only-dev", "--no-default", "--no-editable", "--exact", "--inexact")


class _Needs(Struct, kw_only=True):
    """What one job's commands do with the environment."""

    path: str = _DEFAULT
    uses: bool = False
    runs: bool = False  # it runs something there through uv
    syncs: bool = False  # it runs a `uv sync` that decides everything that the environment holds
    python: str = ""
    choices: set[Words] = set()  # each way in which it changes the environment
    is_unpredictable: bool = False  # two jobs with the same commands would still get in each other's way
    is_pinned: bool = False  # a command would not find the environment anywhere else


class VenvUse(Struct, frozen=True, kw_only=True):
    path: str  # from the project's folder, or absolute
    mode: str  # of its claim
    is_private: bool
    waits_for: tuple[str, ...] = ()  # jobs that must be done with the environment before this one changes it


def venv_uses(plan: Plan, commands: Mapping[str, JobCommands]) -> dict[str, VenvUse]:
    """Return, by job id, the environment of each job that uses one."""
    needs = {id: _read_needs(each) for id, each in commands.items()}
    _enter_other_folders(needs, commands)
    unseen = [id for id in needs if _may_choose_python_unseen(commands[id], needs[id])]
    sessions = {id for id in unseen if _has_own_venv(commands[id])}
    choosers = {id for id in needs if needs[id].python}
    for id in unseen:
        if id not in sessions and choosers.isdisjoint(plan.with_awaited([id])):
            own = needs[id]
            own.python, own.uses, own.is_pinned = commands[id].python_version, True, True
            own.choices.add(("--python", own.python))
    creators = _creators(plan, needs)
    users = [id for id in needs if needs[id].uses]
    private = {id for id in users if creators[id] == [id] and _can_be_private(id, needs, creators, commands)}
    is_changed = any(needs[id].choices and id not in private for id in users)
    uses = {}
    for id, own in needs.items():
        is_on_path = is_changed and not commands[id].job.definition.nox and is_activated(plan.root, os.environ)
        if creators[id] and creators[id][-1] in private:
            uses[id] = _private_use(plan, creators[id][-1], own)
        elif id in sessions and not (own.uses or own.is_pinned or creators[id]):
            uses[id] = _private_use(plan, id, own)
        elif own.uses or is_on_path or creators[id]:
            uses[id] = VenvUse(path=own.path, mode=_mode(own), is_private=False)
    return _keep_chains_together(plan, uses, creators)


def _enter_other_folders(needs: Mapping[str, _Needs], commands: Mapping[str, JobCommands]) -> None:
    """Enter the environments with other names, such as `venv`, that more than one job creates."""
    created = {id: {each.as_glob(name) for name in _created_folders(each.all)} for id, each in commands.items()}
    creations = Counter(folder for folders in created.values() for folder in folders)
    for folder in sorted(folder for folder, count in creations.items() if count > 1):
        for id, own in needs.items():
            if folder in created[id]:
                own.choices.add(("venv", folder))
                own.is_unpredictable = True
            elif f"{os.path.basename(folder)}/bin" not in commands[id].text:
                continue
            if not own.uses:  # A job has one claim on an environment. That on `.venv` keeps its cells apart as well.
                own.path = folder
            own.uses = own.is_pinned = True


def _created_folders(commands: list[Words]) -> Iterator[str]:
    """Yield the folders in the checkout, other than `.venv`, that a command makes an environment in."""
    for words in commands:
        arguments = _arguments_of("virtualenv", words)
        if {("uv", "venv"), ("-m", "venv")} & set(pairwise(map(os.path.basename, words))):
            arguments = _arguments_of("venv", words)
        for previous, word in pairwise(("", *arguments)):
            if word == ">" or "install" in words:
                break
            is_option = word.startswith("-") or previous in ("-p", "--python", "--prompt")
            if not (is_option or word.startswith(("/", "~")) or "$" in word or os.path.normpath(word) == _DEFAULT):
                yield word
                break


def _private_use(plan: Plan, creator: str, needs: _Needs) -> VenvUse:
    return VenvUse(path=f".lanes/envs/{plan.jobs[creator].folder}/uv", mode=_mode(needs), is_private=True)


def _may_choose_python_unseen(commands: JobCommands, needs: _Needs) -> bool:
    """Return whether the job is meant for one Python, and no command shows how it gets that Python.

    A program that Lanes cannot read may then put it in the project's environment.
    """
    version = commands.python_version
    if not version or needs.python:
        return False
    if not any((commands.folder / name).exists() for name in ("pyproject.toml", _DEFAULT)):
        return False
    for words in commands.all:
        if any(re.fullmatch(r"tox|(python|pypy)3\.\d+t?", os.path.basename(word)) for word in words):
            return False
        if not needs.uses and any(version in word for word in _arguments_of("uv", words) + _arguments_of("uvx", words)):
            return False  # as in `uv run --isolated --python 3.12`
    return True


def _has_own_venv(commands: JobCommands) -> bool:
    """Return whether the job is a Nox session with an environment of its own."""
    is_without = re.search(r"^(python=False|venv_backend=none)$|^none$", commands.text, re.MULTILINE)
    return bool(commands.job.definition.nox and not is_without)


def is_activated(root: Path, env: Mapping[str, str]) -> bool:
    """Return whether the project's own environment is on the PATH."""
    return os.path.realpath(root / _DEFAULT / "bin") in map(os.path.realpath, env.get("PATH", "").split(os.pathsep))


def _mode(needs: _Needs) -> str:
    if needs.is_unpredictable or len(needs.choices) > 1:
        return EXCLUSIVE
    choice = min(needs.choices, default=(_AS_IT_IS,))
    return " ".join([*choice, os.environ.get("UV_PYTHON", "")])  # another run may have inherited another value


def _creators(plan: Plan, needs: Mapping[str, _Needs]) -> dict[str, list[str]]:
    """Return, for each job, the jobs that made the special environment that it finds: itself, or awaited jobs."""
    creators: dict[str, list[str]] = {}
    for id, job in plan.jobs.items():
        inherited = [each for awaited in (*job.needs, *job.after) for each in creators[awaited]]
        creators[id] = list(dict.fromkeys(inherited))
        if (own := needs.get(id)) and own.choices:
            replaces_it = own.syncs or (own.python and all(needs[each].python != own.python for each in inherited))
            if replaces_it or not inherited:
                creators[id] = [id]
    return creators


def _can_be_private(
    id: str, needs: Mapping[str, _Needs], creators: Mapping[str, list[str]], commands: Mapping[str, JobCommands]
) -> bool:
    own = needs[id]
    chain = [each for each in needs if id in creators[each]]
    if not any(needs[each].uses and needs[each].path == own.path for each in needs.keys() - chain):
        return False  # nobody competes for the developer's environment
    if not (own.syncs or own.python or commands[id].job.label):
        return False  # it adds to what the environment holds already
    if any(needs[each].is_pinned or (needs[each].uses and commands[each].cwd != commands[id].cwd) for each in chain):
        return False
    # A job that only syncs does so for somebody, who has to be known to go through uv.
    return own.runs or (len(chain) > 1 and all(needs[each].uses for each in chain))


def _keep_chains_together(
    plan: Plan, uses: dict[str, VenvUse], creators: Mapping[str, list[str]]
) -> dict[str, VenvUse]:
    """Order the jobs so that none changes an environment between the job that made it and those that need it."""
    waits = {id: [*job.needs, *job.after] for id, job in plan.jobs.items()}
    places = {id: place for place, id in enumerate(plan.jobs)}
    for creator in [id for id, use in uses.items() if creators[id] == [id] and not use.is_private]:
        chain = [id for id in uses if creators[id][-1:] == [creator]]
        if len(chain) == 1:
            continue
        for other in [id for id in uses if id not in chain and uses[id].path == uses[creator].path]:
            other_start = (creators[other] or [other])[-1]
            is_earlier = places[other_start] < places[creator]
            for later, earlier in [(creator, other)] if is_earlier else [(other, member) for member in chain]:
                if earlier not in waits[later] and not _waits_for(earlier, later, waits):
                    waits[later].append(earlier)
                    uses[later] = replace(uses[later], waits_for=(*uses[later].waits_for, earlier))
    return uses


def _waits_for(job: str, other: str, waits: Mapping[str, list[str]]) -> bool:
    reached = [job]
    for each in reached:  # grows while it is read
        reached += set(waits[each]).difference(reached)
    return other in reached


def _read_needs(commands: JobCommands) -> _Needs:
    definition, needs = commands.job.definition, _Needs()
    variables = {str(name): value for name, value in definition.env.items() if name.startswith("UV_")}
    for words in commands.all:
        variables |= dict(word.split("=", 1) for word in words if re.match(r"UV_\w+=", word))
    settings = tuple(f"{name}={value}" for name, value in sorted(variables.items()) if name not in _NEUTRAL_VARIABLES)
    # A Nox session with an environment of its own points these tools at it.
    has_own_venv = _has_own_venv(commands)
    for words in commands.all:
        if has_own_venv and words in commands.in_session:
            if not (assigned_values(_VARIABLE, words) or "--active" in words):
                _read_uv_project_command(words, settings, needs)
            if any(f"{_DEFAULT}/bin" in word for word in words):
                needs.uses = needs.is_pinned = True
        else:
            _read_uv_project_command(words, settings, needs)
            _read_other_command(words, needs)
    if any(_DEFAULT in value for name, value in definition.env.items() if name != _VARIABLE):
        needs.uses = needs.is_pinned = True
    if "UV_PYTHON" in variables and not needs.uses and not definition.nox:  # for a call of uv that Lanes cannot read
        needs.uses = needs.runs = True
        needs.choices.add(settings)
    needs.python = needs.python or variables.get("UV_PYTHON", "")
    needs.is_pinned = needs.is_pinned or (needs.uses and commands.changes_folder)
    if chosen := variables.get(_VARIABLE) or os.environ.get(_VARIABLE):
        needs.path, needs.is_pinned = os.path.normpath(chosen), True
        needs.uses = needs.uses or f"{needs.path}/bin" in commands.text
        if has_own_venv and chosen.startswith("$"):
            return _Needs(is_pinned=True)
    return needs


def _read_uv_project_command(words: Words, settings: Words, needs: _Needs) -> None:
    """Enter a `uv run` or a `uv sync`."""
    arguments = _arguments_of("uv", words)
    action = next((word for word in arguments if word in ("run", "sync", "pip", "tool")), None)
    if action not in ("run", "sync"):
        return
    options = _uv_options(tuple(word for word in arguments if word != action))
    if _OUTSIDE_THE_PROJECT.intersection(options):
        return
    needs.uses = True
    needs.runs = needs.runs or action == "run"
    needs.syncs = needs.syncs or (action == "sync" and "--inexact" not in options)
    needs.is_pinned = needs.is_pinned or "--active" in options
    needs.python = dict(pairwise(options)).get("--python", needs.python)
    if choice := (*settings, *options):
        needs.choices.add(choice)
        needs.is_unpredictable = needs.is_unpredictable or "$" in "".join(choice)


def _uv_options(arguments: Words) -> Words:
    """Return the options before the command that uv runs, less those that leave the environment alone."""
    options: list[str] = []
    pending = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    while pending and pending[0].startswith(("-", "$")):
        option = pending.pop(0)
        if option in _NEUTRAL_OPTIONS:
            del pending[:1]
        elif re.fullmatch(r"-p.+", option):
            options += ["--python", option[2:]]
        elif option not in _NEUTRAL_FLAGS:
            options.append("--python" if option == "-p" else option)
            takes_value = option.startswith("-") and not option.startswith(_FLAG_PREFIXES)
            if takes_value and pending and not pending[0].startswith("-"):
                options.append(pending.pop(0))
    return () if options[:1] == ["-m"] else tuple(options)


def _read_other_command(words: Words, needs: _Needs) -> None:
    """Enter a command that finds the environment by its usual name, whatever uv is told."""
    uv = _arguments_of("uv", words)
    managers = (*_arguments_of("poetry", words)[:1], *_arguments_of("pdm", words)[:1])
    names_it = any(re.search(r"(^|[/=:])\.venv($|/)", word) and "TMPDIR" not in word for word in words)
    names_it = names_it and not any(word.startswith(("exclude", "extend", "--exclude", "--extend")) for word in words)
    has_other_target = not names_it and any(word.startswith(("--python", "-p", "--system", "--target")) for word in uv)
    installs = uv[:1] == ("pip",) and not {"install", "sync", "uninstall"}.isdisjoint(uv) and not has_other_target
    creates = uv[:1] == ("venv",) and (names_it or not any("/" in word or "env" in word for word in uv[1:]))
    changes = (
        installs
        or creates
        or uv[:1] in (("add",), ("remove",))
        or uv[:2] == ("python", "pin")
        or words[-2:] == (">", ".python-version")
        or not {"install", "sync", "env", "use", "add", "update"}.isdisjoint(managers)
        or (names_it and not {"venv", "virtualenv", "install", "rm"}.isdisjoint(words))
    )
    if changes:
        needs.choices.add(words)
        needs.is_unpredictable = True
    if changes or names_it or "run" in managers or (uv[:1] == ("pip",) and not has_other_target):
        needs.uses = needs.is_pinned = True


def _arguments_of(program: str, words: Words) -> Words:
    for index, word in enumerate(words):
        if os.path.basename(word) == program:
            return words[index + 1 :]
    return ()
