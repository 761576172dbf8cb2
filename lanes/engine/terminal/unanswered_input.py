"""Gives a command the end of its input if it waits for the keyboard outside a debugger, and nobody answers.

On CI, such a command gets the end of its input at once. A terminal must not turn that into a hang.
"""

import math
import time

from lanes import text
from lanes.engine.job_log import Log
from lanes.engine.terminal.command_terminal import CommandTerminal

_SECONDS_AFTER_PROMPT = 30.0
_SECONDS_WITHOUT_PROMPT = 3.0
_SECONDS_AFTER_NO_ANSWER = 0.2  # This leaves time for a debugger's prompt, which tox passes on a little late.
_PAGE_TO_END_AND_QUIT = b"Gq"  # If the pager quit before the end, the program that feeds it would die of SIGPIPE.


class UnansweredInput:
    """Decides how long the commands of one job may wait for a key, and ends their input after that."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._has_typed = False
        self._has_failed_to_answer = False

    def see_keys(self) -> None:
        """Record that a person is at the keyboard."""
        self._has_typed = True
        self._has_failed_to_answer = False

    def end_if_overdue(self, command: CommandTerminal, seconds_left: float) -> None:
        """End the input of a command that is reading, if it has waited too long for the job's remaining time."""
        waited = time.monotonic() - max(command.last_activity, command.last_seen_busy)
        patience = self._patience(command)
        if patience == math.inf or waited < min(patience, seconds_left / 2):
            return
        if not self._has_failed_to_answer:
            self._has_failed_to_answer = True
            self._has_typed = False
            command.log_unfinished_line()
            duration = text.duration(round(waited, 1))
            self._log.say(f"the job waited {duration} for input, and now gets the end of its input, as on CI")
        from lanes.engine.terminal.foreground_processes import has_pager

        is_paging = not command.pty.reads_lines and has_pager(command.pty.session())
        command.pty.write(_PAGE_TO_END_AND_QUIT if is_paging else command.pty.end_of_input_key)
        command.record_activity()

    def _patience(self, command: CommandTerminal) -> float:
        """Return how many seconds the command may wait for a key."""
        reads_lines = command.pty.reads_lines
        if self._has_typed:
            return _SECONDS_AFTER_PROMPT if reads_lines and not command.ends_mid_line else math.inf
        if self._has_failed_to_answer and reads_lines:
            return _SECONDS_AFTER_NO_ANSWER
        return _SECONDS_AFTER_PROMPT if command.ends_mid_line else _SECONDS_WITHOUT_PROMPT
