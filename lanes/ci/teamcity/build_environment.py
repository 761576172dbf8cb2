"""Works out what a build needs from TeamCity and its agent: variables, secrets, Docker, disk space and the like."""

from collections.abc import Sequence

from msgspec import Struct

from lanes.ci.pipeline_variables import machine_variables
from lanes.ci.teamcity.kotlin import inline_block, string, verbatim_string
from lanes.config.load import Project
from lanes.config.model.ci_settings import LaneCi
from lanes.config.model.field_types import System, Variable
from lanes.config.model.teamcity_settings import AgentRequirement, TeamCityContainer
from lanes.errors import UsageError
from lanes.pipeline.job_graph import PipelineJob

_OS_PARAMETER = "teamcity.agent.jvm.os.name"
_OS_NAMES: dict[System, str] = {"linux": "Linux", "macos": "Mac"}
# An agent has this parameter if it can reach Docker or Podman:
# https://www.jetbrains.com/help/teamcity/integrating-teamcity-with-container-managers.html
_DOCKER_PARAMETER = "docker.server.osType"
# TeamCity frees this much for any build: https://www.jetbrains.com/help/teamcity/free-disk-space.html
_DEFAULT_FREE_BYTES = 3 * 1024**3
_REGISTRY_FEATURE_RENAMED = "2025.07"  # From this version on, the settings use the feature's newer name.


class BuildEnvironment(Struct, frozen=True):
    """The environment of a build that runs these jobs."""

    project: Project
    system: System
    jobs: Sequence[PipelineJob]
    lane: str | None  # A merge has no lane.

    @property
    def ci(self) -> LaneCi:
        """The `ci` key of the machine's lane, or an empty one for a merge."""
        return LaneCi() if self.lane is None else self.project.lanes[self.lane].ci

    @property
    def container(self) -> TeamCityContainer | None:
        """The container in which each step runs."""
        if self.system != "linux":
            return None
        return self.ci.teamcity.container or self.project.settings.ci.teamcity.container

    @property
    def has_secrets(self) -> bool:
        """Whether the build's steps can read a secret or the login of a registry."""
        return bool(self._secrets() or self._registries())

    def parameters(self) -> list[str]:
        """Return the Kotlin statements that give every step the variables of `env` and the secrets."""
        secrets = self._secrets()
        statements = []
        for name, value in (self.project.settings.ci.teamcity.env | self.ci.teamcity.env).items():
            if name in secrets:
                raise UsageError(f"{name} is a secret, and is also in 'ci.teamcity.env'. Remove it from 'env'.")
            statements.append(variable_parameter(name, value))
        for name, source in secrets.items():
            statements.append(f"password({string(f'env.{name}')}, {string(source or f'%secret.{name}%')})")
        return statements

    def requirements(self) -> list[str]:
        """Return the Kotlin statements that choose the agent. The user's requirement for a parameter replaces ours."""
        by_parameter: dict[str, AgentRequirement] = {}
        if self._uses_docker():
            by_parameter[_DOCKER_PARAMETER] = {"exists": "true"}
        for settings in (self.project.settings.ci.teamcity, self.ci.teamcity):
            by_parameter |= settings.agents.get(self.system, {})
        statements = _comparisons(_OS_PARAMETER, {"contains": _OS_NAMES[self.system]})
        for parameter, requirement in by_parameter.items():
            statements += _comparisons(parameter, requirement)
        return statements

    def features(self) -> list[str]:
        """Return the Kotlin statements that free disk space and log in to registries."""
        statements = []
        if disk := max((self.project.lanes[job.lane].require.disk or 0 for job in self.jobs), default=0):
            # The preflight measures the space after the checkout and the setup, so those get TeamCity's usual share.
            # It also says better than TeamCity what is missing, so the feature does not fail the build.
            required_space = string(str(disk + _DEFAULT_FREE_BYTES))
            statements.append(inline_block("freeDiskSpace", f"requiredSpace = {required_space}", "failBuild = false"))
        if registries := self._registries():
            is_renamed = self.project.settings.ci.teamcity.version >= _REGISTRY_FEATURE_RENAMED
            login = inline_block("loginToRegistry = on", f"dockerRegistryId = {string(','.join(registries))}")
            statements.append(inline_block("dockerRegistryConnections" if is_renamed else "dockerSupport", login))
        return statements

    def _uses_docker(self) -> bool:
        definitions = [cell.definition for job in self.jobs for cell in job.cells]
        return bool(self.container or any(job.container or job.services for job in definitions))

    def _registries(self) -> list[str]:
        """Return the lane's connections, and the project's too if the build has a container."""
        shared = self.project.settings.ci.teamcity.registries if self._uses_docker() else ()
        return list(dict.fromkeys([*shared, *self.ci.teamcity.registries]))

    def _secrets(self) -> dict[Variable, str | None]:
        return machine_variables(self.project, "teamcity", self.jobs, self.ci).secrets


def variable_parameter(name: str, value: str) -> str:
    """Return the Kotlin statement that sets an environment variable to plain text."""
    return f"param({string(f'env.{name}')}, {verbatim_string(value)})"


def _comparisons(parameter: str, requirement: AgentRequirement) -> list[str]:
    name = verbatim_string(parameter)
    if isinstance(requirement, str):
        requirement = {"equals": requirement}
    statements = []
    for comparison, value in requirement.items():
        if comparison == "exists":
            statements.append(f"exists({name})" if value == "true" else f"doesNotExist({name})")
        else:
            statements.append(f"{comparison}({name}, {verbatim_string(value)})")
    return statements
