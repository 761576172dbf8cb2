"""Defines an entry of a job's `secrets` key."""

from typing import Annotated, Literal

from lanes.config.model.field_types import Section, Variable

IfMissing = Literal["fail", "skip", "run"]


class Secret(Section, frozen=True, kw_only=True):
    """An environment variable whose value only the jobs that declare it receive, and which Lanes masks."""

    shorthand = "name"
    name: Annotated[Variable, "The name of the variable that holds the secret."]
    if_missing: Annotated[IfMissing, "What happens to the job if the variable is unset or empty."] = "fail"
