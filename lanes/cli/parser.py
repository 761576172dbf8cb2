"""Finds the command. Only its own module is imported: a docstring, `EXAMPLE`, `configure` and `execute`."""

import argparse
import os
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from lanes import __version__
from lanes.cli.error_handler import HelpShown
from lanes.errors import UsageError, suggest

COMMANDS = {
    "init": ("init", "write a lanes.yaml for this project"),
    "plan": ("plan", "show what `run` would do, and why"),
    "run": ("run", "run lanes or jobs"),
    "merge": ("merge", "merge run folders or JUnit files, and audit the whole"),
    "assert": ("assert_", "check trajectory rules and live MCP servers"),
    "transcript": ("transcript", "decode an agent's transcript"),
    "probe": ("probe", "list an MCP server's tools, or call one"),
    "ci": ("ci", "write a pipeline for GitHub Actions or TeamCity"),
    "doctor": ("doctor", "check that this machine can run the lanes"),
    "shell": ("shell", "open a shell in a job's container"),
    "publish": ("publish", "send a run's artifacts and reports"),
    "teardown": ("teardown", "finish one run's teardown"),
    "sweep": ("sweep", "remove what dead runs left"),
    "fix-permissions": ("fix_permissions", "take back files that containers left owned by root"),
    "caches": ("caches", "list or clear the jobs' cache folders"),
    "schema": ("schema", "print the JSON Schema of lanes.yaml"),
    "completion": ("completion", "print a script that completes commands, lanes and jobs"),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None, epilog: str) -> None:
        formatter = partial(argparse.RawDescriptionHelpFormatter, width=100)  # finding the width costs an import
        super().__init__(prog, description=description, epilog=epilog, formatter_class=formatter, allow_abbrev=False)

    def _print_message(self, message: str, file: Any = None) -> None:
        print(message, end="", file=file, flush=True)  # argparse would hide a failed write

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        """End the command after `--help` or `--version`. Usage errors go to `error` instead."""
        raise HelpShown(status)

    def error(self, message: str) -> NoReturn:
        flag = message.removeprefix("unrecognized arguments: ").split()[0].partition("=")[0]
        hint = f" {suggest(flag, self._option_string_actions)}" if flag.startswith("-") else ""
        if flag == "-C":
            hint = " It goes before the command."
        raise UsageError(f"{message.rstrip('.')}.{hint}\nSee `{self.prog} --help`.")


def command_parser(command: str) -> argparse.ArgumentParser:
    module = import_module(f"lanes.cli.commands.{COMMANDS[command][0]}")
    example = "\n".join(f"  {line.strip()}" for line in module.EXAMPLE.strip().splitlines())
    parser = _Parser(f"lanes {command}", module.__doc__, f"example:\n{example}")
    module.configure(parser)
    parser.set_defaults(execute=module.execute)
    return parser


def dispatch(argv: Sequence[str]) -> int:
    # What follows `--` is a job's, whatever it looks like.
    end = argv.index("--") if "--" in argv else len(argv)
    top = _top_parser().parse_args(argv[:end])
    if top.command is None:
        raise UsageError(f"Name a command.\n\n{_top_parser().format_help().rstrip()}")
    if top.command not in COMMANDS:
        raise UsageError(f"There is no command {top.command!r}. {suggest(top.command, COMMANDS)}\nSee `lanes --help`.")
    try:
        os.chdir(top.folder or ".")
    except OSError as error:
        raise UsageError(f"-C {top.folder}: {error.strerror}.") from None
    parser = command_parser(top.command)
    passes_on = parser.get_default("passed_on") is not None
    args = parser.parse_intermixed_args(top.arguments if passes_on else [*top.arguments, *argv[end:]])
    args.given_folder, args.passed_on = top.folder, tuple(argv[end + 1 :])
    code: int = args.execute(args)
    return code


def _top_parser() -> _Parser:
    listing = "\n".join(f"  {name:<17}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = _Parser("lanes", "Runs a project's CI lanes, and proves that they ran.", f"commands:\n{listing}")
    parser.add_argument("-C", dest="folder", metavar="DIR", default="", help="change to this folder first")
    parser.add_argument("--version", action="version", version=f"lanes {__version__}")
    parser.add_argument("command", nargs="?", metavar="COMMAND", help="one of those below; each has a --help")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser
