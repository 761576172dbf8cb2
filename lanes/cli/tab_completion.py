"""Answers the shell when the user presses Tab, through argcomplete: https://github.com/kislyuk/argcomplete."""

import os
from argparse import ONE_OR_MORE, ZERO_OR_MORE, Action, ArgumentParser, Namespace
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from argcomplete.completers import BaseCompleter, FilesCompleter
from argcomplete.finders import CompletionFinder
from argcomplete.lexers import split_line

from lanes.cli.parser import COMMANDS, add_global_flags, configure_command
from lanes.config.python_version import AVAILABLE
from lanes.errors import LanesError

if TYPE_CHECKING:
    from lanes.config.load import Project

# An argument takes the names of lanes and jobs if `--help` shows it with one of these placeholders.
_JOB_METAVARS = ("LANE[/JOB]", "JOB")


def complete_and_exit() -> None:
    """Send the shell the completions for the command line in `$COMP_LINE`, and end the process."""
    parser = ArgumentParser("lanes", allow_abbrev=False)
    add_global_flags(parser)
    subparsers = parser.add_subparsers()
    typed_words = _words_before_cursor()
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.summary, allow_abbrev=False)
        if name in typed_words:  # Importing the modules of all commands would make each Tab slow.
            configure_command(subparser, name)
    _IntermixedFinder()(parser, always_complete_options=False, default_completer=_ValueCompleter())


class _ValueCompleter(BaseCompleter):
    """Completes the value of an argument that has no fixed choices, with job names, Pythons or file names."""

    def __call__(self, *, prefix: str, action: Action, parsed_args: Namespace, **_: Any) -> list[str]:
        is_for_job_command = "--" in _words_before_cursor()
        if "--python" in action.option_strings and not is_for_job_command:
            return [name for name in _python_names(parsed_args.folder) if name.startswith(prefix)]
        if action.metavar not in _JOB_METAVARS or is_for_job_command:
            return FilesCompleter()(prefix)
        return [name for name in _lane_and_job_names(parsed_args.folder) if name.startswith(prefix)]


class _IntermixedFinder(CompletionFinder):
    """Also completes a list of positional arguments that a flag has interrupted, as in `lanes run a --force b`.

    Lanes accepts such a line through `parse_intermixed_args`. argcomplete uses `parse_known_args`, which ends the list
    at the flag. See https://docs.python.org/3/library/argparse.html#intermixed-parsing.
    """

    def collect_completions(
        self, active_parsers: list[ArgumentParser], parsed_args: Namespace, cword_prefix: str
    ) -> list[str]:
        completions = super().collect_completions(active_parsers, parsed_args, cword_prefix)
        parser = active_parsers[-1]
        previous_flag = parser._option_string_actions.get(_words_before_cursor()[-1])
        is_value_of_flag = previous_flag is not None and previous_flag.nargs != 0
        if completions or is_value_of_flag or cword_prefix.startswith("-"):
            return completions
        for action in parser._get_positional_actions():
            if action.nargs in (ZERO_OR_MORE, ONE_OR_MORE):
                return _ValueCompleter()(prefix=cword_prefix, action=action, parsed_args=parsed_args)
        return []


def _words_before_cursor() -> list[str]:
    """Return the finished words of the command line, without the word that is being completed."""
    _, _, _, words, _ = split_line(os.environ["COMP_LINE"], int(os.environ["COMP_POINT"]))
    return words


def _lane_and_job_names(folder: str) -> list[str]:
    project = _load_project(folder)
    return [*project.lanes, *project.jobs] if project else []


def _python_names(folder: str) -> list[str]:
    """Return the values that `--python` can take in the project."""
    from lanes.plan.assign_pythons import listed_pythons

    names = [AVAILABLE]
    if project := _load_project(folder):
        with suppress(LanesError):
            names += listed_pythons(project)
    return names


@cache
def _load_project(folder: str) -> "Project | None":
    """Return the project at or above `folder`, or None if its config cannot be loaded."""
    from lanes.config.load import load

    # Nox uses argcomplete too. With this variable set, loading a noxfile would send Nox's own completions and exit.
    os.environ.pop("_ARGCOMPLETE", None)
    try:
        return load(Path(folder).expanduser().resolve())
    except LanesError:
        return None
