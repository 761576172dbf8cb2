"""Builds the workflow job for a group of machines. If the group has several, they are the job's matrix."""

import math
from typing import NamedTuple

from lanes.ci.github.workflow_steps import (
    PART_PREFIX,
    WORK_DIR,
    CommonSteps,
    action_step,
    script_step,
    secrets_to_mask,
    step_env,
    texts_in,
    upload_step,
    user_steps,
)
from lanes.ci.github.workflow_triggers import CHANGES_JOB, WorkflowTriggers, all_of, as_condition
from lanes.ci.github.workflow_yaml import (
    OneLine,
    Step,
    YamlMap,
    as_yaml,
    escape_expressions,
    expression,
    without_empty_values,
)
from lanes.ci.pipeline_variables import machine_variables
from lanes.config.load import Project
from lanes.config.model.github_settings import reads_a_secret
from lanes.pipeline.layout import MachineGroup, pythons_of
from lanes.report.sanitize import one_line

_MACHINE = expression("env.LANES_MACHINE")
_IS_NO_TAG = "github.ref_type != 'tag'"  # What is released is built without the cache.
# An entry of GitHub's cache never changes, so each attempt saves a new one, and the next restores the newest. A pull
# request's entries are visible only to that pull request, so it cannot plant a result for another branch:
# https://docs.github.com/en/actions/reference/workflows-and-actions/dependency-caching
_CACHE_PREFIX = f"lanes/{_MACHINE}/"
_CACHE_INPUTS = {
    "path": f"{WORK_DIR}/cache",
    "key": f"{_CACHE_PREFIX}{expression('github.run_id')}-{expression('github.run_attempt')}",
}


class MachineJob(NamedTuple):
    """Builds the workflow job for one group."""

    project: Project
    group: MachineGroup
    steps: CommonSteps
    triggers: WorkflowTriggers

    def build(self) -> YamlMap:
        group = self.group
        lane = group.ci.github
        needs = [CHANGES_JOB] * self.triggers.is_filtered(group.started_by) + group.needs
        # A machine starts even if one that it waits for has failed, so that Lanes decides which of its jobs can run.
        condition = all_of("!cancelled()" if needs else "", self.triggers.any_is_due(group.started_by))
        values, matrix = self._values_and_matrix()
        env = {"LANES_MACHINE": values["id"], "LANES_PYTHONS": values["pythons"]}
        job = {
            "name": values["name"],
            "needs": needs,
            "if": as_condition(condition),
            "runs-on": values["runner"],
            "container": as_yaml(lane.container),
            "environment": as_yaml(lane.environment),
            "permissions": self.steps.permissions(lane.permissions),
            "timeout-minutes": math.ceil(group.ci.timeout / 60) if group.ci.timeout else None,
            "strategy": {"fail-fast": False, "matrix": {"include": matrix}} if matrix else None,
            "env": without_empty_values(env) | lane.env,
            "steps": self._preparation_steps(str(values["lanes-python"])) + self._run_steps(),
        }
        return without_empty_values(job)

    def _values_and_matrix(self) -> tuple[YamlMap, list[OneLine]]:
        """Return each value that may differ between the machines, or an expression for it, and the matrix's entries."""
        entries: list[YamlMap] = []
        for machine in self.group.machines:
            entry: YamlMap = {"name": escape_expressions(one_line(machine.name)), "id": machine.id}
            entry["runner"] = self.steps.runs_on(machine.system, self.group.ci.github.runs_on.get(machine.system))
            entry["pythons"] = "\n".join(machine.pythons)
            entry["lanes-python"] = self.steps.python_for_lanes(machine.pythons)
            entries.append(entry)
        varying = [key for key in entries[0] if any(entry[key] != entries[0][key] for entry in entries)]
        matrix = [OneLine(without_empty_values({key: entry[key] for key in varying})) for entry in entries]
        fallbacks = {"lanes-python": f" || '{self.project.settings.ci.github.python}'"}
        values = entries[0] | {key: expression(f"matrix.{key}{fallbacks.get(key, '')}") for key in varying}
        return values, matrix if varying else []

    def _preparation_steps(self, python_for_lanes: str) -> list[Step]:
        lane = self.group.ci.github
        scripts = self.steps.scripts
        in_container = lane.container is not None
        steps = user_steps(lane.before_checkout)
        steps += self.steps.install(self.group.jobs, python_for_lanes, in_container)
        steps += self.steps.provide_pythons(pythons_of(self.group.jobs), in_container)
        restore = scripts.restore_state()
        if self._uses_cache:
            inputs = _CACHE_INPUTS | {"restore-keys": _CACHE_PREFIX}
            steps.append(action_step("cache/restore", inputs, _IS_NO_TAG))
            variables = " ".join(f'"{name}={value}"' for name, value in scripts.download_variables.items())
            restore.append(f"""printf '%s\\n' {variables} >> "$GITHUB_ENV\"""")
        steps.append(script_step("Restore", restore))
        steps += user_steps(self.project.settings.ci.github.setup, lane.setup)
        return steps + (self.steps.receive(self.group.needs) if self.group.needs else [])

    def _run_steps(self) -> list[Step]:
        group = self.group
        scripts = self.steps.scripts
        env = step_env(machine_variables(self.project, "github", group.jobs, group.ci))
        env |= secrets_to_mask(
            group.ci.github.before_checkout, self.project.settings.ci.github.setup, group.ci.github.setup
        )
        machine_word = group.machines[0].id if len(group.machines) == 1 else '"$LANES_MACHINE"'
        steps = [
            script_step("Run", scripts.run(machine_word, group.ci, bool(group.needs)), env=env),
            script_step("Teardown", scripts.teardown(), "always()", env),
            script_step("Pack", scripts.pack("$LANES_MACHINE"), "always()"),
            upload_step(f"{PART_PREFIX}{expression('github.job')}-{_MACHINE}", [f"{_MACHINE}.tgz"]),
        ]
        if self._uses_cache:
            # No later run can read what a merge queue's run has saved.
            condition = all_of("!cancelled()", "github.event_name != 'merge_group'", _IS_NO_TAG)
            save = script_step("Save", scripts.save_state(self._steps_have_secrets), condition, env)
            steps.append(Step({"name": "Save", "id": "lanes-save", "continue-on-error": True} | save))
            # Until that step has finished, the folder may hold what must not be cached.
            steps.append(
                action_step("cache/save", _CACHE_INPUTS, "!cancelled() && steps.lanes-save.outcome == 'success'")
            )
        return steps + user_steps(self.project.settings.ci.github.after_run, group.ci.github.after_run)

    @property
    def _uses_cache(self) -> bool:
        """Whether the machines use GitHub's cache. One that deploys starts from nothing."""
        return self.steps.scripts.uses_cache(self.group.ci) and not self.group.ci.github.environment

    @property
    def _steps_have_secrets(self) -> bool:
        """Whether a step before the run can get a secret, and so may leave it, or private packages, on the machine."""
        settings, lane = self.project.settings.ci.github, self.group.ci.github
        if (settings.permissions | lane.permissions).get("id-token") == "write":
            return True
        return any(map(reads_a_secret, texts_in([settings.checkout, settings.setup, lane.before_checkout, lane.setup])))
