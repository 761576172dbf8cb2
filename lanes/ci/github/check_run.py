"""A check run, which shows more annotations than a step may."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import requests

from lanes.ci.github.annotations import Annotation
from lanes.ci.github.step_summary import render
from lanes.plan.request import Request
from lanes.report.sanitize import one_line
from lanes.report.summary import describe_jobs, describe_tests
from lanes.results import RunResult

LARGEST_SUMMARY = 65_535  # bytes
MAX_IN_A_REQUEST = 50
MAX_WAIT = 60
TRIES = 3
NEEDED = ("GITHUB_TOKEN", "GITHUB_API_URL", "GITHUB_REPOSITORY", "GITHUB_SHA")


class NoCheck(Exception):
    """The message says why, in sentences. It never changes the verdict."""


def create_check(
    request: Request, environ: Mapping[str, str], result: RunResult, folder: Path, found: list[Annotation]
) -> None:
    if missing := [name for name in NEEDED if not environ.get(name)]:
        raise NoCheck(f"Set {', '.join(missing)} for --github-check.")
    api = _Api(environ, hurried=result.signal is not None)
    totals = describe_tests(result.tests) or describe_jobs(result.jobs)
    output = {"title": totals or result.outcome, "summary": render(result, folder, LARGEST_SUMMARY)}
    located = [_annotation(one) for one in found if one.file]
    check = {"name": _name(request), "head_sha": _head(environ), "conclusion": _conclusion(result)}
    created = api.send("POST", "", check | {"output": output | {"annotations": located[:MAX_IN_A_REQUEST]}})
    for start in () if api.hurried else range(MAX_IN_A_REQUEST, len(located), MAX_IN_A_REQUEST):
        more = located[start : start + MAX_IN_A_REQUEST]
        api.send("PATCH", f"/{created}", {"output": output | {"annotations": more}})


class _Api:
    def __init__(self, environ: Mapping[str, str], hurried: bool) -> None:
        self._url = f"{environ['GITHUB_API_URL']}/repos/{environ['GITHUB_REPOSITORY']}/check-runs"
        self._token = environ["GITHUB_TOKEN"].strip()
        self.hurried = hurried  # the run was stopped, and a kill is seconds away

    def send(self, method: str, path: str, body: Mapping[str, Any]) -> int:
        """The check run's id. Only a refusal is tried again: an update appends, so repeating one doubles it."""
        try:
            response = self._request(method, path, body)
            for _ in range(0 if self.hurried else TRIES - 1):
                if (seconds := _wait_asked_for(response)) is None or seconds > MAX_WAIT:
                    break
                time.sleep(seconds)
                response = self._request(method, path, body)
            if response.status_code in (200, 201):
                return int(response.json()["id"])
        except (requests.RequestException, ValueError, LookupError, TypeError) as error:
            # Its text may quote a header, and so the token.
            raise NoCheck(f"The Checks API gave no usable answer ({type(error).__name__}).") from error
        if response.status_code == 403 and _wait_asked_for(response) is None:
            raise NoCheck("The token may not write checks (403). It needs 'checks: write', which a fork never gets.")
        said = one_line(response.text.replace(self._token, "***"), 300)
        raise NoCheck(f"The Checks API answered {response.status_code}: {said}.")

    def _request(self, method: str, path: str, body: Mapping[str, Any]) -> requests.Response:
        return requests.request(
            method,
            self._url + path,
            json=body,
            headers={"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"},
            auth=self._authorize,  # a plain header would lose to ~/.netrc
            timeout=1 if self.hurried else 30,
            allow_redirects=False,
        )

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def _wait_asked_for(response: requests.Response) -> float | None:
    """In seconds, where the answer is a rate limit."""
    if response.status_code not in (403, 429):
        return None
    if "retry-after" in response.headers:
        return float(response.headers["retry-after"])
    if response.headers.get("x-ratelimit-remaining") == "0":
        return max(0, float(response.headers["x-ratelimit-reset"]) - time.time())
    return MAX_WAIT if response.status_code == 429 or "rate limit" in response.text else None


def _name(request: Request) -> str:
    """GitHub shows only the newest check of a name, so each part of a pipeline needs its own."""
    shard = ["{}/{}".format(*request.shard)] if request.shard else []
    return one_line(" ".join(["Lanes", *request.targets, *shard]), 200)


def _head(environ: Mapping[str, str]) -> str:
    """For a pull request, GITHUB_SHA is a merge commit that nobody looks at."""
    try:
        return str(json.loads(Path(environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]["head"]["sha"])
    except (OSError, ValueError, LookupError, TypeError):
        return environ["GITHUB_SHA"]


def _conclusion(result: RunResult) -> str:
    if result.exit_code == 0:
        return "success"
    return "cancelled" if result.outcome == "cancelled" else "failure"


def _annotation(one: Annotation) -> dict[str, object]:
    return {
        "path": one.file,
        "start_line": one.line,
        "end_line": one.line,
        "annotation_level": "failure" if one.level == "error" else one.level,
        "title": one.title,
        "message": one.message,
    }
