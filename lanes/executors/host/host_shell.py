"""Runs the user's shell on the host for `lanes shell`, connected to the caller's terminal or pipes."""

import os
import select
import shlex
import subprocess
import termios
from collections.abc import Collection
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from lanes.errors import JobError
from lanes.system.foreground import enter_foreground
from lanes.system.keyboard import raw_keyboard
from lanes.system.pseudo_terminal import PseudoTerminal

_SAVED = "LANES_SAVED_"  # Variables with this prefix carry the job's values past the user's start-up files.
_POLL_SECONDS = 0.1
_READ_SIZE = 4096
_SIGNAL_EXIT_BASE = 128


def run_shell(console: tuple[int, int], env: dict[str, str], cwd: Path, scratch: Path) -> int:
    """Run `$SHELL` with the descriptors of `console` as its input and output, and return its exit code."""
    program = os.environ.get("SHELL") or "/bin/sh"
    if not cwd.is_dir():
        raise JobError(f"its cwd, {cwd}, is not a folder")
    env = env | {"PWD": os.path.normpath(cwd)}
    try:
        if all(map(os.isatty, console)):
            argv, env = _interactive_command(program, env, scratch)
            code = _run_in_terminal(argv, env, cwd, *console)
        else:
            code = subprocess.Popen([program], env=env, cwd=cwd, stdin=console[0], stdout=console[1]).wait()
    except (FileNotFoundError, PermissionError) as error:
        raise JobError(f"your $SHELL, {program}, could not start: {error.strerror}") from None
    return _SIGNAL_EXIT_BASE - code if code < 0 else code


def _interactive_command(program: str, env: dict[str, str], scratch: Path) -> tuple[list[str], dict[str, str]]:
    """Return the command and the variables for a shell that sets the job's variables after its start-up files.

    Those files often put another Python first on the PATH, as pyenv and conda do.
    """
    names = [name for name, value in env.items() if name == "PATH" or os.environ.get(name) != value]
    names = [name for name in names if name.isascii() and name.isidentifier() and name != "PWD"]
    with_saved = env | {_SAVED + name: env[name] for name in names}
    match os.path.basename(program):
        case "bash":
            (scratch / "bashrc").write_text(f"[ -f ~/.bashrc ] && . ~/.bashrc\n{_restoring_script(names)}")
            return [program, "--rcfile", str(scratch / "bashrc")], with_saved
        case "zsh":
            # zsh finds its start-up files through $ZDOTDIR, which the user's .zshenv may change.
            users = shlex.quote(env.get("ZDOTDIR", env.get("HOME", "")))
            source = "[ -f $ZDOTDIR/{0} ] && . $ZDOTDIR/{0}\n".format
            zshenv = f"ZDOTDIR={users}\n{source('.zshenv')}_users=$ZDOTDIR\nZDOTDIR={shlex.quote(str(scratch))}\n"
            (scratch / ".zshenv").write_text(zshenv, "utf-8")
            (scratch / ".zshrc").write_text(f"ZDOTDIR=$_users\n{source('.zshrc')}{_restoring_script(names)}")
            return [program], with_saved | {"ZDOTDIR": str(scratch)}
        case "fish":
            script = "".join(f"set -gx {name} ${_SAVED}{name}; set -e {_SAVED}{name}\n" for name in names)
            return [program, "--init-command", script], with_saved
    return [program], env


def _restoring_script(names: Collection[str]) -> str:
    """Return a script for bash or zsh that restores these variables, and puts the job's id before the prompt."""
    lines = [f'export {name}="${_SAVED}{name}"; unset {_SAVED}{name}\n' for name in names]
    return "".join(lines) + 'PS1="(${LANES_JOB//[^[:alnum:]\\/=.,_-]/ }) $PS1"\n'


def _run_in_terminal(argv: list[str], env: dict[str, str], cwd: Path, keyboard: int, screen: int) -> int:
    """Run the shell in a pseudo-terminal, because the user's own terminal belongs to another session."""
    with closing(PseudoTerminal(termios.tcgetattr(keyboard))) as pty, raw_keyboard(keyboard):
        _copy_window_size(screen, pty)
        device = pty.open_device()
        try:
            take_terminal = partial(enter_foreground, device)
            shell = subprocess.Popen(
                argv, env=env, cwd=cwd, stdout=device, stderr=device, start_new_session=True, preexec_fn=take_terminal
            )
        finally:
            os.close(device)
        keys = b""
        while True:
            code = shell.poll()  # The output is read once more after the exit.
            if keyboard in select.select([keyboard, pty.controller], [], [], _POLL_SECONDS)[0]:
                keys += os.read(keyboard, _READ_SIZE)
            keys = pty.write(keys)
            _copy_window_size(screen, pty)
            with suppress(BlockingIOError), open(screen, "wb", closefd=False) as file:
                file.write(pty.read())
            if code is not None:
                return code


def _copy_window_size(screen: int, pty: PseudoTerminal) -> None:
    columns, rows = os.get_terminal_size(screen)
    pty.resize(rows, columns)
