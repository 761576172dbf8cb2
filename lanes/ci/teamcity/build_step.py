"""Describes a build step that runs a bash script, and writes it in Kotlin."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from lanes.ci.teamcity.kotlin import block, multiline_assignment, verbatim_string
from lanes.config.model.teamcity_settings import TeamCityContainer

# - DEFAULT runs a step if the earlier ones have passed, even if a dependency has made the build red.
# - RUN_ON_SUCCESS runs it only if the whole build is green so far.
# - RUN_ON_FAILURE runs it after a failure too, and ALWAYS even after the build was stopped.
# See https://www.jetbrains.com/help/teamcity/configuring-build-steps.html#Execution+Policy
ExecutionMode = Literal["DEFAULT", "RUN_ON_SUCCESS", "RUN_ON_FAILURE", "ALWAYS"]

# If the VCS root has no branch specification, it builds only the default branch, and does not define `is_default`. A
# `%reference%` to that parameter would then leave the build without a compatible agent, but a condition does not.
# A personal build has changes that are in no commit, so it counts as a build of neither kind of branch.
# See https://www.jetbrains.com/help/teamcity/predefined-build-parameters.html#Build+Branch+Parameters
_NOT_PERSONAL = 'doesNotExist("system.build.is.personal")'
ON_DEFAULT_BRANCH = ('doesNotEqual("teamcity.build.branch.is_default", "false")', _NOT_PERSONAL)
ON_OTHER_BRANCH = ('equals("teamcity.build.branch.is_default", "false")', _NOT_PERSONAL)


class BuildStep(Struct, frozen=True):
    """A step of TeamCity's Command Line runner. It runs only if all its `conditions`, which are Kotlin, hold."""

    name: str
    script: Sequence[str]
    mode: ExecutionMode = "DEFAULT"
    conditions: Sequence[str] = ()

    def kotlin(self, container: TeamCityContainer | None) -> list[str]:
        """Return the step's `script` block. With a container, TeamCity starts a new one for this step."""
        body = [f"name = {verbatim_string(self.name)}"]
        if self.mode != "DEFAULT":
            body.append(f"executionMode = BuildStep.ExecutionMode.{self.mode}")
        body += block("conditions", *self.conditions)
        if container:
            body.append(f"dockerImage = {verbatim_string(container.image)}")
            body.append("dockerImagePlatform = ScriptBuildStep.ImagePlatform.Linux")
            if container.options:
                body.append(f"dockerRunParameters = {verbatim_string(container.options)}")
        body += multiline_assignment("scriptContent", ["#!/usr/bin/env bash\nset -eo pipefail", *self.script])
        return block("script", *body)
