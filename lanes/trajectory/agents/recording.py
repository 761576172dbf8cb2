"""Runs the agent or the command that produces a job's transcript, and finds out what went wrong with that run."""

import shutil
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.executor_protocol import ExitStatus, ProcessSpec
from lanes.engine.exit_status import judge_exit
from lanes.engine.protocols import Launcher
from lanes.engine.snapshots import written_since
from lanes.engine.supervisor import Supervisor
from lanes.outcome import Finding, FindingKind
from lanes.trajectory.agents.agent_findings import judge_agent_run
from lanes.trajectory.agents.agent_launcher import AgentLauncher
from lanes.trajectory.agents.hidden_calls import HiddenCalls
from lanes.trajectory.agents.log_excerpt import LogExcerpt
from lanes.trajectory.agents.transcript_files import RAW_FILE, TEXT_FILE, import_transcript
from lanes.trajectory.agents.usage import BudgetWatch
from lanes.trajectory.agents.vendors import recording_env
from lanes.trajectory.confinement.confinement import Confinement
from lanes.trajectory.json_values import as_text
from lanes.trajectory.tool_kinds import kind_of
from lanes.trajectory.transcripts.json_lines import read_lines
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.turns import turn_marker

# A transcript, or the reason why there is no readable one, and what went wrong with the run that produced it.
Recording = tuple[Transcript | str, Finding | None]


class Recorder:
    """Records the transcript of one attempt. Call one of `record_agent` and `record_command`, once."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._confinement = Confinement(supervisor)
        self._hidden_calls = HiddenCalls(supervisor)
        self._log = LogExcerpt(supervisor.output.log.path)
        # These two files are not masked, so they are removed at the end.
        self._all_output = supervisor.paths.scratch / RAW_FILE
        self._turn_output = supervisor.paths.scratch / "turn.ndjson"
        self._sources = [self._all_output]
        self._budget = BudgetWatch(supervisor, supervisor.paths.folder / RAW_FILE)

    def record_agent(self, base: Path) -> Recording:
        """Hold the conversation with the job's agent. The paths of its skills start at `base`."""
        return self._checked(lambda: self._converse(AgentLauncher(self._supervisor, self._confinement, base)))

    def record_command(self, launcher: Launcher, transcript_glob: str | None) -> Recording:
        """Run the job's command. The transcript is its stdout, unless `transcript_glob` names a file that it writes."""

        def record() -> Recording:
            transcript, exit_status = self._run(self._confine(launcher.launch(self._supervisor)), transcript_glob)
            return transcript, self._judge(transcript, exit_status, launcher.judge(self._supervisor, exit_status))

        return self._checked(record)

    def _checked(self, record: Callable[[], Recording]) -> Recording:
        """Call `record`, and then check that the agent has stayed in its sandbox."""
        try:
            transcript, finding = record()
            if finding and finding.kind == FindingKind.STOPPED:
                return transcript, finding
            files = [*self._sources, self._supervisor.paths.folder / TEXT_FILE]
            return transcript, _most_decisive(self._confinement.check(transcript, files), finding)
        finally:
            self._all_output.unlink(missing_ok=True)
            self._turn_output.unlink(missing_ok=True)
            self._hidden_calls.remove_traces()

    def _converse(self, launcher: AgentLauncher) -> Recording:
        """Run the turns one after another, until all have run or one has not ended well."""
        job = self._supervisor.job.definition
        assert job.agent
        prompts = job.agent.prompts
        transcript_glob = job.assertions.transcript if job.assertions else None
        session_id = ""
        for turn, prompt in enumerate(prompts, 1):
            process = launcher.launch(turn, session_id, self._confine)
            if turn > 1 or not launcher.has_sent_all_turns:
                self._append(turn_marker(turn, prompt))
            transcript, exit_status = self._run(process, transcript_glob)
            exit_finding = judge_exit(exit_status, job.timeout)
            finding = self._judge(transcript, exit_status, exit_finding, launcher.vendor.login_remedy)
            if finding or isinstance(transcript, str):
                break
            if len(transcript.turns) > (len(prompts) if launcher.has_sent_all_turns else turn):
                reason = "the agent's output has a turn marker of its own, so its calls cannot be sorted into turns"
                return transcript, Finding(FindingKind.UNTRUSTWORTHY, reason)
            if len(prompts) > 1:
                earlier_id, session_id = session_id, _find_session_id(self._turn_output)
                if earlier_id and session_id != earlier_id:
                    reason = f"the agent started a new conversation in turn {turn}, instead of continuing the first"
                    return transcript, Finding(FindingKind.UNTRUSTWORTHY, reason)
            if launcher.has_sent_all_turns:
                break
            self._budget.check(transcript)
            if self._budget.excess:
                finding = Finding(FindingKind.COMMAND_FAILED, self._budget.excess)
                break
        if isinstance(transcript, str):
            return transcript, finding
        if len(prompts) > max(len(transcript.turns), 1) and transcript.outcome == "success":
            transcript.outcome = "incomplete"  # The turns that are missing could have broken any rule.
            finding = finding or Finding(FindingKind.CUT_SHORT, "the conversation ended early", retry=True)
        return transcript, _most_decisive(_find_denied_call(transcript, job.agent.deny), finding)

    def _confine(self, process: ProcessSpec) -> ProcessSpec:
        """Return the process in the job's sandbox, with the variables that every recorded process gets."""
        job_env = self._supervisor.env
        env = recording_env(job_env) | process.env
        return self._confinement.wrap(replace(process, env=env | self._hidden_calls.prepare(job_env | env)))

    def _run(self, process: ProcessSpec, transcript_glob: str | None) -> tuple[Transcript | str, ExitStatus]:
        """Run one process, and return the whole transcript so far, with the process's exit status."""
        supervisor = self._supervisor
        executor = supervisor.executor
        if transcript_glob:
            snapshot = supervisor.record_snapshot("artifacts", [transcript_glob])
            [exit_status] = supervisor.execute(process)
            sources = executor.fetch_files(written_since(snapshot, executor.stamps([transcript_glob])))
            self._sources = list(sources.values())
            if len(sources) != 1:
                number = len(sources) or "no"
                return f"this attempt wrote {number} transcripts at {transcript_glob}, and one is needed", exit_status
            [(name, source)] = sources.items()
            completed = self._hidden_calls.complete_copy(source, self._turn_output)
            self._sources.append(completed)
            return import_transcript(supervisor, name, completed, original=source), exit_status

        self._turn_output.unlink(missing_ok=True)
        process = replace(process, stdout=supervisor.paths.folder / RAW_FILE, unmasked_stdout=self._turn_output)
        [exit_status] = supervisor.execute(process, on_tick=self._budget.on_tick)
        self._hidden_calls.complete(self._turn_output)
        with self._turn_output.open("rb") as turn_output, self._all_output.open("ab") as all_output:
            shutil.copyfileobj(turn_output, all_output)
        return import_transcript(supervisor, RAW_FILE, self._all_output), exit_status

    def _append(self, line: bytes) -> None:
        """Add a line of Lanes' own to the transcript, and to the masked copy that a crash would leave."""
        masked_line = self._supervisor.output.masker.mask(line)
        for path, data in ((self._all_output, line), (self._supervisor.paths.folder / RAW_FILE, masked_line)):
            with path.open("a+b") as file:
                file.seek(max(file.tell() - 1, 0))
                file.write(data if file.read() in (b"", b"\n") else b"\n" + data)

    def _judge(
        self, transcript: Transcript | str, exit_status: ExitStatus, exit_finding: Finding | None, remedy: str = ""
    ) -> Finding | None:
        """Return what went wrong with the process that has just ended. `remedy` tells how to log the agent in."""
        had_outage = isinstance(transcript, Transcript) and bool(transcript.outage)
        self._supervisor.output.result.agent_timed_out = exit_status.timed_out and not had_outage
        server_failure = self._log.find_server_failure()
        if isinstance(transcript, Transcript):
            server_failure = transcript.server_failure or server_failure
            transcript.server_failure = server_failure
        if self._budget.excess and not exit_status.stopped:
            return Finding(FindingKind.COMMAND_FAILED, self._budget.excess)
        if skill_failure := self._log.find_skill_failure():
            return Finding(FindingKind.UNTRUSTWORTHY, skill_failure)
        return judge_agent_run(exit_status, exit_finding, transcript, self._log.tail(), remedy, server_failure)


def _most_decisive(*findings: Finding | None) -> Finding | None:
    """Return the finding that would decide the outcome. A mere doubt must not turn a failure into `inconclusive`."""
    return min(filter(None, findings), key=lambda finding: finding.kind, default=None)


def _find_session_id(output: Path) -> str:
    """Return the first id of a conversation in an agent's output, or an empty string."""
    with output.open("rb") as file:
        for event in read_lines(file):
            if isinstance(event, dict) and (found := as_text(event.get("session_id") or event.get("thread_id"))):
                return found
    return ""


def _find_denied_call(transcript: Transcript, denied_kinds: tuple[str, ...]) -> Finding | None:
    """Return a finding if a tool of a denied kind has run. The eval then did not test what its config says."""
    calls = transcript.calls
    for call in range(len(calls) if denied_kinds else 0):
        if "subagent" in denied_kinds and call in calls.launchers:  # A skill with `context: fork` is such a call.
            reason = f"'deny' has subagent, but a sub-agent ran in call {call + 1} ({calls.names[call]})"
            return Finding(FindingKind.UNTRUSTWORTHY, reason)
        if calls.statuses[call] == "ok" and (kind := kind_of(transcript, call)) in denied_kinds:
            reason = f"'deny' has {kind}, but the agent's program let call {call + 1} ({calls.names[call]}) run"
            return Finding(FindingKind.UNTRUSTWORTHY, reason)
    return None
