"""Defines the `ci.teamcity` key of the project and of a lane.

Apart from the references in `secrets`, every value is plain text, in which TeamCity expands no `%parameter%`.
"""

import re
from typing import Annotated, Literal

from lanes.config.model.field_types import Script, Section, Size, System, Variable, is_identifier
from lanes.config.model.schedule import Schedule
from lanes.config.model.url_checks import check_http_url

OLDEST_VERSION = "2024.03"  # This version introduced optional artifact dependencies.

TeamCityTrigger = Literal["push"] | Schedule
# These are the names in the Kotlin DSL: https://www.jetbrains.com/help/teamcity/requirement-conditions.html
Comparison = Literal[
    "exists",
    "equals",
    "doesNotEqual",
    "contains",
    "doesNotContain",
    "startsWith",
    "endsWith",
    "matches",
    "doesNotMatch",
    "moreThan",
    "noMoreThan",
    "lessThan",
    "noLessThan",
    "moreThanVer",
    "noMoreThanVer",
    "lessThanVer",
    "noLessThanVer",
]
AgentRequirement = str | dict[Comparison, str]  # Text alone is the value that the agent's parameter must equal.


class TeamCityStep(Section, frozen=True, kw_only=True):
    """A build step that runs a bash script."""

    shorthand = "run"
    run: Annotated[Script, "The script, which starts at the top of the repository."]
    name: Annotated[str | None, "The step's name in the build log."] = None
    always: Annotated[bool, "Run the step even after a failure."] = False
    default_branch_only: Annotated[bool, "Leave the step out of other branches' builds, and of personal ones."] = False


class TeamCityContainer(Section, frozen=True, kw_only=True):
    """The image in which TeamCity runs each step of a build."""

    shorthand = "image"
    image: Annotated[str, "An image with bash, git and Python."]
    options: Annotated[str | None, "Further arguments for `docker run`."] = None


class TeamCity(Section, frozen=True, kw_only=True):
    """The TeamCity settings that both the project and a lane accept."""

    agents: Annotated[
        dict[System, dict[str, AgentRequirement]],
        "For each operating system, the parameters that a build agent must have, each with a value or conditions.",
    ] = {}
    setup: Annotated[tuple[TeamCityStep, ...], "The steps that prepare the machine before Lanes runs."] = ()
    after_run: Annotated[tuple[TeamCityStep, ...], "The steps that follow the run on each machine."] = ()
    triggers: Annotated[
        tuple[TeamCityTrigger, ...] | None, "The events that start the pipeline. It can always be started by hand too."
    ] = None
    secrets: Annotated[
        dict[Variable, str], "For each variable, its secret as credentialsJSON:TOKEN or %parameter%."
    ] = {}
    env: Annotated[dict[Variable, str], "The variables of all steps."] = {}
    container: Annotated[TeamCityContainer | None, "The image in which each step of a Linux build runs."] = None
    registries: Annotated[tuple[str, ...], "The ids of the Docker registry connections to log in with."] = ()

    def __post_init__(self) -> None:
        for name, reference in self.secrets.items():
            if not re.fullmatch(r"credentialsJSON:[\w-]+|%[\w.:/!-]+%", reference):
                raise ValueError(f"{name} must refer to its secret, as 'credentialsJSON:TOKEN' or '%parameter%'.")
        for name, value in self.env.items():
            _check_variable(name, value)
        for requirements in self.agents.values():
            for parameter, requirement in requirements.items():
                if isinstance(requirement, dict) and requirement.get("exists", "true") not in ("true", "false"):
                    raise ValueError(f"'exists' takes true or false, in the requirement for {parameter}.")
        for connection in self.registries:
            if not re.fullmatch(r"[\w.-]+", connection):
                raise ValueError("'registries' takes the ids of connections, such as PROJECT_EXT_5, and no URL.")


class TeamCityProject(TeamCity, frozen=True, kw_only=True):
    """The project's TeamCity settings, which include some that apply to all builds."""

    python: Annotated[str, "The Python interpreter that runs Lanes on the build agents."] = "python3"
    version: Annotated[str, "The version of the TeamCity server."] = "2025.07"
    url: Annotated[str | None, "The server's URL, from which an IDE gets the libraries of the Kotlin DSL."] = None
    branches: Annotated[tuple[str, ...], "The branch filter for pushes, with rules such as main or -:drafts/*."] = ()
    default_branch: Annotated[str, "The git branch that `ci.paths` compares other branches with."] = "main"
    max_cache_size: Annotated[Size, "The largest cache to publish. It must fit the server's limit for an artifact."] = (
        Size(250_000_000)
    )
    after_merge: Annotated[tuple[TeamCityStep, ...], "The steps that follow the merge in its build."] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"[0-9]{4}\.[0-9]{2}", self.version) or self.version < OLDEST_VERSION:
            raise ValueError(f"'version' takes a year and a month, such as 2025.07, from {OLDEST_VERSION} on.")
        if self.url is not None:
            check_http_url("url", self.url)


def _check_variable(name: str, value: str) -> None:
    """Raise `ValueError` unless this entry of `env` can become a plain parameter of a build."""
    if not is_identifier(name):
        raise ValueError(f"a build cannot set the variable {name!r}. Name it with letters, digits and _.")
    if "credentialsJSON:" in value:
        raise ValueError(
            f"'env' would give the secret in {name} to every job, and Lanes would not mask it in artifacts. "
            "Move it to 'secrets', and list it in the 'secrets' of the jobs that need it."
        )
