"""Adds the calls that `codex exec --json` does not print to a transcript, from Codex's session files."""

from pathlib import Path

from lanes.engine.supervisor import Supervisor


class CodexSessions:
    """Follows the session files of one conversation. Create it before the conversation's first command starts."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def complete(self, output: Path, env: dict[str, str]) -> None:
        """Add the hidden calls to `output`, which holds the unmasked output of one command that has just ended.

        `env` holds the command's variables. Output in any other format than Codex's is left as it is.
        """
