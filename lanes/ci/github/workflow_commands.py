"""Writes the log of a GitHub workflow step: commands for the runner, and text that must never be read as a command.

See https://docs.github.com/en/actions/reference/workflows-and-actions/workflow-commands
"""

import os
from collections.abc import Iterable
from typing import TextIO

from lanes.report.sanitize import escape_unencodable

# The runner reverses these escapes in https://github.com/actions/runner/blob/main/src/Runner.Common/ActionCommand.cs
_DATA_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _DATA_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


class WorkflowLog:
    """Writes workflow commands and plain text, and tells GitHub's runner to obey no command inside the text.

    A prefix on each line would not make text safe, because the runner also accepts the older form `##[name]`
    anywhere in a line. See `TryParse` in
    https://github.com/actions/runner/blob/main/src/Runner.Common/ActionCommand.cs
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._resume_token = ""  # This is set only while command processing is off.

    def command(self, name: str, data: str = "", /, **properties: object) -> None:
        """Write the command `::name key=value,key=value::data`. Properties that are empty or zero are left out."""
        self.resume_commands()
        pairs = []
        for key, value in properties.items():
            if value:
                pairs.append(f"{key}={str(value).translate(_PROPERTY_ESCAPES)}")
        head = f"{name} {','.join(pairs)}" if pairs else name
        self._write(f"::{head}::{data.translate(_DATA_ESCAPES)}\n")

    def write_lines(self, lines: Iterable[object]) -> None:
        """Write plain text. Command processing stays off until the next `command` or `resume_commands`."""
        text = "".join(f"{line}\n" for line in lines)
        if not text:
            return
        if not self._resume_token:
            self._resume_token = os.urandom(16).hex()
            self._write(f"::stop-commands::{self._resume_token}\n")
        # A job may print a saved copy of this very log, and the token in that copy would switch commands on again.
        self._write(text.replace(self._resume_token, "***"))

    def resume_commands(self) -> None:
        """Switch the runner's command processing on again, if it is off."""
        if self._resume_token:
            self._write(f"::{self._resume_token}::\n")
            self._resume_token = ""

    def _write(self, text: str) -> None:
        self._stream.write(escape_unencodable(text, self._stream.encoding))
        self._stream.flush()
