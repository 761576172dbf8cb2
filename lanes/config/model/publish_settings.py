"""Defines the top-level `publish` key."""

import re
from typing import Annotated

from lanes.config.model.field_types import Positive, Section, Variable
from lanes.config.model.secret import IfMissing
from lanes.config.model.url_checks import check_http_url, check_url

# The variables from which boto3 takes credentials, or learns where to fetch them. See `create_credential_resolver` in
# https://github.com/boto/botocore/blob/develop/botocore/credentials.py
AWS_CREDENTIAL_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_SECURITY_TOKEN",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
)


class Publish(Section, frozen=True, kw_only=True):
    """The place to which a run's files are sent, and the token that grants access to it."""

    shorthand = "to"
    to: Annotated[str, "A folder, an HTTP(S) URL that accepts PUT, s3://BUCKET/PREFIX, or a publisher plugin's URL."]
    token: Annotated[
        Variable | None, "The name of a variable whose value is a token, user:password, or for S3, KEY_ID:SECRET_KEY."
    ] = None
    if_missing: Annotated[IfMissing, "Without credentials: fail the preflight, skip publishing, or publish anyway."] = (
        "fail"
    )
    parallel: Annotated[Positive, "The most files that one job uploads at a time."] = Positive(16)

    def __post_init__(self) -> None:
        if not self.to.strip():
            raise ValueError("'to' is empty. Give a folder or a URL.")
        if self.scheme in ("http", "https"):
            check_http_url("to", self.to)
        elif self.scheme != "file":
            check_url("to", self.to)
            if self.scheme == "s3" and not re.fullmatch(r"s3://[\w.-]+(/[^?#]*)?", self.to, re.IGNORECASE):
                raise ValueError("an S3 URL has the form s3://BUCKET/PREFIX. Name a server in AWS_ENDPOINT_URL_S3.")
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
    def extra(self) -> str | None:
        """The extra of Lanes that the publisher needs, or None."""
        return "s3" if self.scheme == "s3" else None

    @property
    def secret_names(self) -> tuple[str, ...]:
        """The variables that may hold the publisher's credentials. A job gets one only if it declares it."""
        names: tuple[str, ...] = (self.token,) if self.token else ()
        if self.scheme == "s3" and (not self.token or self.if_missing == "run"):
            names += AWS_CREDENTIAL_VARIABLES
        return names

    @property
    def folder(self) -> str | None:
        """The path of the target if it is a folder, and otherwise None. It may be relative, or start with `~`."""
        if not self.is_url:
            return self.to
        if self.scheme != "file":
            return None
        from urllib.parse import unquote

        return unquote(self.to.partition("://")[2])
