"""Starts a slot in a fresh interpreter, which is the only way on a system without `fork`.

The slot's configuration holds secrets, so it travels on standard input, and never in an argument or a file.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from lanes.engine.slot_main import SlotConfig, SlotPipes, serve
from lanes.secrets.masker import declare_secrets
from lanes.system.processes import reset_inherited_state
from lanes.system.signals import signals_blocked

# The interpreter is isolated, so a file in the current folder cannot shadow a module. It gets the parent's `sys.path`.
_BOOTSTRAP = f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); from {__name__} import main; main()"


def spawn_slot(config: SlotConfig, pipes: SlotPipes, close: Sequence[int]) -> int:
    """Start a slot and return its process id. The caller has to reap it.

    `close` needs no action, because a spawned process inherits only the descriptors that it is given.
    """
    message = pickle.dumps(sys.path) + pickle.dumps((config, pipes))
    descriptors = [config.journal, config.lifeline, config.guardian, pipes.requests, pipes.events]
    if config.terminal:
        descriptors += [config.terminal.keys, config.terminal.user.descriptor]
    with signals_blocked():  # The slot inherits this, and unblocks the signals once it has its handlers.
        process = subprocess.Popen(
            [sys.executable, "-I", "-X", f"utf8={sys.flags.utf8_mode}", "-c", _BOOTSTRAP],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,
        )
    # Without a return code, `subprocess` would reap the slot by itself, and its exit code would be lost.
    process.returncode = 0
    assert process.stdin
    # If the slot has died already, the caller learns that from the end of the slot's event pipe.
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(message)
    return process.pid


def main() -> NoReturn:
    """Read the slot's configuration from standard input, and serve. This runs in the new interpreter."""
    config, pipes = pickle.load(sys.stdin.buffer)
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    reset_inherited_state()  # A job must not inherit the descriptors that this process was given.
    declare_secrets(config.run.secrets)  # A forked slot inherits this list, which `Masker.for_process` needs.
    serve(config, pipes)
