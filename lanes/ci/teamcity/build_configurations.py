"""Writes the build configurations of a pipeline in Kotlin: one for each machine, and one for each merge."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import asdict

from lanes.ci.teamcity.build_environment import BuildEnvironment, variable_parameter
from lanes.ci.teamcity.build_names import build_ids, build_names
from lanes.ci.teamcity.build_step import BuildStep
from lanes.ci.teamcity.build_triggers import group_by_trigger, triggers_block
from lanes.ci.teamcity.kotlin import block, inline_block, string, verbatim_string
from lanes.ci.teamcity.step_sequences import CACHE_DIR, DOWNLOADS_DIR, WORK_DIR, ScriptWords, StepSequences
from lanes.config.load import Project
from lanes.pipeline.layout import Layout, Machine
from lanes.pipeline.triggers import MANUAL

# The steps of a template read each of a machine's `ScriptWords` from a variable that the machine's build sets.
_VARIABLES = {"machine_id": "LANES_CI_MACHINE", "pythons": "LANES_CI_PYTHONS", "python_program": "LANES_CI_PYTHON"}

# With this parameter, the checkout also has the default branch, as origin/NAME:
# https://www.jetbrains.com/help/teamcity/git.html#General+Settings
_FETCH_ALL_BRANCHES = 'param("teamcity.git.fetchAllHeads", "true")'


class Configuration(NamedTuple):
    """A build configuration or a template. `body` is Kotlin."""

    id: str
    dsl_class: Literal["BuildType", "Template"]
    body: list[str]


class BuildConfigurations:
    """Writes the configurations for the project in `folder`, which is a path from the top of the repository."""

    def __init__(self, project: Project, layout: Layout, folder: str) -> None:
        self._project = project
        self._layout = layout
        self._steps = StepSequences(project, layout, folder)
        self._ids = build_ids(layout.machines.values())
        self._names = build_names(layout.machines.values())

    def merges(self, digest: str) -> list[Configuration]:
        """Return a build for each set of lanes that start together. It fails unless the checkout has this digest."""
        (all_lanes, triggers), *other_groups = group_by_trigger(self._project, self._layout.lanes).items()
        merges = [self._merge("Lanes", "Lanes", all_lanes, triggers, digest)]
        for number, (lanes, triggers) in enumerate(other_groups, start=2):
            merges.append(self._merge(f"Lanes_{number}", f"Lanes ({', '.join(triggers)})", lanes, triggers, digest))
        return merges

    def machines(self) -> list[Configuration]:
        """Return a build for each machine. Those that differ only in their `ScriptWords` share a template."""
        alike = defaultdict(list)
        for machine in self._layout.machines.values():
            variable_words = ScriptWords(
                **{key: f"${_VARIABLES[key]}" if word else "" for key, word in _words(machine)}
            )
            alike[machine.lane, *self._machine_settings(machine, variable_words)].append(machine)
        configurations = []
        for (_, *shared_settings), machines in alike.items():
            first = machines[0]
            if len(machines) == 1:
                settings = self._machine_settings(first, ScriptWords.of(first.id, first.jobs))
                configurations.append(self._machine(first, settings))
                continue
            template_id = f"{self._ids[first.id]}__steps"  # No build has two underscores after its system.
            name = verbatim_string(f"Steps of {self._names[first.id]} and similar builds")
            configurations.append(Configuration(template_id, "Template", [f"name = {name}", *shared_settings]))
            for machine in machines:
                parameters = [variable_parameter(_VARIABLES[key], word) for key, word in _words(machine) if word]
                configurations.append(
                    self._machine(machine, [f"templates({template_id})", *block("params", *parameters)])
                )
        return configurations

    def _machine(self, machine: Machine, settings: list[str]) -> Configuration:
        name = f"name = {verbatim_string(self._names[machine.id])}"
        return Configuration(
            self._ids[machine.id], "BuildType", [name, *settings, *self._dependencies(machine.sources)]
        )

    def _machine_settings(self, machine: Machine, words: ScriptWords) -> list[str]:
        """Return the settings of a machine's build, other than its name and its dependencies."""
        environment = BuildEnvironment(self._project, machine.system, machine.jobs, machine.lane)
        steps = self._steps.for_machine(machine, words, environment.has_secrets, bool(environment.container))
        features = []
        if self._steps.uses_cache(machine):
            is_template = words.machine_id != machine.id
            features = _cache_feature(f"%env.{_VARIABLES['machine_id']}%" if is_template else machine.id)
        return [
            f"artifactRules = {string(f'{WORK_DIR}/*.tgz')}",
            "publishArtifacts = PublishMode.ALWAYS",
            *_common_settings(environment, steps, features, self._steps.has_path_filter(machine)),
        ]

    def _merge(self, build_id: str, name: str, lanes: Sequence[str], triggers: list[str], digest: str) -> Configuration:
        environment = BuildEnvironment(self._project, "linux", self._layout.merge_jobs_for(lanes), None)
        # From the trigger, `lanes merge` works out which lanes to expect. Each of these triggers starts the same ones.
        trigger = MANUAL if list(lanes) == self._layout.lanes else triggers[0]
        steps = self._steps.for_merge(lanes, trigger, digest, bool(environment.container))
        body = [
            f"name = {verbatim_string(name)}",
            *_common_settings(environment, steps, [], self._steps.any_has_path_filter(lanes)),
            *triggers_block(triggers, self._project.settings.ci.teamcity.branches),
            *self._dependencies(machine.id for machine in self._layout.machines_for(lanes)),
        ]
        return Configuration(build_id, "BuildType", body)

    def _dependencies(self, machine_ids: Iterable[str]) -> list[str]:
        """Return the block that makes a build wait for these machines, and download their archives.

        After a failure of one of them, the build still runs, but is red. So a re-run of the chain's failed builds also
        repeats those that have used a failed machine's files. No build is taken from an earlier chain.
        """
        snapshot = inline_block(
            "snapshot",
            "reuseBuilds = ReuseBuilds.NO",
            "onDependencyFailure = FailureAction.ADD_PROBLEM",
            "onDependencyCancel = FailureAction.ADD_PROBLEM",
        )
        lines = []
        for machine_id in machine_ids:
            # The prefix "?:" makes the archive optional, so that Lanes gets to report which one is missing:
            # https://www.jetbrains.com/help/teamcity/artifact-dependencies.html#Prefix
            rule = string(f"?:{machine_id}.tgz => {DOWNLOADS_DIR}/{machine_id}")
            artifacts = inline_block("artifacts", "buildRule = sameChain()", f"artifactRules = {rule}")
            lines += block(f"dependency({self._ids[machine_id]})", snapshot, artifacts)
        return block("dependencies", *lines)


def _words(machine: Machine) -> Iterable[tuple[str, str]]:
    """Return the name and the value of each of the machine's `ScriptWords`."""
    return asdict(ScriptWords.of(machine.id, machine.jobs)).items()


def _cache_feature(machine_reference: str) -> list[str]:
    """Return the Build Cache feature of a machine. See https://www.jetbrains.com/help/teamcity/build-cache.html"""
    name = string(f"lanes-{machine_reference}")
    return block("buildCache", f"name = {name}", "use = true", "publish = true", f"rules = {string(CACHE_DIR)}")


def _common_settings(
    environment: BuildEnvironment, steps: Iterable[BuildStep], features: list[str], has_path_filter: bool
) -> list[str]:
    """Return the blocks that every build has, from its parameters to its agent requirements."""
    parameters = environment.parameters()
    if has_path_filter:
        parameters.append(_FETCH_ALL_BRANCHES)
    # A failed test must not fail the build by itself, because `allow_failure` may allow it. The exit code decides.
    # See https://www.jetbrains.com/help/teamcity/build-failure-conditions.html
    failure_conditions = ["testFailure = false"]
    if environment.ci.timeout:
        failure_conditions.append(f"executionTimeoutMin = {math.ceil(environment.ci.timeout / 60)}")
    return [
        *block("params", *parameters),
        # All branches share one checkout on an agent. Unless it is cleaned, a build could take what another branch has
        # left there for a result, a cache or a source file: https://www.jetbrains.com/help/teamcity/clean-checkout.html
        inline_block("vcs", "root(DslContext.settingsRoot)", "cleanCheckout = true"),
        *block("steps", *(line for step in steps for line in step.kotlin(environment.container))),
        *block("features", *features, *environment.features()),
        inline_block("failureConditions", *failure_conditions),
        *block("requirements", *environment.requirements()),
    ]
