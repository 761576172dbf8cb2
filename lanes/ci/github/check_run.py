"""Creates a GitHub check run for `--github-check`. A check run can show far more annotations than a step can."""

from collections.abc import Mapping
from pathlib import Path

from lanes.ci.github.annotations import Annotation
from lanes.ci.github.api_client import ApiClient
from lanes.ci.github.event_payload import read_pull_request
from lanes.ci.github.step_summary import render_summary
from lanes.plan.request import Request
from lanes.report.sanitize import one_line
from lanes.report.summary import describe_jobs, describe_tests
from lanes.results import RunResult
from lanes.system import OS

# The Checks API sets these two limits: https://docs.github.com/en/rest/checks/runs#create-a-check-run
MAX_SUMMARY_BYTES = 65_535
MAX_ANNOTATIONS_PER_REQUEST = 50

MAX_NAME_LENGTH = 200


def create_check_run(
    request: Request, environ: Mapping[str, str], result: RunResult, folder: Path, annotations: list[Annotation]
) -> None:
    """Create a completed check run with the run's summary, and with those annotations that have a file.

    If a signal stopped the run, SIGKILL may be only seconds away. Then a single request is sent, with a short timeout
    and only the first 50 annotations. A failure raises `ApiError`.
    """
    was_stopped = result.signal is not None
    client = ApiClient(environ, "checks", timeout=1, max_attempts=1) if was_stopped else ApiClient(environ, "checks")
    output = {"title": _title(result), "summary": render_summary(result, folder, MAX_SUMMARY_BYTES)}
    payloads = [_annotation_payload(annotation) for annotation in annotations if annotation.file]
    check_run = {
        "name": _check_name(request),
        "head_sha": _head_commit(environ),
        "conclusion": _conclusion(result),
        "output": output | {"annotations": payloads[:MAX_ANNOTATIONS_PER_REQUEST]},
    }
    check_run_id = client.write("POST", "check-runs", check_run)
    if was_stopped:
        return
    for start in range(MAX_ANNOTATIONS_PER_REQUEST, len(payloads), MAX_ANNOTATIONS_PER_REQUEST):
        batch = payloads[start : start + MAX_ANNOTATIONS_PER_REQUEST]
        client.write("PATCH", f"check-runs/{check_run_id}", {"output": output | {"annotations": batch}})


def _title(result: RunResult) -> str:
    """Return the line that GitHub shows beside the check's name, such as "12 passed, 87% covered"."""
    title = describe_tests(result.tests) or describe_jobs(result.jobs) or result.outcome
    if result.coverage and not result.coverage.partial:
        title += f", {result.coverage.display}% covered"
    return title


def _check_name(request: Request) -> str:
    """Return the check run's name, such as "Lanes main 2/3".

    GitHub shows only the newest check run of each name, so a pass must not have the name of another machine's failure.
    """
    words = ["Lanes", *request.targets]
    words += [f"{name}={value}" for name, values in request.matrix.items() for value in values]
    words += request.pythons
    if OS != "linux":
        words.append(OS)
    if request.shard:
        index, total = request.shard
        words.append(f"{index}/{total}")
    return one_line(" ".join(words), MAX_NAME_LENGTH)


def _head_commit(environ: Mapping[str, str]) -> str:
    """Return the commit to attach the check run to: the head of the pull request if there is one, or `GITHUB_SHA`.

    For a pull request, `GITHUB_SHA` is a temporary merge commit, where nobody would see the check run:
    https://docs.github.com/en/actions/reference/workflows-and-actions/events-that-trigger-workflows#pull_request
    """
    pull_request = read_pull_request(environ)
    return pull_request.head.sha if pull_request else environ["GITHUB_SHA"]


def _conclusion(result: RunResult) -> str:
    """Return the check run's `conclusion` for the run: "success", "cancelled" or "failure"."""
    if result.exit_code == 0:
        return "success"
    if result.outcome == "cancelled":
        return "cancelled"
    return "failure"


def _annotation_payload(annotation: Annotation) -> dict[str, object]:
    return {
        "path": annotation.file,
        "start_line": annotation.line,
        "end_line": annotation.line,
        "annotation_level": "failure" if annotation.level == "error" else annotation.level,
        "title": annotation.title,
        "message": annotation.message,
    }
