"""Secrets, requirements and publishing."""

from typing import Annotated, Literal

from lanes.config.model.values import Section, Size, Variable


class Secret(Section, frozen=True, kw_only=True):
    shorthand = "name"
    name: Variable
    if_missing: Annotated[Literal["fail", "skip", "run"], "What happens when it is unset or empty."] = "fail"


class Require(Section, frozen=True, kw_only=True):
    disk: Annotated[Size | None, "Free space."] = None
    commands: Annotated[tuple[str, ...], "Programs on the PATH."] = ()
    http: Annotated[tuple[str, ...], "URLs that must answer."] = ()


class Publish(Section, frozen=True, kw_only=True):
    shorthand = "to"
    to: Annotated[str, "A folder, or a URL that takes one HTTP PUT for each file."]
    token: Annotated[Variable | None, "The variable that holds the token."] = None
