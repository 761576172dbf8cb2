"""Connects the commands of one job to the user's terminal, from within the job's slot."""

import os
import termios
import time
import tty
from collections.abc import Container
from contextlib import suppress

from lanes.engine.channel import KeyboardRequest, ScreenOutput, Sender
from lanes.engine.job_output import JobOutput
from lanes.engine.terminal.command_terminal import CommandTerminal
from lanes.engine.terminal.link import TerminalLink
from lanes.engine.terminal.unanswered_input import UnansweredInput
from lanes.system.pseudo_terminal import CAN_SEE_READERS, PseudoTerminal

# Without these, a command would wait for the user in a pager or an editor, which it never does on CI.
_NO_PAGER = {"PAGER": "cat", "GIT_PAGER": "cat", "MANPAGER": "cat", "GIT_MERGE_AUTOEDIT": "no"}

_SECONDS_BETWEEN_CHECKS = 0.02
_MIN_SECONDS_BETWEEN_SCANS = 1.0
_SECONDS_TO_SETTLE = 0.05  # A command needs a moment to react to a key. Its state says nothing until then.
_SECONDS_TO_OBEY_INTERRUPT = 1.0
_SECONDS_TO_LOG_UNFINISHED_LINE = 1.0
# While this much output waits for a slow terminal, more is left out, so that the job is never held up.
_MAX_BACKLOG_BYTES = 8 * 2**20
_READ_SIZE = 4096


class JobTerminal:
    """Gives each of the job's own commands a pseudo-terminal, and shows the rest of the job's log too.

    If several workers run, their lines are labelled, and the keyboard goes to the one that waits for input.
    """

    def __init__(self, link: TerminalLink, output: JobOutput, events: Sender) -> None:
        self._link = link
        self._output = output
        self._events = events
        self._is_linked = True
        self._commands: list[CommandTerminal] = []  # The commands that are running now.
        self._ended: list[CommandTerminal] = []  # Their background processes may still write.
        self._focus: CommandTerminal | None = None  # The command that gets the keys.
        self._request = KeyboardRequest(is_wanted=False)
        self._unsent_keys = b""
        self._unanswered = UnansweredInput(output.log)
        self._debugger_waits = False
        self._checked_at = time.monotonic()
        self._typed_at = 0.0
        self._interrupted_at: float | None = None
        self._is_skipping = False
        output.log.echo = self._show_log_text
        self._show(b"")  # This tells the reporter that it need not follow the log.

    @property
    def descriptors(self) -> list[int]:
        """The descriptors that `read_keys` reads."""
        return [self._link.keys] if self._is_linked else []

    def variables(self, declared: Container[str]) -> dict[str, str]:
        """Return the variables for a command that has the terminal, except those that the job has `declared` itself."""
        return {name: value for name, value in _NO_PAGER.items() if name not in declared}

    def open(self, label: str) -> CommandTerminal:
        """Return a new pseudo-terminal for a command that is about to start."""
        modes = list(self._link.user.modes)
        # Only the user's terminal turns LF into CRLF, so that the masker and the log get the bytes that were written.
        modes[tty.OFLAG] &= ~termios.ONLCR
        command = CommandTerminal(self._output.log, self._output.masker, label, PseudoTerminal(modes))
        self._commands.append(command)
        self._checked_at = time.monotonic()
        self._copy_window_size()
        self._show(b"")
        return command

    def read_keys(self) -> None:
        """Pass the keys that have arrived to the command that has the keyboard."""
        keys = os.read(self._link.keys, _READ_SIZE)
        if not keys:  # The main process was killed, and could not do this itself.
            self._is_linked = False
            self._link.user.restore_modes()
        elif command := self._focus:
            self._output.took_input = True
            self._typed_at = time.monotonic()
            self._unanswered.see_keys()
            command.record_activity()
            command.debugger.see_keys(keys)
            _, interrupt, after = keys.rpartition(command.pty.interrupt_key)
            if interrupt and command.pty.sends_signals:
                self._interrupt_debugger(command)
                keys = after
            self._unsent_keys = command.pty.write(self._unsent_keys + keys)

    def show_output(self) -> None:
        """Send the commands' new output to the screen."""
        focus = self._focus
        for command in (*self._ended, *self._commands):
            if not command.label_width or (command is focus and self._is_in_dialogue(command)):
                output = command.take_output(is_reading=command is focus and command.pty.is_being_read())
            elif focus and focus.debugger.is_inside:
                continue  # Another worker's lines would be printed into the debugger's prompt.
            else:
                output = command.take_labelled_lines(is_last=command in self._ended)
            if output:
                self._show(output)

    def check(self, seconds_left: float) -> float:
        """Look after the commands that wait for input. Return how long a debugger has waited since the last call.

        `seconds_left` is what remains of the job's time limit.
        """
        now = time.monotonic()
        elapsed = now - self._checked_at
        if elapsed < _SECONDS_BETWEEN_CHECKS:
            return 0.0
        self._checked_at = now
        waited = elapsed if self._debugger_waits else 0.0
        self._copy_window_size()
        if self._focus and self._unsent_keys:
            self._unsent_keys = self._focus.pty.write(self._unsent_keys)
        if now - self._typed_at >= _SECONDS_TO_SETTLE:
            self._scan_silent_commands(now)
            self._check_readers(now, seconds_left)
        self.show_output()
        return waited

    def end_commands(self) -> bool:
        """Give the keyboard back, because the commands have ended. Return whether the user quit a debugger in one."""
        was_quit = False
        for command in self._commands:
            was_quit |= command.debugger.was_quit(command.pty.discard_input())
            command.pty.release_device()
            if command.is_open:
                command.read_once()
                command.log_unfinished_line()
        undo = b"".join(command.display_modes.undo() for command in self._commands)
        self._ended += self._commands
        self._commands = []
        self._focus = None
        self._debugger_waits = False
        self._unsent_keys = b""
        self._ask_for_keyboard(KeyboardRequest(is_wanted=False))
        self.show_output()
        self._send_to_screen(undo)
        return was_quit

    def _scan_silent_commands(self, now: float) -> None:
        """Look for hidden readers in the silent commands. The longer the silence, the rarer the scans."""
        if not CAN_SEE_READERS or self._debugger_waits:
            return
        for command in self._commands:
            interval = max(_MIN_SECONDS_BETWEEN_SCANS, (now - command.last_activity) / 4)
            if now - max(command.last_activity, command.last_scan) >= interval:
                from lanes.engine.terminal.foreground_processes import find_hidden_readers

                command.last_scan = now
                find_hidden_readers(command.pty)

    def _check_readers(self, now: float, seconds_left: float) -> None:
        """Find the commands that wait for input, and give the keyboard to one of them."""
        readers = [command for command in self._commands if command.pty.is_being_read()]
        for command in self._commands:
            if command in readers:
                command.read_once()  # Its prompt may have been printed since the last read.
            else:
                command.last_seen_busy = now
            command.debugger.see_state(command in readers or not CAN_SEE_READERS)
            if command is not self._focus and now - command.last_activity > _SECONDS_TO_LOG_UNFINISHED_LINE:
                command.log_unfinished_line()
        self._focus = self._choose_focus(readers)
        focus = self._focus
        if focus is None:
            return
        if focus in readers:
            self._interrupted_at = None
        elif self._interrupted_at and now - self._interrupted_at > _SECONDS_TO_OBEY_INTERRUPT:
            self._interrupted_at = None
            focus.debugger.leave()  # The program ignores Ctrl-C, so the next one has to reach Lanes.
        self._debugger_waits = focus.debugger.is_inside and (focus in readers or not CAN_SEE_READERS)
        self._ask_for_keyboard(KeyboardRequest(is_wanted=True, passes_interrupt=focus.debugger.is_inside))
        if not self._debugger_waits:
            for command in readers:
                self._unanswered.end_if_overdue(command, seconds_left)

    def _choose_focus(self, readers: list[CommandTerminal]) -> CommandTerminal | None:
        """Return the command that should get the keys. A debugger keeps them until the program continues."""
        candidates = [self._focus] if self._focus else []
        candidates += self._commands
        for command in candidates:
            if command.debugger.is_inside and command.pty.session():
                return command
        for command in candidates:
            if command in readers or command.debugger.has_prompted or command.asks_question:
                return command
        return self._focus if CAN_SEE_READERS else next(iter(candidates), None)

    def _is_in_dialogue(self, command: CommandTerminal) -> bool:
        return command.debugger.is_inside or command.pty.is_being_read()

    def _interrupt_debugger(self, command: CommandTerminal) -> None:
        from lanes.engine.terminal.foreground_processes import interrupt_debugger

        self._interrupted_at = time.monotonic()
        self._unsent_keys = b""
        command.pty.discard_input()
        interrupt_debugger(command.pty.session())

    def _ask_for_keyboard(self, request: KeyboardRequest) -> None:
        if request != self._request:
            self._request = request
            self._events.send(request, wait=False)

    def _copy_window_size(self) -> None:
        """Give the commands the window's size. It is polled, because SIGWINCH does not reach a slot's session."""
        with suppress(OSError):  # The window may have been closed.
            columns, rows = os.get_terminal_size(self._link.user.descriptor)
            for command in self._commands:
                command.pty.resize(rows, max(0, columns - command.label_width))

    def _show_log_text(self, data: bytes) -> None:
        """Show text that went to the log without passing a pseudo-terminal, such as the output of `setup`."""
        self.show_output()
        self._show(data)

    def _show(self, data: bytes) -> None:
        """Send output to the screen, or say that it is left out because the screen is too far behind."""
        was_skipping = self._is_skipping
        self._is_skipping = bool(data) and self._events.backlog > _MAX_BACKLOG_BYTES
        if not self._is_skipping:
            self._send_to_screen(data)
        elif not was_skipping:
            notice = f"\n[some output came too fast to show; all of it is in {self._output.log.path}]\n"
            self._send_to_screen(os.fsencode(self._output.masker.mask_text(notice)))

    def _send_to_screen(self, data: bytes) -> None:
        has_cursor = self._focus is not None or any(not command.label_width for command in self._commands)
        self._events.send(ScreenOutput(self._output.result.id, data, has_cursor), wait=False)
