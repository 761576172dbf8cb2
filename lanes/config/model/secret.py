"""Secrets, requirements and publishing."""

import re
from typing import Annotated, Literal

from lanes.config.model.field_types import Section, Size, Variable

IfMissing = Literal["fail", "skip", "run"]


class Secret(Section, frozen=True, kw_only=True):
    shorthand = "name"
    name: Annotated[Variable, "The variable that holds it."]
    if_missing: Annotated[IfMissing, "What happens to the job when it is unset or empty."] = "fail"


class Require(Section, frozen=True, kw_only=True):
    disk: Annotated[Size | None, "Free space, where the project is."] = None
    commands: Annotated[tuple[str, ...], "Programs on the PATH."] = ()
    http: Annotated[tuple[str, ...], "URLs that must answer, with a status below 500."] = ()

    def __post_init__(self) -> None:
        for url in self.http:
            _check_http_url("http", url)


class Publish(Section, frozen=True, kw_only=True):
    shorthand = "to"
    to: Annotated[str, "A folder, or a URL that takes one HTTP PUT for each file."]
    token: Annotated[Variable | None, "The variable that holds the token, or user:password."] = None
    if_missing: Annotated[IfMissing, "Without the token: fail the preflight, skip publishing or run it."] = "fail"

    def __post_init__(self) -> None:
        if not self.to.strip():
            raise ValueError("'to' is empty. Give a folder or a URL.")
        if self.scheme in ("http", "https"):
            _check_http_url("to", self.to)
        elif self.scheme != "file":
            _refuse_login("to", self.to)
        elif self.token:
            raise ValueError("a folder takes no 'token'. Remove it, or start 'to' with https://.")
        elif self.is_url and not self.to.lower().startswith("file:///"):
            raise ValueError("a file URL holds an absolute path and no host, as in file:///srv/runs.")

    @property
    def is_url(self) -> bool:
        return "://" in self.to

    @property
    def scheme(self) -> str:
        """The name of the publisher: the URL's scheme in lower case, or "file" for a plain path."""
        return self.to.partition("://")[0].lower() if self.is_url else "file"

    @property
    def folder(self) -> str | None:
        """The path of the target if it is a folder, and otherwise None. It may be relative, or start with `~`."""
        if not self.is_url:
            return self.to
        if self.scheme != "file":
            return None
        from urllib.parse import unquote

        return unquote(self.to.partition("://")[2])


def _check_http_url(key: str, url: str) -> None:
    """Raise `ValueError` for a URL that cannot work. The message leaves the URL out, as it may hold a password."""
    if not re.match(r"https?://[^/\s?#]+([/?#]|$)", url, re.IGNORECASE):
        raise ValueError(f"{key!r} takes a URL that starts with http:// or https:// and a host.")
    _refuse_login(key, url)


def _refuse_login(key: str, url: str) -> None:
    if not re.match(r"[a-z][a-z0-9+.-]*://", url, re.IGNORECASE):
        raise ValueError(f"{key!r} takes a folder, or a URL that starts with a scheme such as https://.")
    if "@" in url.split("/")[2]:
        raise ValueError(f"the URL in {key!r} has a login in it, which reports would show. Take it out.")
