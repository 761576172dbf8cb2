"""Reports a run on GitHub Actions: a log group for each job, then a summary, annotations, a check run and a comment."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TextIO

from lanes import events
from lanes.ci.github.annotations import Annotation, build_annotations, within_step_limits
from lanes.ci.github.step_summary import append_summary
from lanes.ci.github.workflow_commands import WorkflowLog
from lanes.plan.request import Request
from lanes.report import summary
from lanes.report.failure_details import FailureDetails
from lanes.report.log_tail import LogFollower
from lanes.report.sanitize import one_line
from lanes.report.styled_lines import labelled_line, labelled_paragraph
from lanes.results import GREEN, LOG, JobResult, RunResult

# Shorter lines of a secret get no mask. Otherwise a JSON secret with "{" on a line of its own would hide every brace.
MIN_MASK_LENGTH = 4


class GitHubReporter:
    """Writes the events of a run to the log of a workflow step, with each job's output in a collapsible group.

    Groups cannot nest or interleave. So output is streamed only when jobs run one at a time, and is otherwise printed
    when its job finishes.
    """

    def __init__(
        self, stream: TextIO, request: Request, environ: Mapping[str, str], secret_lines: Iterable[str]
    ) -> None:
        self._log = WorkflowLog(stream)
        self._request = request
        self._environ = environ
        self._secret_lines = secret_lines
        self._run_folder = Path()
        self._project_root = Path()
        self._one_at_a_time = False
        self._open_groups: dict[str, LogFollower] = {}  # The keys are job ids, and there is never more than one.
        self._failure_details = FailureDetails()

    def handle(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                self._run_folder = event.folder
                self._project_root = event.root
                self._one_at_a_time = event.runnable == 1 or event.slots == 1
                self._add_masks()
            case events.JobStarted(job_id, log) if self._one_at_a_time and not self._open_groups:
                self._open_group(job_id, log)
            case events.JobStarted(job_id):
                self._log.write_lines([labelled_line("running", job_id)])
            case events.JobProgress(job_id, text, lasting=True):
                self._log.write_lines(labelled_paragraph("", f"{job_id}: {text}"))
            case events.JobsWaiting(text):
                self._log.write_lines(labelled_paragraph("waiting", text))
            case events.Tick():
                for follower in self._open_groups.values():
                    self._log.write_lines(follower.read_new_lines())
            case events.JobFinished(job):
                self._on_job_finished(job)
            case events.RunStopping(reason):
                self._log.write_lines(labelled_paragraph("stopping", reason))
            case events.RunFinished(result, folder):
                self._on_run_finished(result, folder)

    def _add_masks(self) -> None:
        """Tell GitHub's runner to hide each line of each secret for the rest of the workflow job.

        See https://docs.github.com/en/actions/reference/workflows-and-actions/workflow-commands#masking-a-value-in-a-log
        """
        if self._environ.get("GITHUB_ACTIONS") != "true":
            return  # The command contains the secret, and only a real runner removes that line from the log.
        for line in self._secret_lines:
            if len(line) >= MIN_MASK_LENGTH:
                self._log.command("add-mask", line)

    def _open_group(self, job_id: str, log: Path) -> None:
        self._log.command("group", one_line(job_id))
        self._open_groups[job_id] = LogFollower(log)

    def _on_job_finished(self, job: JobResult) -> None:
        """Print the rest of the job's log in its group, then the outcome and any failure details below the group."""
        if summary.never_ran(job) and job.id not in self._open_groups:
            return  # The run's summary lists these jobs, grouped by reason.
        if not self._open_groups:
            self._open_group(job.id, self._run_folder / job.dir / LOG)
        if follower := self._open_groups.pop(job.id, None):
            self._log.write_lines(follower.read_new_lines(final=True))
            self._log.command("endgroup")
        lines = list(summary.job_outcome_lines(job))
        if job.outcome not in GREEN:
            lines += self._failure_details.lines(job, self._run_folder, with_log=True)
        self._log.write_lines(lines)

    def _on_run_finished(self, result: RunResult, folder: Path) -> None:
        if self._open_groups:
            self._log.command("endgroup")
        if not self._request.for_merge:  # Otherwise the later `lanes merge` writes the summary and annotations.
            if summary_path := self._environ.get("GITHUB_STEP_SUMMARY"):
                append_summary(Path(summary_path), result, folder)
            self._send_annotations(result, folder)
        self._log.write_lines(summary.run_summary_lines(result, folder))
        if self._request.github_comment and not self._request.for_merge:
            self._try_write_comment(result, folder)
        self._log.resume_commands()

    def _send_annotations(self, result: RunResult, folder: Path) -> None:
        """Report the run's annotations to GitHub, as workflow commands in the step's log.

        With `--github-check`, those that have a file go to a check run instead, unless creating the check run fails.
        """
        workspace = Path(self._environ.get("GITHUB_WORKSPACE") or self._project_root)
        annotations = build_annotations(result, folder, self._project_root, workspace)
        if self._request.github_check and self._try_create_check_run(result, folder, annotations):
            # A check run takes only the annotations that have a file.
            annotations = [annotation for annotation in annotations if not annotation.file]
        for annotation in within_step_limits(annotations):
            self._log.command(
                annotation.level, annotation.message, file=annotation.file, line=annotation.line, title=annotation.title
            )

    def _try_create_check_run(self, result: RunResult, folder: Path, annotations: list[Annotation]) -> bool:
        """Create the check run and return True, or write a notice that says why that failed and return False."""
        from lanes.ci.github.api_client import ApiError
        from lanes.ci.github.check_run import create_check_run

        try:
            create_check_run(self._request, self._environ, result, folder, annotations)
        except ApiError as error:
            self._write_notice("No check run", error)
            return False
        return True

    def _try_write_comment(self, result: RunResult, folder: Path) -> None:
        """Create or update the pull request's comment, or write a notice that says why that failed."""
        from lanes.ci.github.api_client import ApiError
        from lanes.ci.github.pull_request_comment import write_comment

        try:
            outcome = write_comment(self._request, self._environ, result, folder)
        except ApiError as error:
            self._write_notice("No pull request comment", error)
        else:
            self._log.write_lines(labelled_paragraph("comment", outcome))

    def _write_notice(self, title: str, error: Exception) -> None:
        self._log.command("notice", f"{error} The results are in the step summary.", title=title)
