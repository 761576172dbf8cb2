"""Defines the `ci.teamcity` key of the project and of a lane."""

import re
from typing import Annotated, Literal

from lanes.config.model.field_types import Script, Section, System, Variable
from lanes.config.model.schedule import Schedule

TeamCityTrigger = Literal["push"] | Schedule


class TeamCity(Section, frozen=True, kw_only=True):
    """The TeamCity settings that both the project and a lane accept."""

    agents: Annotated[
        dict[System, dict[str, str]], "For each operating system, the parameters that a build agent must have."
    ] = {}
    setup: Annotated[tuple[Script, ...], "The shell scripts that prepare the machine before Lanes runs."] = ()
    triggers: Annotated[
        tuple[TeamCityTrigger, ...] | None, "The events that start the pipeline. It can always be started by hand too."
    ] = None
    secrets: Annotated[
        dict[Variable, str], "For each variable, its secret as credentialsJSON:TOKEN or %parameter%."
    ] = {}

    def __post_init__(self) -> None:
        for name, reference in self.secrets.items():
            if not re.fullmatch(r"credentialsJSON:[\w-]+|%[\w.:/!-]+%", reference):
                raise ValueError(f"{name} must refer to its secret, as 'credentialsJSON:TOKEN' or '%parameter%'.")


class TeamCityProject(TeamCity, frozen=True, kw_only=True):
    """The project's TeamCity settings, which include one that applies to all builds."""

    python: Annotated[str, "The Python interpreter that runs Lanes on the build agents."] = "python3"
