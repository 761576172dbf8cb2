"""Publishes with one HTTP PUT for each file, which is what Artifactory and Nexus accept."""

import hashlib
import os
import threading
import time
from base64 import b64encode
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import requests
from requests.adapters import HTTPAdapter

from lanes.errors import LanesError
from lanes.publish.publisher import PublishTarget
from lanes.publish.transfer_settings import CONNECT_SECONDS, PAUSES, SILENT_SECONDS, content_type
from lanes.system.error_causes import describe_cause, root_cause

_BLOCK_BYTES = 2**20
_MAX_RETRY_AFTER = 30
_OVERLOADED_STATUSES = frozenset({429, 503})
_TEMPORARY_STATUSES = frozenset({408, 425, 429, 500, 502, 503, 504})
_OVERWRITE_REFUSED_STATUSES = frozenset({400, 403, 405, 409})


class HttpPublisher:
    """The publisher for `http://` and `https://` URLs. It tries a file up to three times, and follows no redirect.

    Several threads may call `put` at once. Each request takes an open connection if one is free.
    """

    def __init__(self, target: PublishTarget) -> None:
        self._url = urlsplit(target.url)
        self._deadline = time.monotonic() + target.seconds
        self._session = requests.Session()
        adapter = HTTPAdapter(pool_maxsize=target.parallel)
        # urllib3 would send 16 kB at a time, which is much slower for a large file.
        adapter.poolmanager.connection_pool_kw["blocksize"] = _BLOCK_BYTES
        self._session.mount(f"{self._url.scheme}://", adapter)
        # Once the server has said that it is overloaded, each attempt takes the lock, so they go one at a time.
        self._is_overloaded = False
        self._one_at_a_time = threading.Lock()
        if target.token:
            self._session.auth = _TokenAuth(target.token)

    def close(self) -> None:
        self._session.close()

    def put(self, name: str, file: Path) -> None:
        """Upload the file, and try again after a temporary failure. Raise `LanesError` if it is not stored."""
        url = self._url._replace(path=f"{self._url.path.rstrip('/')}/{quote(name)}").geturl()
        with file.open("rb") as content:
            checksum = hashlib.file_digest(content, "sha256").hexdigest()
        for pause in (*PAUSES, None):
            try:
                with self._turn():
                    return self._put_once(url, file, checksum)
            except _TemporaryFailure as failure:
                wait = max(pause or 0, failure.retry_after)
                if pause is None or time.monotonic() + wait >= self._deadline:
                    raise LanesError(str(failure)) from None
                time.sleep(wait)
        return None

    def _turn(self) -> AbstractContextManager[object]:
        return self._one_at_a_time if self._is_overloaded else nullcontext()

    def _put_once(self, url: str, file: Path, checksum: str) -> None:
        """Make one attempt. Raise `_TemporaryFailure` if another may succeed, and `LanesError` if it cannot."""
        headers = {"Content-Type": content_type(file), "X-Checksum-Sha256": checksum}
        try:
            with file.open("rb") as content:
                # Given an empty file, requests would send chunks with no length, which some servers refuse:
                # https://github.com/psf/requests/issues/6294
                body = content if file.stat().st_size else b""
                reply = self._session.put(
                    url, body, headers=headers, timeout=self._timeout(), allow_redirects=False, stream=True
                )
            _release_connection(reply)
            if reply.status_code in _OVERLOADED_STATUSES:
                self._is_overloaded = True
            if 200 <= reply.status_code < 300:
                return
            if reply.status_code in _OVERWRITE_REFUSED_STATUSES and self._is_stored(url, checksum):
                return
        except requests.exceptions.SSLError as error:
            raise LanesError(
                f"{describe_request_error(error)}; for a private authority, set REQUESTS_CA_BUNDLE"
            ) from None
        except requests.RequestException as error:
            raise _TemporaryFailure(describe_request_error(error)) from None
        raise _error_for(reply)

    def _is_stored(self, url: str, checksum: str) -> bool:
        """Return whether the server already has this content at `url`.

        A server that forbids overwriting refuses a file that an earlier attempt delivered, and that is no failure.
        """
        with self._session.get(url, timeout=self._timeout(), allow_redirects=False, stream=True) as reply:
            if reply.status_code != 200:
                return False
            stored = hashlib.sha256()
            for chunk in reply.iter_content(_BLOCK_BYTES):
                stored.update(chunk)
        return stored.hexdigest() == checksum

    def _timeout(self) -> tuple[float, float]:
        """Return the connect and read timeouts, cut to the time left for publishing. Raise `LanesError` if none is."""
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise LanesError("the run was stopped, and no time was left")
        return min(CONNECT_SECONDS, left), min(SILENT_SECONDS, left)


def _release_connection(reply: requests.Response) -> None:
    """Read and discard the reply's body, because only then can another request use its connection.

    The connection is closed instead if the body is huge, or if nothing but the end of the connection marks its end.
    """
    with reply, suppress(requests.RequestException):
        if reply.raw.chunked or reply.raw.length_remaining is not None:
            received = 0
            for chunk in reply.iter_content(_BLOCK_BYTES):
                received += len(chunk)
                if received > _BLOCK_BYTES:
                    break


def describe_request_error(error: BaseException) -> str:
    """Return a few words that say why a request failed, taken from the innermost of its chained exceptions."""
    if isinstance(root_cause(error), TimeoutError):
        return "no answer in time"
    return describe_cause(error)


class _TokenAuth(requests.auth.AuthBase):
    """Sends `user:password` as basic authentication, and any other token as a bearer token.

    This is not a plain header, because requests would replace that with a login from ~/.netrc:
    https://github.com/psf/requests/issues/3929
    """

    def __init__(self, token: str) -> None:
        if ":" in token:
            self._header = f"Basic {b64encode(os.fsencode(token)).decode()}"
        elif token.isascii() and token.isprintable():
            self._header = f"Bearer {token}"
        else:
            raise LanesError("the token has a line break or a character outside ASCII in it")

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = self._header
        return request


class _TemporaryFailure(Exception):
    """A failure that is worth another attempt. `retry_after` is how many seconds the server asked to wait."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


def _error_for(reply: requests.Response) -> Exception:
    """Return the exception to raise for a reply that refused the file."""
    answer = f"the server answered {reply.status_code} {reply.reason}".rstrip()
    if reply.status_code in _TEMPORARY_STATUSES:
        retry_after = reply.headers.get("Retry-After", "")
        seconds = int(retry_after) if retry_after.isdecimal() else 0
        return _TemporaryFailure(answer, min(seconds, _MAX_RETRY_AFTER))
    if reply.is_redirect:
        elsewhere = reply.headers["Location"].partition("?")[0]
        return LanesError(f"{answer}, to {elsewhere}; Lanes follows no redirect, so give the final address in 'to'")
    if reply.status_code in (401, 403):
        return LanesError(f"{answer}; check the token and its right to write there")
    return LanesError(answer)
