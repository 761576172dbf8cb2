"""Generates the GitHub workflow for `lanes ci github`.

The workflow has a job for each group of machines, and a final job that merges their results. In the modules that build
it, a "workflow job" is one of those, as opposed to a job of a lane.
"""

from lanes.ci.generated_files import checkout_of, read
from lanes.ci.github.action_pins import with_action_versions
from lanes.ci.github.machine_job import MachineJob
from lanes.ci.github.merge_job import MergeJob, changes_job
from lanes.ci.github.own_jobs import OwnJobs
from lanes.ci.github.workflow_steps import CommonSteps
from lanes.ci.github.workflow_triggers import CHANGES_JOB, WorkflowTriggers
from lanes.ci.github.workflow_yaml import YamlMap, dump_workflow, expression, without_empty_values
from lanes.config.load import Project
from lanes.config.model.github_settings import MERGE_JOB
from lanes.pipeline.layout import Layout

PATH = ".github/workflows/lanes.yml"


def generate(project: Project, layout: Layout, folder: str, notice: str) -> dict[str, str]:
    """Return the workflow's text, keyed by its path. `folder` is the project's path in the repository."""
    text = dump_workflow(_workflow(project, layout, folder), notice)
    return {PATH: with_action_versions(text, existing=read(checkout_of(project.root) / PATH) or "")}


def _workflow(project: Project, layout: Layout, folder: str) -> YamlMap:
    steps = CommonSteps(project, folder)
    triggers = WorkflowTriggers(project, layout)
    own_jobs = OwnJobs(project, layout, steps)
    jobs = {CHANGES_JOB: changes_job(steps)} if triggers.has_path_filters else {}
    for group in layout.groups:
        jobs[group.id] = MachineJob(project, group, steps, triggers).build()
    jobs[MERGE_JOB] = MergeJob(project, layout, steps, triggers, own_jobs).build()
    workflow = {
        "name": "Lanes",
        "on": triggers.events(),
        "permissions": {"contents": "read"},
        "concurrency": {
            "group": f"lanes-{expression('github.event.pull_request.number || github.run_id')}",
            "cancel-in-progress": True,
        },
        "defaults": {"run": {"shell": "bash"}},
        "env": project.settings.ci.github.env,
        "jobs": jobs | own_jobs.build(),
    }
    return without_empty_values(workflow)
