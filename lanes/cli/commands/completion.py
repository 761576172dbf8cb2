"""Prints a script that makes your shell complete commands, flags, lanes and jobs."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from lanes.cli.parser import COMMANDS, command_parser
from lanes.config.load import load
from lanes.errors import LanesError

EXAMPLE = 'eval "$(lanes completion bash)"'

_TAKE_JOBS = ("run", "plan", "shell", "doctor", "caches")

# Each gives Lanes the words up to the cursor, and takes its lines as text.
_SCRIPTS = {
    "bash": r"""_lanes() {
  local name
  COMPREPLY=()
  while IFS= read -r name; do
    COMPREPLY+=("$(printf %q "$name")")
  done < <("${COMP_WORDS[0]}" completion bash --offer -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _lanes lanes""",
    "zsh": r"""_lanes() {
  local -a names=(${(f)"$(${words[1]} completion zsh --offer -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  compadd -a names || _files
}
(( ${+functions[compdef]} )) || { autoload -Uz compinit && compinit -i }
compdef _lanes lanes""",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=_SCRIPTS)
    parser.add_argument("--offer", action="store_true", help=argparse.SUPPRESS)
    parser.set_defaults(passed_on=())


def execute(args: argparse.Namespace) -> int:
    if args.offer:
        *before, begun = args.passed_on or [""]
        print("".join(f"{name}\n" for name in _candidates(before, begun) if name.startswith(begun)), end="")
    else:
        print(_SCRIPTS[args.shell])
    return 0


def _candidates(before: Sequence[str], begun: str) -> Iterable[str]:
    folder = Path.cwd()
    if before[:1] == ["-C"]:
        if len(before) == 1:
            return ()
        folder, before = folder / Path(before[1]).expanduser(), before[2:]
    if not before:
        return COMMANDS
    if before[0] not in COMMANDS or "--" in before:
        return ()
    parser = command_parser(before[0])
    flags = parser._option_string_actions
    if begun.startswith("-"):
        return flags
    if (flag := flags.get(before[-1])) and flag.nargs != 0:
        return map(str, flag.choices or ())
    if len(before) == 1 and (
        choices := [word for each in parser._get_positional_actions() for word in each.choices or ()]
    ):
        return choices
    try:
        project = load(folder.resolve()) if before[0] in _TAKE_JOBS else None
    except LanesError:
        return ()
    return [*project.lanes, *project.jobs] if project else ()
