"""Lanes' side of `injected/sandbox_launcher.py`: writes its plan, and reads what it reports."""

import marshal
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from lanes.executors.host.programs import explain_start_error
from lanes.injected import sandbox_launcher
from lanes.system.subprocesses import CommandFailed, capture
from lanes.trajectory.confinement.file_view import MountStep


class Launcher:
    """Builds commands that run under the launcher. Its files are in `folder`, which the agent must not see."""

    def __init__(self, folder: Path) -> None:
        self._plan = folder / "plan"
        self._report = folder / "report"
        self._program = ("", "")  # The name and the path of the last program.

    def command(self, program: str, argv: Sequence[str], unset: Iterable[str], mounts: list[MountStep]) -> list[str]:
        """Return the command that runs `program` without the variables in `unset`, and after these mounts, if any."""
        plan = {"program": program, "unset": list(unset), "mounts": mounts, "report": str(self._report)}
        self._plan.write_bytes(marshal.dumps(plan))
        self._program = (argv[0] if argv else "", program)
        return [sys.executable, "-I", "-S", sandbox_launcher.__file__, str(self._plan), *argv]

    def probe(self, mounts: list[MountStep]) -> str:
        """Try the mounts. Return "" if they hide what they cover for good, and otherwise the reason why they do not."""
        try:
            capture(self.command("", (), (), mounts), Path("/"), os.environ)
        except CommandFailed as error:
            return self._take_report()[2] or f"the probe failed: {error}"
        return ""

    def start_error(self) -> str:
        """Return why a command's program did not start, or "" if all have started."""
        number, file, message = self._take_report()
        name, program = self._program
        if not message:
            return ""
        if file == program:
            return explain_start_error(name, OSError(number, message))
        return f"its sandbox could not be set up: {message} {file}".rstrip()

    def _take_report(self) -> tuple[int, str, str]:
        """Remove the report. Return the number, the file and the message of its error, which is empty without one."""
        text = os.fsdecode(self._report.read_bytes()) if self._report.exists() else ""
        self._report.unlink(missing_ok=True)
        if not text:
            return 0, "", ""
        heading, message = text.splitlines()[:2]
        number, _, file = heading.partition(" ")
        return int(number), file, message
