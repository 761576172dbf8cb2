"""Searches what an agent has printed on its standard error, where some vendors report faults and nowhere else."""

import re
from collections.abc import Iterator
from pathlib import Path

from lanes.trajectory.display_text import shorten
from lanes.trajectory.transcripts.mcp_startup import find_server_failure

_MAX_BYTES = 64 * 1024
_CODEX_SKILL_FAILURE = re.compile(r"\bERROR codex_\S+ failed to load skill \S*?([^/\s]+)/SKILL\.md: (.+)")


class LogExcerpt:
    """The part of a job's log that is written after this object was created."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._start = log.stat().st_size

    def tail(self) -> str:
        """Return the end of the excerpt."""
        with self._log.open("rb") as file:
            file.seek(max(self._start, self._log.stat().st_size - _MAX_BYTES))
            return file.read().decode(errors="replace")

    def find_server_failure(self) -> str:
        """Return the first report of an MCP server that failed to start, or an empty string."""
        return next(filter(None, map(find_server_failure, self._lines())), "")

    def find_skill_failure(self) -> str:
        """Return the first report of a skill that could not be loaded, or an empty string."""
        for line in self._lines():
            if "failed to load skill" in line and (failure := _CODEX_SKILL_FAILURE.search(line)):
                return f"the agent could not load the skill {failure[1]}: {shorten(failure[2].strip(), 200)}"
        return ""

    def _lines(self) -> Iterator[str]:
        with self._log.open("rb") as file:
            file.seek(self._start)
            while line := file.readline(_MAX_BYTES):
                yield line.decode(errors="replace")
