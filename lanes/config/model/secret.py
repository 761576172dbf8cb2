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
            _check_url("http", url)


class Publish(Section, frozen=True, kw_only=True):
    shorthand = "to"
    to: Annotated[str, "A folder, or a URL that takes one HTTP PUT for each file."]
    token: Annotated[Variable | None, "The variable that holds the token, or user:password."] = None
    if_missing: Annotated[IfMissing, "Without the token: fail the preflight, skip publishing or run it."] = "fail"

    def __post_init__(self) -> None:
        if not self.to.strip():
            raise ValueError("'to' is empty. Give a folder or a URL.")
        if self.is_url:
            _check_url("to", self.to)
        elif self.token:
            raise ValueError("a folder takes no 'token'. Remove it, or start 'to' with https://.")

    @property
    def is_url(self) -> bool:
        return "://" in self.to


def _check_url(key: str, url: str) -> None:
    """The messages leave the URL out, because it may hold a password."""
    if not re.match(r"https?://[^/\s?#]+([/?#]|$)", url, re.IGNORECASE):
        raise ValueError(f"{key!r} takes a URL that starts with http:// or https:// and a host.")
    if "@" in url.split("/")[2]:
        raise ValueError(f"the URL in {key!r} has a login in it, which reports would show. Take it out.")
