"""Checks of a job against the rest of the config."""

from lanes.config.convert import mapping
from lanes.config.job_template import JobTemplate
from lanes.config.load import Project
from lanes.config.model.job import Job
from lanes.config.nodes import ConfigError
from lanes.config.placeholders import TESTS
from lanes.errors import suggest


def check_job(template: JobTemplate, job: Job, project: Project) -> None:
    if job.run is not None and not (job.run.strip() if isinstance(job.run, str) else job.run and job.run[0]):
        raise template.error("run", "'run' is empty.")
    for key in ("setup", "check", "teardown", "on_timeout"):
        if not all(getattr(job, key)):
            raise template.error(key, f"{key!r} holds an empty command.")
    if job.cwd.startswith("/") or (".." in job.cwd.split("/") and job.workspace_kind != "checkout"):
        raise template.error("cwd", "'cwd' must be a relative path that stays in the job's workspace.")

    suites = project.settings.suites
    if job.suite is None:
        if any(TESTS in item for item in (job.run if isinstance(job.run, list) else job.args)):
            raise template.error("run", f"{TESTS} is a suite's share, but the job has no 'suite'.")
    elif job.suite not in suites:
        raise template.error("suite", f"there is no suite {job.suite!r}. {suggest(job.suite, suites)}")
    elif (split := suites[job.suite].split) and template.lane not in split:
        raise template.error("suite", f"the split of suite {job.suite!r} gives lane {template.lane!r} no share.")


def check_suites(project: Project) -> None:
    """A share that no job runs would be a silent skip."""
    running = {
        (job.lane, str(keys["suite"].value)) for job in project.jobs.values() for keys in job.layers if "suite" in keys
    }
    for name, node in project.suite_nodes.items():
        for lane in project.settings.suites[name].split:
            place = mapping(mapping(node, "a suite")["split"], "'split'")[lane]
            if lane not in project.lanes:
                raise ConfigError(place, f"suite {name!r}: there is no lane {lane!r}. {suggest(lane, project.lanes)}")
            if (lane, name) not in running:
                raise ConfigError(
                    place, f"suite {name!r}: no job of lane {lane!r} runs its share. Give one 'suite: {name}'."
                )
