"""The log of a workflow step: commands for the runner, and text that it must not take for one."""

import os
from collections.abc import Iterable
from typing import TextIO

_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})


class WorkflowLog:
    """No prefix makes text safe, as the runner finds `##[name]` anywhere in a line. So commands are switched off."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._token = ""  # switches them on again, while they are off

    def command(self, name: str, data: str = "", /, **properties: object) -> None:
        self.resume_commands()
        listed = ",".join(f"{key}={str(value).translate(_PROPERTY)}" for key, value in properties.items() if value)
        self._write(f"::{name}{' ' if listed else ''}{listed}::{data.translate(_DATA)}\n")

    def text(self, lines: Iterable[object]) -> None:
        if text := "".join(f"{line}\n" for line in lines):
            if not self._token:
                self._token = os.urandom(16).hex()
                self._write(f"::stop-commands::{self._token}\n")
            # A job may print a saved copy of this very log.
            self._write(text.replace(self._token, "***"))

    def resume_commands(self) -> None:
        if self._token:
            self._write(f"::{self._token}::\n")
            self._token = ""

    def _write(self, text: str) -> None:
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        self._stream.flush()
