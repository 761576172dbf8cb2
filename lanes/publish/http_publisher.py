"""One PUT for each file, as Artifactory and Nexus take them."""

import hashlib
import math
import mimetypes
import os
import time
from base64 import b64encode
from pathlib import Path
from urllib.parse import quote, urlsplit

import requests

from lanes.errors import LanesError

PAUSES = (0.5, 2.0)  # seconds before the second and the third try
CONNECT_SECONDS = 10.0
SILENT_SECONDS = 60.0

_MAX_RETRY_AFTER = 30
_PASSING_TROUBLE = frozenset({408, 425, 429, 500, 502, 503, 504})
_MAY_MEAN_EXISTS = frozenset({400, 403, 405, 409})


class HttpPublisher:
    def __init__(self, url: str, token: str, seconds: float = math.inf) -> None:
        self._url = urlsplit(url)
        self._deadline = time.monotonic() + seconds
        self._session = requests.Session()
        if token:
            self._session.auth = _Token(token)

    def close(self) -> None:
        self._session.close()

    def put(self, name: str, file: Path) -> None:
        url = self._url._replace(path=f"{self._url.path.rstrip('/')}/{quote(name)}").geturl()
        with file.open("rb") as content:
            checksum = hashlib.file_digest(content, "sha256").hexdigest()
        for pause in (*PAUSES, None):
            try:
                return self._put_once(url, file, checksum)
            except _TryAgain as trouble:
                if pause is None or (wait := max(pause, trouble.seconds)) >= self._deadline - time.monotonic():
                    raise LanesError(str(trouble)) from None
                time.sleep(wait)
        return None

    def _put_once(self, url: str, file: Path, checksum: str) -> None:
        kind = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
        headers = {"Content-Type": kind, "X-Checksum-Sha256": checksum}
        try:
            with file.open("rb") as content:
                # Given an empty file, requests would send chunks with no length, which some servers refuse.
                body = content if file.stat().st_size else b""
                reply = self._session.put(
                    url, body, headers=headers, timeout=self._timeout(), allow_redirects=False, stream=True
                )
            reply.close()
            if 200 <= reply.status_code < 300 or (reply.status_code in _MAY_MEAN_EXISTS and self._has(url, checksum)):
                return
        except requests.exceptions.SSLError as error:
            raise LanesError(f"{cause(error)}; for a private authority, set REQUESTS_CA_BUNDLE") from None
        except requests.RequestException as error:
            raise _TryAgain(cause(error)) from None
        raise _refusal(reply)

    def _has(self, url: str, checksum: str) -> bool:
        """A store that forbids overwriting refuses a file that an earlier try has delivered."""
        with self._session.get(url, timeout=self._timeout(), allow_redirects=False, stream=True) as reply:
            if reply.status_code != 200:
                return False
            stored = hashlib.sha256()
            for chunk in reply.iter_content(1 << 20):
                stored.update(chunk)
        return stored.hexdigest() == checksum

    def _timeout(self) -> tuple[float, float]:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise LanesError("the run was stopped, and no time was left")
        return min(CONNECT_SECONDS, left), min(SILENT_SECONDS, left)


def cause(error: BaseException) -> str:
    """The few words at the bottom of requests' chain of errors. A stop that came before them is no cause."""
    while isinstance(inner := error.__cause__ or error.__context__, Exception):
        error = inner
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


class _Token(requests.auth.AuthBase):
    """A plain header would be replaced by the login in ~/.netrc."""

    def __init__(self, token: str) -> None:
        if ":" not in token and not (token.isascii() and token.isprintable()):
            raise LanesError("the token has a line break or a character outside ASCII in it")
        self._header = f"Basic {b64encode(os.fsencode(token)).decode()}" if ":" in token else f"Bearer {token}"

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = self._header
        return request


class _TryAgain(Exception):
    def __init__(self, why: str, seconds: float = 0) -> None:
        super().__init__(why)
        self.seconds = seconds


def _refusal(reply: requests.Response) -> Exception:
    answer = f"the server answered {reply.status_code} {reply.reason}".rstrip()
    if reply.status_code in _PASSING_TROUBLE:
        asked = reply.headers.get("Retry-After", "")
        return _TryAgain(answer, min(int(asked), _MAX_RETRY_AFTER) if asked.isdecimal() else 0)
    if reply.is_redirect:
        elsewhere = reply.headers["Location"].partition("?")[0]
        return LanesError(f"{answer}, to {elsewhere}; Lanes follows no redirect, so give the final address in 'to'")
    if reply.status_code in (401, 403):
        return LanesError(f"{answer}; check the token and its right to write there")
    return LanesError(answer)
