"""What each event becomes on GitHub: a group for each job, then annotations, a step summary and a check run."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TextIO

from lanes import events
from lanes.ci.github.annotations import Annotation, annotations, within_step_limits
from lanes.ci.github.step_summary import append_summary
from lanes.ci.github.workflow_commands import WorkflowLog
from lanes.plan.request import Request
from lanes.report import summary
from lanes.report.log_tail import LogFollower
from lanes.report.sanitize import one_line
from lanes.report.styled_lines import labelled, paragraph
from lanes.results import GREEN, LOG, JobResult, RunResult

SHORTEST_MASK = 4  # the runner would hide every brace for a line of JSON that holds just one


class GitHubReporter:
    """Groups neither nest nor interleave, so a job's output is printed whole at its end, unless it runs alone."""

    def __init__(
        self, stream: TextIO, request: Request, environ: Mapping[str, str], secret_values: Iterable[str]
    ) -> None:
        self._log = WorkflowLog(stream)
        self._request = request
        self._environ = environ
        self._secret_values = secret_values
        self._folder = self._root = Path()
        self._one_at_a_time = False
        self._in_group: dict[str, LogFollower] = {}  # at most one job

    def handle(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                self._folder, self._root = event.folder, event.root
                self._one_at_a_time = 1 in (event.runnable, event.slots)
                self._add_masks()
            case events.JobStarted(name, log) if self._one_at_a_time and not self._in_group:
                self._open_group(name, log)
            case events.JobStarted(name):
                self._log.text([labelled("running", name)])
            case events.JobProgress(name, text, lasting=True):
                self._log.text(paragraph("", f"{name}: {text}"))
            case events.Tick():
                for follower in self._in_group.values():
                    self._log.text(follower.lines())
            case events.JobFinished(job):
                self._job_finished(job)
            case events.RunStopping(reason):
                self._log.text(paragraph("stopping", reason))
            case events.RunFinished(result, folder):
                self._run_finished(result, folder)

    def _add_masks(self) -> None:
        # A mask spells out its secret, and only a real runner takes that line out of the log.
        if self._environ.get("GITHUB_ACTIONS") == "true":
            lines = {line.strip() for value in self._secret_values for line in value.splitlines()}
            for line in sorted(line for line in lines if len(line) >= SHORTEST_MASK):
                self._log.command("add-mask", line)

    def _open_group(self, job: str, log: Path) -> None:
        self._log.command("group", one_line(job))
        self._in_group[job] = LogFollower(log)

    def _job_finished(self, job: JobResult) -> None:
        if summary.never_ran(job) and job.id not in self._in_group:
            return  # the summary has these, grouped by reason
        if not self._in_group:
            self._open_group(job.id, self._folder / job.dir / LOG)
        if follower := self._in_group.pop(job.id, None):
            self._log.text(follower.lines(final=True))
            self._log.command("endgroup")
        lines = list(summary.job_lines(job))
        if job.outcome not in GREEN:
            lines += [*summary.failed_tests(job), *summary.log_end(job, self._folder), *summary.rerun(job)]
        self._log.text(lines)

    def _run_finished(self, result: RunResult, folder: Path) -> None:
        if self._in_group:
            self._log.command("endgroup")
        if not self._request.for_merge:
            if path := self._environ.get("GITHUB_STEP_SUMMARY"):
                append_summary(Path(path), result, folder)
            workspace = Path(self._environ.get("GITHUB_WORKSPACE") or self._root)
            found = annotations(result, folder, self._root, workspace)
            checked = self._request.github_check and self._create_check(result, folder, found)
            for one in within_step_limits([one for one in found if not (checked and one.file)]):
                self._log.command(one.level, one.message, file=one.file, line=one.line, title=one.title)
        self._log.text(summary.summary(result, folder))
        self._log.resume_commands()

    def _create_check(self, result: RunResult, folder: Path, found: list[Annotation]) -> bool:
        from lanes.ci.github.check_run import NoCheck, create_check

        try:
            create_check(self._request, self._environ, result, folder, found)
        except NoCheck as cause:
            self._log.command("notice", f"{cause} The results are in the step summary.", title="No check run")
            return False
        return True
