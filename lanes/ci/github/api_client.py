"""Sends requests to GitHub's API, for the check run and the pull request comment."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

import msgspec
import requests

from lanes.report.sanitize import one_line
from lanes.text import without_full_stop

TIMEOUT_SECONDS = 30
MAX_ATTEMPTS = 3
MAX_RETRY_DELAY_SECONDS = 60
REQUIRED_VARIABLES = ("GITHUB_TOKEN", "GITHUB_API_URL", "GITHUB_REPOSITORY", "GITHUB_SHA")

Answer = TypeVar("Answer")


class ApiError(Exception):
    """GitHub did not do what was asked. The message is shown as a notice, and never changes the run's outcome."""


class UnknownOutcomeError(ApiError):
    """A request got no usable answer, so it may or may not have taken effect."""


class _Resource(msgspec.Struct):
    """GitHub's answer to a request that creates or updates something."""

    id: int


class _GraphQLError(msgspec.Struct):
    message: str


class _GraphQLAnswer(msgspec.Struct):
    data: Any = None
    errors: list[_GraphQLError] = []


class ApiClient:
    """Sends requests about the repository that the workflow runs in. Every failure raises `ApiError`.

    The token goes only to the host of `GITHUB_API_URL`, because no redirect is followed and no URL is taken from an
    answer. `permission` is the one that the token needs for writing, such as "checks".
    """

    def __init__(
        self,
        environ: Mapping[str, str],
        permission: str,
        timeout: float = TIMEOUT_SECONDS,
        max_attempts: int = MAX_ATTEMPTS,
    ) -> None:
        if missing := [name for name in REQUIRED_VARIABLES if not environ.get(name, "").strip()]:
            raise ApiError(f"Set {', '.join(missing)} in the step's environment.")
        self._api_url = environ["GITHUB_API_URL"].rstrip("/")
        self._repository = environ["GITHUB_REPOSITORY"]
        self._token = environ["GITHUB_TOKEN"].strip()
        self._permission = permission
        self._timeout = timeout
        self._max_attempts = max_attempts

    def write(self, method: str, path: str, body: Mapping[str, Any]) -> int:
        """Create or update the resource at `path` below the repository in the REST API, and return its id."""
        return self._send(method, f"{self._api_url}/repos/{self._repository}/{path}", body, _Resource).id

    def query(self, query: str, variables: Mapping[str, Any], data_type: type[Answer]) -> Answer:
        """Run a GraphQL query, which also gets the repository's `$owner` and `$name`, and return its data."""
        owner, _, name = self._repository.partition("/")
        # GitHub Enterprise Server has its REST API at /api/v3, and its GraphQL API at /api/graphql.
        url = f"{self._api_url.removesuffix('/v3')}/graphql"
        body = {"query": query, "variables": {"owner": owner, "name": name, **variables}}
        answer = self._send("POST", url, body, _GraphQLAnswer)
        if answer.errors:
            raise ApiError(f"GitHub refused a query: {self._quote(answer.errors[0].message)}.")
        try:
            return msgspec.convert(answer.data, data_type, strict=False)
        except msgspec.ValidationError as error:
            raise _no_usable_answer(error) from error

    def _send(self, method: str, url: str, body: Mapping[str, Any], answer_type: type[Answer]) -> Answer:
        """Send a request, and return the decoded answer.

        The request is repeated only if a rate limit refused it. After any other failure it may have arrived, and
        repeating it could create a second comment, or show a check run's annotations twice.
        """
        try:
            response = self._request_with_deadline(method, url, body)
            delay = _rate_limit_delay(response)
            for _ in range(self._max_attempts - 1):
                if delay is None or delay > MAX_RETRY_DELAY_SECONDS:
                    break
                time.sleep(delay)
                response = self._request_with_deadline(method, url, body)
                delay = _rate_limit_delay(response)
            if response.status_code in (200, 201):
                return msgspec.json.decode(response.content, type=answer_type)
        except Exception as error:  # An exception that leaves a reporter fails the run, and no answer may cause that.
            raise _no_usable_answer(error) from error
        if response.status_code == 403 and delay is None:
            raise ApiError(
                f"GitHub refused the token (403): {self._quote(response.text)}. "
                f"It needs '{self._permission}: write', which a fork never gets."
            )
        error_type = UnknownOutcomeError if response.status_code >= 500 else ApiError
        raise error_type(f"GitHub answered {response.status_code}: {self._quote(response.text)}.")

    def _request_with_deadline(self, method: str, url: str, body: Mapping[str, Any]) -> requests.Response:
        """Return the response, or raise `TimeoutError` if it is not complete in time.

        The timeout of `requests` starts again with each byte, so a slow server could hold the step until GitHub
        cancels it: https://requests.readthedocs.io/en/latest/user/quickstart/#timeouts
        A thread is safe here, because the engine forks no more jobs once the run has finished.
        """
        response: Future[requests.Response] = Future()

        def request() -> None:
            try:
                response.set_result(self._request(method, url, body))
            except Exception as error:
                response.set_exception(error)

        threading.Thread(target=request, daemon=True).start()
        return response.result(self._timeout)

    def _request(self, method: str, url: str, body: Mapping[str, Any]) -> requests.Response:
        return requests.request(
            method,
            url,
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

    def _quote(self, answer: str) -> str:
        """Return the start of the server's text. The token is masked first, because the cut could split it."""
        return without_full_stop(one_line(answer.replace(self._token, "***"), 300))


def _no_usable_answer(error: Exception) -> UnknownOutcomeError:
    # The error's text is left out, because it may quote the header that holds the token.
    return UnknownOutcomeError(f"GitHub gave no usable answer ({type(error).__name__}).")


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
