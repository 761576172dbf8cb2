"""Settings for generated pipelines."""

import re
from typing import Annotated, Literal

from msgspec import field

from lanes.config.model.field_types import Duration, Script, Section, System, Variable

CRON_FIELDS = (("minute", 0, 59), ("hour", 0, 23), ("day", 1, 31), ("month", 1, 12), ("weekday", 0, 6))


def is_identifier(name: str) -> bool:
    """Any other name would be syntax in a server's reference to it."""
    return name.isascii() and name.isidentifier()


class Schedule(Section, frozen=True, kw_only=True):
    schedule: Annotated[str, "Cron, in UTC and in numbers: minute, hour, day, month, weekday (0 is Sunday)."]

    def __post_init__(self) -> None:
        fields = self.schedule.split(" ")
        if len(fields) != len(CRON_FIELDS):
            raise ValueError(f"{self.schedule!r} is not cron. Give five fields, as in '30 2 * * 1-5'.")
        for text, (name, least, most) in zip(fields, CRON_FIELDS, strict=True):
            for part in text.split(","):
                found = re.fullmatch(r"(?:\*|([0-9]{1,2})(?:-([0-9]{1,2}))?)(?:/[1-9][0-9]?)?", part)
                if not found or any(not least <= int(number) <= most for number in found.groups() if number):
                    raise ValueError(f"{part!r} is no {name}. Use *, or numbers from {least} to {most}.")
                if found[2] and int(found[1]) > int(found[2]):
                    raise ValueError(f"{part!r} runs backwards. Give two ranges: {found[1]}-{most},{least}-{found[2]}.")


class GitHubStep(Section, frozen=True, kw_only=True):
    """A step as a workflow spells it. Its `${{ }}` are GitHub's."""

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
    runs_on: Annotated[dict[System, tuple[str, ...]], "The runner labels for each system."] = {}
    setup: Annotated[tuple[GitHubStep, ...], "Steps that prepare the machine."] = ()
    triggers: Annotated[tuple[GitHubTrigger, ...] | None, "What starts it, besides a start by hand."] = None
    secrets: Annotated[dict[Variable, Variable], "The repository secret for a variable, if named otherwise."] = {}

    def __post_init__(self) -> None:
        for name, stored in self.secrets.items():
            if not is_identifier(stored):
                raise ValueError(f"{name} must be given the name of a repository secret: letters, digits and _.")


class GitHubProject(GitHub, frozen=True, kw_only=True):
    branches: Annotated[tuple[str, ...], "The branches where a push starts the workflow."] = ("main", "master")
    python: Annotated[str, "The Python that Lanes is installed into."] = "3.13"
    checkout: Annotated[dict[str, str], "Inputs of actions/checkout, such as fetch-depth."] = {}
    check: Annotated[bool, "Have the merge create a check run."] = False


class TeamCity(Section, frozen=True, kw_only=True):
    agents: Annotated[dict[System, dict[str, str]], "For each system, the parameters that an agent must have."] = {}
    setup: Annotated[tuple[Script, ...], "Scripts that prepare the machine."] = ()
    triggers: Annotated[tuple[TeamCityTrigger, ...] | None, "What starts it, besides a start by hand."] = None
    secrets: Annotated[dict[Variable, str], "For each variable, a credentialsJSON: token or a %parameter%."] = {}

    def __post_init__(self) -> None:
        for name, reference in self.secrets.items():
            if not re.fullmatch(r"credentialsJSON:[\w-]+|%[\w.:/!-]+%", reference):
                raise ValueError(f"{name} must refer to its secret, as 'credentialsJSON:TOKEN' or '%parameter%'.")


class TeamCityProject(TeamCity, frozen=True, kw_only=True):
    python: Annotated[str, "The agents' Python that Lanes is installed into."] = "python3"


class LaneCi(Section, frozen=True, kw_only=True):
    os: Annotated[tuple[System, ...], "A machine for each of these systems; none leaves the lane out."] = ("linux",)
    timeout: Annotated[Duration | None, "The server's limit for each machine."] = None
    github: Annotated[GitHub, "Adds to the top-level settings for GitHub."] = field(default_factory=GitHub)
    teamcity: Annotated[TeamCity, "Adds to the top-level settings for TeamCity."] = field(default_factory=TeamCity)


class ProjectCi(Section, frozen=True, kw_only=True):
    install: Annotated[str | None, "The path or git URL that pipelines install Lanes from."] = None
    github: Annotated[GitHubProject, "For every job of the workflow."] = field(default_factory=GitHubProject)
    teamcity: Annotated[TeamCityProject, "For every build."] = field(default_factory=TeamCityProject)

    def __post_init__(self) -> None:
        if self.install is not None and not re.match(r"\.|[^-].*/|/", self.install):
            raise ValueError(
                f"pip would look for {self.install!r} on PyPI, where Lanes is not. "
                "Give a path such as ./tools/lanes, or a URL that starts with git+."
            )
