"""Defines the `ci` keys of the project and of a lane, from which GitHub and TeamCity pipelines are generated."""

import re
from typing import Annotated

from msgspec import field

from lanes.config.model.field_types import Duration, Only, Section, System
from lanes.config.model.github_settings import GitHubLane, GitHubProject
from lanes.config.model.teamcity_settings import TeamCity, TeamCityProject


class LaneCi(Section, frozen=True, kw_only=True):
    """The `ci` key of a lane."""

    os: Annotated[tuple[System, ...], "The systems to run the lane on. With [], the pipeline leaves the lane out."] = (
        "linux",
    )
    spread: Annotated[
        tuple[str, ...], "What gets a machine for each of its values: `python`, a matrix axis, or `job`."
    ] = ("python",)
    exclude: Annotated[
        tuple[Only, ...], "Combinations of `os` with `python`, `job` or matrix values that get no machine."
    ] = ()
    on_every_machine: Annotated[
        tuple[str, ...], "The lane's jobs that prepare a machine, and so run on each one where a job waits for them."
    ] = ()
    paths: Annotated[tuple[str, ...], "A pull request runs the lane only if it changes a file that these match."] = ()
    timeout: Annotated[Duration | None, "The time limit that the CI server sets for each of the lane's machines."] = (
        None
    )
    cache: Annotated[bool | None, "Whether the lane's machines use the server's cache, if not as the project's."] = None
    changed: Annotated[bool | None, "Whether the lane runs with --changed, if not as the project does."] = None
    github: Annotated[GitHubLane, "The lane's GitHub settings. They extend or replace the top-level ones."] = field(
        default_factory=GitHubLane
    )
    teamcity: Annotated[TeamCity, "The lane's TeamCity settings. They extend or replace the top-level ones."] = field(
        default_factory=TeamCity
    )

    def __post_init__(self) -> None:
        if self.github.container and "macos" in self.os:
            raise ValueError("GitHub runs a machine's 'container' only on Linux. Take macos out of 'os'.")


class ProjectCi(Section, frozen=True, kw_only=True):
    """The top-level `ci` key."""

    install: Annotated[str | None, "The path or git URL that pipelines install Lanes from."] = None
    packages: Annotated[
        tuple[str, ...], "The packages to install beside Lanes, such as plugins and what the noxfile imports."
    ] = ()
    cache: Annotated[bool, "Carry downloads, environments and results from run to run in the server's cache."] = True
    changed: Annotated[bool, "Run the lanes with --changed."] = False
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
