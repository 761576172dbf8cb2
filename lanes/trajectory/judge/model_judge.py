"""Runs a job's `judge` on the transcript of an attempt."""

import glob
import os
import time

from msgspec.structs import replace

from lanes.engine.cancellation import Stopped
from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.exit_status import judge_exit
from lanes.engine.supervisor import Supervisor
from lanes.errors import LanesError
from lanes.outcome import Finding
from lanes.results import RuleResult
from lanes.system.filesystem import remove_tree
from lanes.trajectory.agents.agent_findings import judge_agent_run
from lanes.trajectory.agents.agent_process import find_in_checkout, job_cwd, process_for
from lanes.trajectory.agents.agent_vendor import AgentRequest
from lanes.trajectory.agents.log_excerpt import LogExcerpt
from lanes.trajectory.agents.plugin_transcript import plugin_formats
from lanes.trajectory.agents.transcript_files import JUDGE_FILE, TEXT_FILE
from lanes.trajectory.agents.usage import add_usage
from lanes.trajectory.agents.vendors import Vendor
from lanes.trajectory.display_text import preview, shorten
from lanes.trajectory.grade import Grade, GradedFile, Grader
from lanes.trajectory.judge.judge_home import JudgeHome
from lanes.trajectory.judge.judge_prompt import Judgement, judge_prompt, read_judgement
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.read_transcript import read_transcript

MAX_TRANSCRIPT_BYTES = 2_000_000  # This is more than a model's context holds.

_NAME = "judge"  # Reports show the verdict under this name.
_MAX_REASONS_LENGTH = 4_000
_ALL_TOOL_KINDS = ("shell", "write", "web", "subagent")


class ModelJudge:
    """The judge of one attempt.

    It works in an empty folder with a new home, so that no instruction, hook or setting that the agent has left behind
    reaches it. Create it before the agent starts, because it then takes the vendor's login and finds its program.
    """

    def __init__(self, supervisor: Supervisor) -> None:
        job = supervisor.job.definition
        assert job.judge
        self._supervisor = supervisor
        self._job = job
        self._settings = job.judge
        self._vendor = Vendor(job.judge.vendor)
        # In a container the agent can see the scratch folder, so it must not be able to guess this name.
        self._folder = supervisor.paths.scratch / f"judge-{os.urandom(4).hex()}"
        self._home = JudgeHome(supervisor, supervisor.executor.path(self._folder / "home"), self._vendor.login_files)
        self._program = self._find_program()
        self._program_before = self._program_version()

    def grade(self, grader: Grader, run_finding: Finding | None) -> GradedFile:
        """Return the judge's verdict as a test case. `run_finding` says what went wrong with the agent's run."""
        started = time.monotonic()
        transcript = grader.transcript
        if unusable := grader.unusable_transcript_grade:
            grade = unusable
        elif run_finding or transcript is None or transcript.is_cut_short:
            grade = Grade("inconclusive", "the judge was not asked, because the agent's run did not end well")
        elif doubt := transcript.server_failure or transcript.gap:
            grade = Grade("error", f"the judge was not asked, because the transcript cannot be trusted: {doubt}")
        else:
            judgement = self._judgement()
            grade = Grade(judgement.outcome, judgement.reasons)
        case = grader.case_for(grade, _NAME, "", time.monotonic() - started)
        reasons = shorten(case.message, _MAX_REASONS_LENGTH)
        if grade.outcome == "passed":  # JUnit keeps no message for a passed test.
            case = replace(case, message="", output=case.message)
        assert grade.outcome != "skipped"
        return GradedFile(
            case, grade.outcome, [RuleResult(assertion=_NAME, rule=_NAME, outcome=grade.outcome, message=reasons)]
        )

    def _judgement(self) -> Judgement:
        """Ask the judge about the transcript in the job's folder. It sees no secret, because that file is masked."""
        text_file = self._supervisor.paths.folder / TEXT_FILE
        if text_file.stat().st_size > MAX_TRANSCRIPT_BYTES:
            return Judgement("inconclusive", f"the transcript has more than a judge's {MAX_TRANSCRIPT_BYTES:,} bytes")
        if self._program_version() != self._program_before:
            return Judgement("inconclusive", "the judge was not asked, because its program changed while the agent ran")
        transcript_text = text_file.read_text("utf-8")
        try:
            answer = self._ask(judge_prompt(self._settings.rubric, transcript_text))
        finally:
            remove_tree(self._folder)
        if isinstance(answer, Judgement):
            return answer
        if "ok" in answer.calls.statuses:
            return Judgement("inconclusive", "the judge used a tool, so the transcript may have steered it")
        text = answer.final_text or ""
        unreadable = Judgement("inconclusive", f"the judge's answer has no single clear verdict: {preview(text, 500)}")
        return read_judgement(text, transcript_text) or unreadable

    def _ask(self, prompt: str) -> Transcript | Judgement:
        """Run the judge's program, and return its transcript. If it did not run well, return the job's grade."""
        supervisor = self._supervisor
        output = supervisor.paths.folder / JUDGE_FILE
        log = LogExcerpt(supervisor.output.log.path)
        supervisor.set_time_limit(self._job.timeout)
        [exit_status] = supervisor.execute(replace(self._process(prompt), stdout=output))
        if exit_status.stopped:
            raise Stopped
        answer: Transcript | str
        try:
            answer = read_transcript(output, name=JUDGE_FILE, preferred_formats=plugin_formats(self._vendor.name))
            if supervisor.output.result.cost_usd is None:
                answer.usage.cost_usd = None  # The judge's cost alone would pass for that of the whole job.
            add_usage(supervisor.output.result, answer)
        except LanesError as error:
            answer = str(error)
        exit_finding = judge_exit(exit_status, self._job.timeout)
        finding = judge_agent_run(exit_status, exit_finding, answer, log.tail(), self._vendor.login_remedy, "")
        if finding is None and isinstance(answer, Transcript):
            return answer
        return Judgement("inconclusive", f"the judge gave no verdict: {finding.reason if finding else answer}")

    def _process(self, prompt: str) -> ProcessSpec:
        """Prepare the judge's folder and home, and return its process."""
        supervisor = self._supervisor
        executor = supervisor.executor
        (self._folder / "work").mkdir(parents=True)
        executor.send(self._folder)
        request = AgentRequest(
            prompt=prompt,
            model=self._settings.model,
            program=self._program,
            args=self._settings.args,
            approve=False,
            in_container=not executor.sees_host_files,
            env=supervisor.env,
            deny=_ALL_TOOL_KINDS,
            is_judge=True,
        )
        command = self._vendor.command_for(request)
        # A job in the user's own home may rely on a login that cannot be copied, such as one in a keychain.
        if command.settings or self._job.has_empty_home or self._job.container:
            home_variables = self._home.create()
            command = self._vendor.command_for(replace(request, env=supervisor.env | home_variables))
            command = replace(command, env={**command.env, **home_variables})
            self._home.add_settings(command.settings)
        return process_for(supervisor, command, self._folder, cwd=executor.path(self._folder / "work"))

    def _program_version(self) -> list[str]:
        """Return a value that changes when the judge's `bin` does. That file may be within the agent's reach."""
        if self._program is None or "/" not in self._program:
            return []
        stamps = self._supervisor.executor.stamps([glob.escape(os.path.normpath(self._program))])
        return [stamp.digest or stamp.content for stamp in stamps.values()]

    def _find_program(self) -> str | None:
        """Return the judge's `bin`, in a form that works from any folder.

        A judge without a `bin` uses that of the job's agent, if both have the same vendor.
        """
        program = self._settings.bin
        if program is None and self._job.agent and self._job.agent.vendor == self._settings.vendor:
            program = self._job.agent.bin
        if program is None or "/" not in program or os.path.isabs(program):
            return program
        if path := find_in_checkout(self._supervisor, program):
            return str(path)
        return self._supervisor.executor.path(job_cwd(self._supervisor) / program)
