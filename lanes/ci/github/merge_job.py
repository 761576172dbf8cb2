"""Builds the workflow job that merges the results of all machines, and the one that applies the path filters."""

from collections import defaultdict
from typing import NamedTuple

from lanes.ci.github.own_jobs import OwnJobs
from lanes.ci.github.workflow_steps import CommonSteps, script_step, secrets_to_mask, step_env, upload_step, user_steps
from lanes.ci.github.workflow_triggers import BASE_COMMIT, CHANGES_JOB, HAS_BASE, WorkflowTriggers
from lanes.ci.github.workflow_yaml import Step, YamlMap, expression, without_empty_values
from lanes.ci.pipeline_variables import machine_variables
from lanes.config.load import Project
from lanes.config.model.ci_settings import LaneCi
from lanes.config.model.github_settings import MERGE_JOB
from lanes.pipeline.job_graph import PipelineJob
from lanes.pipeline.layout import Layout, pythons_of

_BASE_ENV = {"LANES_BASE": expression(BASE_COMMIT)}
_BASE_WORD = '"$LANES_BASE"'


def changes_job(steps: CommonSteps) -> YamlMap:
    """Return the workflow job whose output lists the lanes that their `ci.paths` leave out."""
    script = [f"unchanged=$({steps.scripts.list_unchanged_lanes(_BASE_WORD)})"]
    script.append('echo "unchanged=$unchanged" | tee -a "$GITHUB_OUTPUT"')
    compare = Step({"name": "Compare", "id": "compare"} | script_step("Compare", script, env=_BASE_ENV))
    return {
        "name": "changed paths",
        "if": HAS_BASE,
        "runs-on": steps.runs_on("linux"),
        "outputs": {"unchanged": expression("steps.compare.outputs.unchanged")},
        "steps": [*steps.install([], with_base=True), compare],
    }


class MergeJob(NamedTuple):
    """Builds the workflow job that merges the run folders of all machines and uploads the reports."""

    project: Project
    layout: Layout
    steps: CommonSteps
    triggers: WorkflowTriggers
    own_jobs: OwnJobs

    def build(self) -> YamlMap:
        """Return the job. It runs even if others failed, because GitHub counts a skipped required check as passed.

        See https://docs.github.com/en/actions/how-tos/write-workflows/choose-when-workflows-run/control-jobs-with-conditions
        """
        settings = self.project.settings.ci.github
        needs = [CHANGES_JOB] * self.triggers.has_path_filters + [group.id for group in self.layout.groups]
        reporting = {"checks": settings.check, "pull-requests": settings.comment}
        # The first variable names the archive of the run folder, as it does on the other machines.
        env = {"LANES_MACHINE": "run", "LANES_PYTHONS": "\n".join(pythons_of(self._jobs))}
        job = {
            "name": MERGE_JOB,
            "needs": needs + self.own_jobs.before_merge,
            "if": "always()",
            "runs-on": self.steps.runs_on("linux"),
            "permissions": self.steps.permissions({scope: "write" for scope in reporting if reporting[scope]}),
            "env": without_empty_values(env),
            "steps": self._preparation_steps() + self._merge_steps(),
        }
        return without_empty_values(job)

    @property
    def _jobs(self) -> list[PipelineJob]:
        """The jobs that wait for the merge, whatever the event."""
        return self.layout.merge_jobs_for(self.layout.lanes)

    def _preparation_steps(self) -> list[Step]:
        """Return the steps before the merge. The user's `setup` is among them only if the merge has jobs to run."""
        python = self.steps.python_for_lanes(pythons_of(self._jobs))
        steps = self.steps.install(self._jobs, python, with_base=self.triggers.has_path_filters)
        if self._jobs:
            steps += self.steps.provide_pythons(pythons_of(self._jobs))
            steps.append(script_step("Restore", self.steps.scripts.restore_state()))
            steps += user_steps(self.project.settings.ci.github.setup)
        return steps + self.steps.receive()

    def _merge_steps(self) -> list[Step]:
        settings = self.project.settings.ci.github
        scripts = self.steps.scripts
        job_env = self._job_variables()
        env = {"LANES_TRIGGER": self.triggers.current_trigger()} | job_env
        flags = ["--github-check"] * settings.check + ["--github-comment"] * settings.comment
        if flags:
            env["GITHUB_TOKEN"] = expression("github.token")
        if self.triggers.has_path_filters:
            env |= _BASE_ENV
            flags.append(f"--base {_BASE_WORD}")
        # The merge judges only the uploaded results. A job can fail after it has made them, or be one of the user's.
        has_failed = "always() && (contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled'))"
        return [
            script_step("Merge", scripts.merge('"$LANES_TRIGGER"', *flags), env=env),
            script_step("Check that every job passed", ['echo "::error::A job did not pass."; exit 1'], has_failed),
            script_step("Check that this workflow is up to date", scripts.check_up_to_date("github"), "!cancelled()"),
            script_step("Teardown", scripts.teardown(), "always()", job_env),
            script_step("Pack", scripts.pack("$LANES_MACHINE"), "always()"),
            upload_step("lanes-report", ["run/report.html", "run/junit.xml", "run/result.json", "run.tgz"]),
            *self.own_jobs.export_steps(),
            *user_steps(settings.after_merge),
        ]

    def _job_variables(self) -> dict[str, str]:
        """Return the secrets and `opt_in` variables of the merge's jobs. An event gets only those of its own lanes."""
        variables = machine_variables(self.project, "github", self._jobs, LaneCi())
        env = step_env(variables)
        lanes_by_secret = defaultdict(list)
        for lane in self.layout.lanes:
            for name in machine_variables(self.project, "github", self.layout.merge_jobs_for([lane]), LaneCi()).secrets:
                lanes_by_secret[name].append(lane)
        for name, lanes in lanes_by_secret.items():
            if condition := self.triggers.any_is_triggered(lanes):
                env[name] = expression(f"({condition}) && secrets.{variables.secrets[name] or name} || ''")
        return env | (secrets_to_mask(self.project.settings.ci.github.setup) if self._jobs else {})
