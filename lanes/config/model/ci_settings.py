"""Defines the `ci` keys of the project and of a lane, from which GitHub and TeamCity pipelines are generated."""

import re
from typing import Annotated, Literal

from msgspec import field

from lanes.config.model.field_types import Duration, Script, Section, System, Variable

# Each field of a cron expression has a name, a lowest value and a highest value.
CRON_FIELDS = (("minute", 0, 59), ("hour", 0, 23), ("day", 1, 31), ("month", 1, 12), ("weekday", 0, 6))
_CRON_ITEM = r"(?:\*|(?P<first>[0-9]{1,2})(?:-(?P<last>[0-9]{1,2}))?)(?:/[1-9][0-9]?)?"


def is_identifier(name: str) -> bool:
    """Return whether the name has only ASCII letters, digits and `_`, and does not start with a digit.

    A CI server would read any other character in a reference to the name as part of its own syntax.
    """
    return name.isascii() and name.isidentifier()


class Schedule(Section, frozen=True, kw_only=True):
    """A trigger that starts a pipeline at fixed times."""

    schedule: Annotated[str, "Cron in UTC, in numbers only: minute, hour, day, month and weekday (0 is Sunday)."]

    def __post_init__(self) -> None:
        fields = self.schedule.split(" ")
        if len(fields) != len(CRON_FIELDS):
            raise ValueError(f"{self.schedule!r} is not cron. Give five fields, as in '30 2 * * 1-5'.")
        for text, (name, lowest, highest) in zip(fields, CRON_FIELDS, strict=True):
            for item in text.split(","):
                _check_cron_item(item, name, lowest, highest)


def _check_cron_item(item: str, field_name: str, lowest: int, highest: int) -> None:
    """Raise `ValueError` unless the item is `*`, a number or a rising range in the limits. A step may follow."""
    match = re.fullmatch(_CRON_ITEM, item)
    if not match or any(not lowest <= int(number) <= highest for number in match.groups() if number):
        raise ValueError(f"{item!r} is no {field_name}. Use *, or numbers from {lowest} to {highest}.")
    first, last = match["first"], match["last"]
    if last and int(first) > int(last):
        raise ValueError(f"{item!r} runs backwards. Give two ranges: {first}-{highest},{lowest}-{last}.")


class GitHubStep(Section, frozen=True, kw_only=True):
    """A step in the syntax of a GitHub workflow. GitHub, and not Lanes, evaluates any `${{ }}` in it."""

    shorthand = "run"
    name: str | None = None
    id: str | None = None
    condition: str | None = field(name="if", default=None)
    uses: str | None = None
    inputs: dict[str, str] = field(name="with", default={})
    run: str | None = None
    shell: str | None = None
    folder: str | None = field(name="working-directory", default=None)
    env: dict[Variable, str] = {}

    def __post_init__(self) -> None:
        if (self.uses is None) == (self.run is None):
            raise ValueError("a step has either 'uses' or 'run'.")


GitHubTrigger = Literal["push", "pull_request", "merge_group"] | Schedule
TeamCityTrigger = Literal["push"] | Schedule


class GitHub(Section, frozen=True, kw_only=True):
    """The GitHub settings that both the project and a lane accept."""

    runs_on: Annotated[dict[System, tuple[str, ...]], "The runner labels for each operating system."] = {}
    setup: Annotated[tuple[GitHubStep, ...], "The workflow steps that prepare the machine before Lanes runs."] = ()
    triggers: Annotated[
        tuple[GitHubTrigger, ...] | None, "The events that start the pipeline. It can always be started by hand too."
    ] = None
    secrets: Annotated[
        dict[Variable, Variable], "For each variable, the repository secret that fills it, if their names differ."
    ] = {}

    def __post_init__(self) -> None:
        for name, stored in self.secrets.items():
            if not is_identifier(stored):
                raise ValueError(f"{name} must be given the name of a repository secret: letters, digits and _.")


class GitHubProject(GitHub, frozen=True, kw_only=True):
    """The project's GitHub settings, which include some that apply to the whole workflow."""

    branches: Annotated[tuple[str, ...], "The branches on which a push starts the workflow."] = ("main", "master")
    python: Annotated[str, "The version of Python that Lanes is installed into."] = "3.13"
    checkout: Annotated[dict[str, str], "The inputs of actions/checkout, such as fetch-depth."] = {}
    check: Annotated[bool, "Make `lanes merge` create a GitHub check run."] = False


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


class LaneCi(Section, frozen=True, kw_only=True):
    """The `ci` key of a lane."""

    os: Annotated[tuple[System, ...], "The systems to run the lane on. With [], the pipeline leaves the lane out."] = (
        "linux",
    )
    timeout: Annotated[Duration | None, "The time limit that the CI server sets for each of the lane's machines."] = (
        None
    )
    github: Annotated[GitHub, "The lane's GitHub settings. They extend or replace the top-level ones."] = field(
        default_factory=GitHub
    )
    teamcity: Annotated[TeamCity, "The lane's TeamCity settings. They extend or replace the top-level ones."] = field(
        default_factory=TeamCity
    )


class ProjectCi(Section, frozen=True, kw_only=True):
    """The top-level `ci` key."""

    install: Annotated[str | None, "The path or git URL that pipelines install Lanes from."] = None
    github: Annotated[GitHubProject, "Settings for every job of the GitHub workflow."] = field(
        default_factory=GitHubProject
    )
    teamcity: Annotated[TeamCityProject, "Settings for every TeamCity build."] = field(default_factory=TeamCityProject)

    def __post_init__(self) -> None:
        if self.install is not None and not re.match(r"\.|[^-].*/|/", self.install):
            raise ValueError(
                f"pip would look for {self.install!r} on PyPI, where Lanes is not. "
                "Give a path such as ./tools/lanes, or a URL that starts with git+."
            )
