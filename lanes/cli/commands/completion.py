"""Print a script that makes your shell complete commands, flags, lanes and jobs."""

import argparse

from argcomplete.shell_integration import shellcode

EXAMPLE = 'eval "$(lanes completion bash)"'

# argcomplete's script calls `compdef`, which zsh defines only once `compinit` has run.
_ENABLE_ZSH_COMPLETION = "(( ${+functions[compdef]} )) || { autoload -Uz compinit && compinit -i }"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"), help="the shell that will evaluate the script")


def execute(args: argparse.Namespace) -> int:
    """Print argcomplete's script. On each Tab, the script starts `lanes`, and `cli/tab_completion.py` answers."""
    if args.shell == "zsh":
        print(_ENABLE_ZSH_COMPLETION)
    print(shellcode(["lanes"], shell=args.shell))
    return 0
