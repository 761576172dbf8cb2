"""Completes an agent's output from the files that the agent leaves, because the output can hide calls."""

import glob
import posixpath
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from lanes.engine.supervisor import Supervisor
from lanes.trajectory.agents.claude_skill_check import ClaudeSkillCheck
from lanes.trajectory.agents.job_file_finder import JobFileFinder
from lanes.trajectory.transcripts.codex_files.trace_bundle import TRACE_VARIABLE
from lanes.trajectory.transcripts.formats.claude import ClaudeStream
from lanes.trajectory.transcripts.formats.claude_session import ClaudeSession
from lanes.trajectory.transcripts.formats.codex import Codex
from lanes.trajectory.transcripts.formats.cursor import Cursor
from lanes.trajectory.transcripts.json_lines import lines_with_events


class HiddenCalls:
    """Follows the files of one conversation with Codex or Claude Code.

    For each command, call `prepare` just before it starts and `complete` after it has ended. At the end, call
    `remove_traces`.
    """

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._skill_check: ClaudeSkillCheck | None = None
        self._codex_turns: set[tuple[str, str]] = set()
        self._env: Mapping[str, str] = {}
        # A confined agent may be unable to write to the scratch folder, but it has a home of its own.
        home = supervisor.workspace.env.get("HOME")
        has_own_home = supervisor.job.definition.workspace == "sandbox" and supervisor.executor.sees_host_files
        self._traces = Path(home, ".codex/traces") if home and has_own_home else supervisor.paths.scratch / "traces"

    def prepare(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables to add to `env`, which holds all others of the command that is about to start."""
        added = {TRACE_VARIABLE: env.get(TRACE_VARIABLE) or self._supervisor.executor.path(self._traces)}
        self._env = {**env, **added}
        if self._skill_check is None:
            agent = self._supervisor.job.definition.agent
            self._skill_check = ClaudeSkillCheck(JobFileFinder(self._supervisor), agent, env)
        return added

    def complete(self, output: Path) -> None:
        """Rewrite `output`, the unmasked transcript of one command, so that it shows or admits any hidden call.

        A transcript from any other agent is left as it is.
        """
        vendor = _vendor_of(output)
        if vendor == "codex":
            _rewrite(output, self._complete_codex_stream(output))
        elif vendor == "claude":
            self._add_verdict_on_skills(output)

    def complete_copy(self, source: Path, copy: Path) -> Path:
        """Do the same as `complete` without changing `source`. Return `copy`, or `source` if it needs nothing."""
        if not _vendor_of(source):
            return source
        shutil.copyfile(source, copy)
        self.complete(copy)
        return copy

    def remove_traces(self) -> None:
        """Remove Codex's traces from the host. They hold every request to the model, with any secret in it."""
        shutil.rmtree(self._traces, ignore_errors=True)

    def _complete_codex_stream(self, output: Path) -> Iterable[bytes]:
        from lanes.trajectory.transcripts.codex_files.complete_stream import complete_stream
        from lanes.trajectory.transcripts.codex_files.conversation_files import ConversationFiles

        finder = JobFileFinder(self._supervisor)
        codex_home = self._env.get("CODEX_HOME") or f"{self._env.get('HOME', '')}/.codex"
        sessions = glob.escape(posixpath.join(finder.cwd, codex_home, "sessions"))
        traces = glob.escape(posixpath.join(finder.cwd, self._env[TRACE_VARIABLE]))
        files = ConversationFiles(finder.find, [f"{sessions}/*/*/*"], [traces])
        return complete_stream(output, files, self._codex_turns)

    def _add_verdict_on_skills(self, output: Path) -> None:
        assert self._skill_check
        if verdict := self._skill_check.verdict_on(output):
            with output.open("ab") as file:
                # An empty line does no harm, whereas the event must not join a last line that has no line break.
                file.write(b"\n" + msgspec.json.encode(verdict) + b"\n")


def _vendor_of(output: Path) -> Literal["codex", "claude", ""]:
    """Return whose transcript a file is. A file that cannot be read is nobody's, and is reported later."""
    with suppress(OSError):
        for _, event in lines_with_events(output):
            if Codex.recognises(event):
                return "codex"
            if ClaudeStream.is_init_event(event) or ClaudeSession.recognises(event):
                return "" if Cursor.recognises(event) else "claude"
    return ""


def _rewrite(output: Path, lines: Iterable[bytes]) -> None:
    """Replace a file's content with lines that are produced while it is being read."""
    draft = output.with_name(f"{output.name}.new")
    try:
        with draft.open("wb") as file:
            file.writelines(lines)
        draft.replace(output)
    finally:
        draft.unlink(missing_ok=True)
