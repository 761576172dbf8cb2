"""Runs the real command in a real pseudo-terminal, and types into it as a user does."""

import fcntl
import os
import re
import select
import termios
import time

from tests.support import LANES, PATIENCE


class Terminal:
    """A terminal window with one command in its foreground."""

    def __init__(self, project, *args, program=LANES, env=None, typed_ahead=""):
        self._keyboard, self.device = os.openpty()
        self.resize(40, 120)
        self.first_modes = self.modes
        self.raw = bytearray()
        self._seen = 0
        self.type(typed_ahead)
        self.command = project.start(
            *args,
            program=program,
            env={"TERM": "xterm", "COLUMNS": None, "LINES": None} | (env or {}),
            stdin=self.device,
            stdout=self.device,
            stderr=self.device,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    @property
    def text(self):
        """All that was shown, without colours and carriage returns."""
        return re.sub(r"\x1b\[[0-?]*[@-~]|\x1b[=>]|\r", "", self.raw.decode(errors="replace"))

    @property
    def modes(self):
        return termios.tcgetattr(self.device)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.device, (rows, columns))

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def expect(self, text):
        """Wait until the text is shown, after the text that was expected last."""
        self.wait_until(lambda: text in self.text[self._seen :], repr(text))
        self._seen = self.text.index(text, self._seen) + len(text)

    def answer(self, prompt, keys):
        self.expect(prompt)
        self.type(keys)

    def wait_for_debugger(self):
        """Wait for the next prompt, and until Ctrl-C belongs to the debugger."""
        self.expect("(Pdb) ")
        self.wait_until(lambda: self.modes[6][termios.VINTR] != b"\x03", "the debugger to get the keyboard")

    def wait_until(self, condition, what="it"):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"still waiting for {what}:\n{self.text}"
            has_ended = self.command.process.poll() is not None and self.command.process.returncode >= 0
            assert self._read(0.02) or not has_ended or condition(), f"it ended without {what}:\n{self.text}"

    def wait(self, expect):
        """Wait for the command's end, check its exit code and the terminal's modes, and return its run."""
        self.wait_until(lambda: self.command.process.poll() is not None, "the end")
        while self._read(0):
            pass
        assert self.command.wait().code == expect, self.text
        assert self.modes == self.first_modes
        return self.command

    def close(self):
        os.close(self._keyboard)
        os.close(self.device)

    def _read(self, seconds):
        data = os.read(self._keyboard, 65536) if select.select([self._keyboard], [], [], seconds)[0] else b""
        self.raw += data
        return data
