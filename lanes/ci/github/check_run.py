"""Creates a GitHub check run for `--github-check`. A check run can show far more annotations than a step can."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import requests

from lanes.ci.github.annotations import Annotation
from lanes.ci.github.step_summary import render_summary
from lanes.plan.request import Request
from lanes.report.sanitize import one_line
from lanes.report.summary import describe_jobs, describe_tests
from lanes.results import RunResult

# The Checks API sets these two limits: https://docs.github.com/en/rest/checks/runs#create-a-check-run
MAX_SUMMARY_BYTES = 65_535
MAX_ANNOTATIONS_PER_REQUEST = 50

MAX_NAME_LENGTH = 200
MAX_ATTEMPTS = 3
MAX_RETRY_DELAY_SECONDS = 60
REQUIRED_VARIABLES = ("GITHUB_TOKEN", "GITHUB_API_URL", "GITHUB_REPOSITORY", "GITHUB_SHA")


class CheckRunError(Exception):
    """The check run could not be created. The message is shown as a notice, and never changes the run's outcome."""


def create_check_run(
    request: Request, environ: Mapping[str, str], result: RunResult, folder: Path, annotations: list[Annotation]
) -> None:
    """Create a completed check run with the run's summary, and with those annotations that have a file.

    If a signal stopped the run, SIGKILL may be only seconds away. Then a single request is sent, with a short timeout
    and only the first 50 annotations.
    """
    if missing := [name for name in REQUIRED_VARIABLES if not environ.get(name)]:
        raise CheckRunError(f"Set {', '.join(missing)} for --github-check.")
    was_stopped = result.signal is not None
    if was_stopped:
        client = _ChecksClient(environ, timeout=1, max_attempts=1)
    else:
        client = _ChecksClient(environ, timeout=30, max_attempts=MAX_ATTEMPTS)
    output = {"title": _title(result), "summary": render_summary(result, folder, MAX_SUMMARY_BYTES)}
    payloads = [_annotation_payload(annotation) for annotation in annotations if annotation.file]
    check_run = {
        "name": _check_name(request),
        "head_sha": _head_commit(environ),
        "conclusion": _conclusion(result),
        "output": output | {"annotations": payloads[:MAX_ANNOTATIONS_PER_REQUEST]},
    }
    check_run_id = client.send("POST", "", check_run)
    if was_stopped:
        return
    for start in range(MAX_ANNOTATIONS_PER_REQUEST, len(payloads), MAX_ANNOTATIONS_PER_REQUEST):
        batch = payloads[start : start + MAX_ANNOTATIONS_PER_REQUEST]
        client.send("PATCH", f"/{check_run_id}", {"output": output | {"annotations": batch}})


class _ChecksClient:
    """Sends requests to the `check-runs` endpoint of the repository that the workflow runs in."""

    def __init__(self, environ: Mapping[str, str], timeout: float, max_attempts: int) -> None:
        self._url = f"{environ['GITHUB_API_URL']}/repos/{environ['GITHUB_REPOSITORY']}/check-runs"
        self._token = environ["GITHUB_TOKEN"].strip()
        self._timeout = timeout
        self._max_attempts = max_attempts

    def send(self, method: str, path: str, body: Mapping[str, Any]) -> int:
        """Create or update a check run, and return its id. Raise `CheckRunError` if that fails.

        A request is retried only if a rate limit refused it. An update appends its annotations, so repeating one
        that may have arrived would show them twice.
        """
        try:
            response = self._request(method, path, body)
            for _ in range(self._max_attempts - 1):
                delay = _rate_limit_delay(response)
                if delay is None or delay > MAX_RETRY_DELAY_SECONDS:
                    break
                time.sleep(delay)
                response = self._request(method, path, body)
            if response.status_code in (200, 201):
                return int(response.json()["id"])
        except (requests.RequestException, ValueError, LookupError, TypeError) as error:
            # The error's text is left out, because it may quote the header that holds the token.
            raise CheckRunError(f"The Checks API gave no usable answer ({type(error).__name__}).") from error
        if response.status_code == 403 and _rate_limit_delay(response) is None:
            raise CheckRunError(
                "The token may not write checks (403). It needs 'checks: write', which a fork never gets."
            )
        # The token is masked here, because the reporter prints this text itself, and cutting it could split the token.
        answer = one_line(response.text.replace(self._token, "***"), 300)
        raise CheckRunError(f"The Checks API answered {response.status_code}: {answer}.")

    def _request(self, method: str, path: str, body: Mapping[str, Any]) -> requests.Response:
        return requests.request(
            method,
            self._url + path,
            json=body,
            headers={"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"},
            # An entry in ~/.netrc would replace a token in `headers`: https://github.com/psf/requests/issues/3929
            auth=self._authorize,
            timeout=self._timeout,
            allow_redirects=False,
        )

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def _rate_limit_delay(response: requests.Response) -> float | None:
    """Return how many seconds a rate-limit response asks the client to wait, or None for any other response.

    See https://docs.github.com/en/rest/using-the-rest-api/rate-limits-for-the-rest-api#exceeding-the-rate-limit
    """
    if response.status_code not in (403, 429):
        return None
    if "retry-after" in response.headers:
        return float(response.headers["retry-after"])
    if response.headers.get("x-ratelimit-remaining") == "0":
        return max(0, float(response.headers["x-ratelimit-reset"]) - time.time())
    if response.status_code == 429 or "rate limit" in response.text:
        return MAX_RETRY_DELAY_SECONDS
    return None


def _title(result: RunResult) -> str:
    """Return the line that GitHub shows beside the check's name, such as "12 passed, 87% covered"."""
    title = describe_tests(result.tests) or describe_jobs(result.jobs) or result.outcome
    if result.coverage and not result.coverage.partial:
        title += f", {result.coverage.display}% covered"
    return title


def _check_name(request: Request) -> str:
    """Return the check run's name, such as "Lanes main 2/3".

    GitHub shows only the newest check run of each name, so every lane and shard of a pipeline needs its own name.
    """
    words = ["Lanes", *request.targets]
    if request.shard:
        index, total = request.shard
        words.append(f"{index}/{total}")
    return one_line(" ".join(words), MAX_NAME_LENGTH)


def _head_commit(environ: Mapping[str, str]) -> str:
    """Return the commit to attach the check run to: the head of the pull request if there is one, or `GITHUB_SHA`.

    For a pull request, `GITHUB_SHA` is a temporary merge commit, where nobody would see the check run:
    https://docs.github.com/en/actions/reference/workflows-and-actions/events-that-trigger-workflows#pull_request
    """
    try:
        event = json.loads(Path(environ["GITHUB_EVENT_PATH"]).read_bytes())
        return str(event["pull_request"]["head"]["sha"])
    except (OSError, ValueError, LookupError, TypeError):
        return environ["GITHUB_SHA"]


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
