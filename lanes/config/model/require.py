"""Defines a lane's `require` key."""

from typing import Annotated

from lanes.config.model.field_types import Section, Size
from lanes.config.model.url_checks import check_http_url


class Require(Section, frozen=True, kw_only=True):
    """What the preflight demands of the machine before a lane starts."""

    disk: Annotated[Size | None, "The free space needed on the project's disk, such as 10GB."] = None
    commands: Annotated[tuple[str, ...], "The programs that must be on the PATH."] = ()
    http: Annotated[tuple[str, ...], "The URLs that must answer with a status below 500."] = ()

    def __post_init__(self) -> None:
        for url in self.http:
            check_http_url("http", url)
