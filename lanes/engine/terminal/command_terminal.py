"""Carries one command's output from its pseudo-terminal to the screen and the log, and the user's keys to it."""

import re
import time

from lanes.engine.job_log import Log, OutputPipe
from lanes.engine.terminal.debugger_watch import DebuggerWatch
from lanes.engine.terminal.display_modes import RESET_COLOURS, DisplayModes
from lanes.engine.terminal.plain_text import PlainText, without_escapes
from lanes.secrets.masker import Masker
from lanes.system.pseudo_terminal import PseudoTerminal

# The masker holds back output that could be the start of a secret. Up to this many such bytes are shown anyway while
# the command waits for input, because they are then the end of a prompt or the echo of a key.
_MAX_BYTES_SHOWN_EARLY = 3
_MAX_LABELLED_LINE_LENGTH = 2**16
_QUESTION = re.compile(r"[:?>] \Z")


class CommandTerminal(OutputPipe):
    """An `OutputPipe` that is a pseudo-terminal.

    The screen gets the masked output with its colours. The log gets it as plain text, which is masked once more,
    because removing an escape sequence can join the halves of a secret.
    """

    def __init__(self, log: Log, masker: Masker, label: str, pty: PseudoTerminal) -> None:
        super().__init__(log, masker, label, ends=(pty.controller, pty.open_device()))
        self.pty = pty
        self.label_width = len(self._prefix)
        self.debugger = DebuggerWatch()
        self.display_modes = DisplayModes()
        self.last_activity = time.monotonic()  # The time of the latest output or key.
        self.last_seen_busy = self.last_activity  # The latest time at which it was not waiting for input.
        self.last_scan = 0.0  # The latest time at which its processes were examined.
        self.ends_mid_line = False
        self.asks_question = False  # The output ends as a prompt does.
        self._screen_stream = masker.stream()
        self._plain_text = PlainText()
        self._unshown = b""
        self._shown_early = b""

    def record_activity(self) -> None:
        """Record that the command has just written something or been sent a key, and may no longer be waiting."""
        self.last_activity = time.monotonic()
        self.pty.is_polled = False

    def take_output(self, is_reading: bool) -> bytes:
        """Return the masked output that has not been shown yet. `is_reading` says that the command waits for input."""
        output = self._unshown
        self._unshown = b""
        early = self._shown_early
        if output:
            self._shown_early = b""
            if output.startswith(early):
                output = output[len(early) :]
            elif early.startswith(output):
                output, self._shown_early = b"", early[len(output) :]
        if is_reading:
            held = self._screen_stream.undecided[:_MAX_BYTES_SHOWN_EARLY]
            output += held[len(self._shown_early) :]
            self._shown_early = held
        return output

    def take_labelled_lines(self, is_last: bool) -> bytes:
        """Return the complete lines that have not been shown yet, each after the label of this command."""
        *lines, self._unshown = self._unshown.split(b"\n")
        if self._unshown and (is_last or len(self._unshown) > _MAX_LABELLED_LINE_LENGTH):
            lines.append(self._unshown)
            self._unshown = b""
        labelled = []
        for line in lines:
            last_state = line.rstrip(b"\r").rpartition(b"\r")[2]  # A carriage return would overwrite the label.
            labelled.append(self._prefix + last_state + RESET_COLOURS + b"\n")
        return b"".join(labelled)

    def log_unfinished_line(self) -> None:
        """Write the line that has not ended yet to the log."""
        super()._accept(self._plain_text.flush())

    def close(self) -> None:
        if self.is_open:
            self._pass_on(self._screen_stream.flush())
            self.log_unfinished_line()
            self.pty.release_device()
            super().close()

    def _read(self) -> bytes:
        return self.pty.read()

    def _accept(self, data: bytes) -> None:
        self.record_activity()
        self.ends_mid_line = not data.endswith(b"\n")
        self.asks_question = self.ends_mid_line and bool(_QUESTION.search(without_escapes(data[-64:])))
        self.debugger.see_output(data)
        self.display_modes.see_output(data)
        self._pass_on(self._screen_stream.feed(data))

    def _pass_on(self, masked: bytes) -> None:
        self._unshown += masked
        super()._accept(self._plain_text.feed(masked))

    def _append(self, data: bytes) -> None:
        self.log.write_verbatim(data, echo=False)
