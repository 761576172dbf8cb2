"""Defines the top-level `publish` key."""

from typing import Annotated

from lanes.config.model.field_types import Section, Variable
from lanes.config.model.secret import IfMissing
from lanes.config.model.url_checks import check_http_url, check_url


class Publish(Section, frozen=True, kw_only=True):
    """The place to which a run's files are sent, and the token that grants access to it."""

    shorthand = "to"
    to: Annotated[str, "A folder, an HTTP(S) URL that accepts PUT, or a URL with the scheme of a publisher plugin."]
    token: Annotated[Variable | None, "The name of a variable whose value is a token or user:password."] = None
    if_missing: Annotated[IfMissing, "Without the token: fail the preflight, skip publishing, or publish anyway."] = (
        "fail"
    )

    def __post_init__(self) -> None:
        if not self.to.strip():
            raise ValueError("'to' is empty. Give a folder or a URL.")
        if self.scheme in ("http", "https"):
            check_http_url("to", self.to)
        elif self.scheme != "file":
            check_url("to", self.to)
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
