"""Parses the command line, and runs the command that it names.

Only the module of that command is imported. Each module in `lanes/cli/commands` provides four things:

- a docstring, which `--help` shows as the description;
- `EXAMPLE`, which `--help` shows at the end;
- `configure(parser)`, which adds the command's arguments;
- `execute(args)`, which runs the command and returns the exit code.
"""

import argparse
import os
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

from lanes import __version__
from lanes.cli.error_handler import HelpShown
from lanes.errors import UsageError, suggest


class Subcommand(NamedTuple):
    """The name of a command's module in `lanes/cli/commands`, and the command's line in `lanes --help`."""

    module: str
    summary: str


COMMANDS = {
    "init": Subcommand("init", "write a first lanes.yaml for this project"),
    "plan": Subcommand("plan", "show which jobs `run` would run, and why"),
    "run": Subcommand("run", "run lanes or jobs"),
    "watch": Subcommand("watch", "run what a change can affect, whenever a file is saved"),
    "merge": Subcommand("merge", "combine run folders or JUnit files, and audit the result"),
    "assert": Subcommand("assert_", "check assertion files against a transcript or an MCP server"),
    "transcript": Subcommand("transcript", "print an agent's transcript in readable form"),
    "probe": Subcommand("probe", "list an MCP server's tools, or call one"),
    "ci": Subcommand("ci", "generate a pipeline for GitHub Actions or TeamCity"),
    "pipeline": Subcommand("pipeline", "show which machine of the generated pipeline runs which job"),
    "doctor": Subcommand("doctor", "check that this machine can run the lanes"),
    "shell": Subcommand("shell", "open a shell in a job's workspace or container"),
    "publish": Subcommand("publish", "upload a run's artifacts and reports"),
    "teardown": Subcommand("teardown", "finish the teardown of a run that was killed"),
    "sweep": Subcommand("sweep", "remove what killed runs left behind"),
    "fix-permissions": Subcommand("fix_permissions", "take back ownership of files that containers created as root"),
    "caches": Subcommand("caches", "list or clear what jobs keep, or carry it from one CI run to the next"),
    "schema": Subcommand("schema", "print the JSON Schema of lanes.yaml"),
    "completion": Subcommand("completion", "print a shell script that completes commands, lanes and jobs"),
}

_HELP_WIDTH = 100  # Without a fixed width, argparse imports `shutil` on every start to measure the terminal.


class _Parser(argparse.ArgumentParser):
    """An argument parser that raises `UsageError` for a mistake, and suggests the nearest flag."""

    def __init__(self, prog: str, description: str | None = None, epilog: str | None = None) -> None:
        formatter = partial(argparse.RawDescriptionHelpFormatter, width=_HELP_WIDTH)
        super().__init__(prog, description=description, epilog=epilog, formatter_class=formatter, allow_abbrev=False)

    def _print_message(self, message: str, file: Any = None) -> None:
        # argparse ignores a failed write, so `--help` would exit with 0 on a full disk.
        # See https://github.com/python/cpython/pull/101802.
        print(message, end="", file=file, flush=True)

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        """End the command after `--help` or `--version`. Usage errors go to `error` instead."""
        raise HelpShown(status)

    def error(self, message: str) -> NoReturn:
        first_word = message.removeprefix("unrecognized arguments: ").split()[0]
        flag = first_word.partition("=")[0]
        hint = ""
        if flag == "-C":
            hint = " It goes before the command."
        elif flag.startswith("-"):
            hint = f" {suggest(flag, self._option_string_actions)}"
        raise UsageError(f"{message.rstrip('.')}.{hint}\nSee `{self.prog} --help`.")


def dispatch(argv: Sequence[str]) -> int:
    """Parse the arguments, change to the folder of `-C`, run the command and return its exit code."""
    # The words after `--` may look like flags of Lanes, so the top-level parser must not see them.
    double_dash = argv.index("--") if "--" in argv else len(argv)
    global_args = _top_level_parser().parse_args(argv[:double_dash])
    command = global_args.command
    if command is None:
        raise UsageError(f"Name a command.\n\n{_top_level_parser().format_help().rstrip()}")
    if command not in COMMANDS:
        raise UsageError(f"There is no command {command!r}. {suggest(command, COMMANDS)}\nSee `lanes --help`.")
    try:
        os.chdir(global_args.folder or ".")
    except OSError as error:
        raise UsageError(f"-C {global_args.folder}: {error.strerror}.") from None

    parser = command_parser(command)
    arguments = list(global_args.arguments)
    # A command that passes `-- ARGS` to a job says so with a default for `job_args`. In any other command, `--` has
    # its usual meaning and only ends the flags.
    if parser.get_default("job_args") is None:
        arguments += argv[double_dash:]
    args = parser.parse_intermixed_args(arguments)
    args.given_folder = global_args.folder
    args.given_arguments = arguments
    args.job_args = tuple(argv[double_dash + 1 :])
    exit_code: int = args.execute(args)
    return exit_code


def command_parser(command: str) -> argparse.ArgumentParser:
    """Return the parser for the arguments of one command, such as `run`."""
    parser = _Parser(f"lanes {command}")
    configure_command(parser, command)
    return parser


def configure_command(parser: argparse.ArgumentParser, command: str) -> None:
    """Import the command's module, and give `parser` the command's help text, arguments and `execute` function."""
    module = import_module(f"lanes.cli.commands.{COMMANDS[command].module}")
    example = "\n".join(f"  {line.strip()}" for line in module.EXAMPLE.strip().splitlines())
    parser.description = module.__doc__
    parser.epilog = f"example:\n{example}"
    module.configure(parser)
    parser.set_defaults(execute=module.execute)


def add_global_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that go before the command's name."""
    parser.add_argument("-C", dest="folder", metavar="DIR", default="", help="change to this folder first")
    parser.add_argument("--version", action="version", version=f"lanes {__version__}")


def _top_level_parser() -> _Parser:
    """Return the parser for the global flags and the command's name. It leaves the remaining arguments unparsed."""
    listing = "\n".join(f"  {name:<17}{command.summary}" for name, command in COMMANDS.items())
    parser = _Parser("lanes", "Run a project's CI lanes, and prove that they ran.", f"commands:\n{listing}")
    add_global_flags(parser)
    parser.add_argument("command", nargs="?", metavar="COMMAND", help="a command from the list below; each has --help")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser
