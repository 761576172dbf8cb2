"""Checks what the config's schema cannot: that commands are not empty, and that jobs and suites fit together."""

import re

from lanes.config.convert import mapping
from lanes.config.job_template import JobTemplate
from lanes.config.load import Project
from lanes.config.model.job import Job
from lanes.config.nodes import ConfigError
from lanes.config.placeholders import TESTS
from lanes.errors import suggest


def check_job(template: JobTemplate, job: Job, project: Project) -> None:
    """Raise `ConfigError` if one cell of a job has an empty command, a `cwd` outside its workspace, or a bad suite."""
    if job.run is not None and _is_empty(job.run):
        raise template.error("run", "'run' is empty.")
    if job.tox is not None and (job.tox == "ALL" or not re.fullmatch(r"[^\s,{}-][^\s,{}]*", job.tox)):
        raise template.error("tox", "'tox' names one environment. For several, use a job for each, or a matrix.")
    for key in ("setup", "check", "teardown", "on_timeout"):
        if not all(getattr(job, key)):
            raise template.error(key, f"{key!r} holds an empty command.")
    leaves_workspace = ".." in job.cwd.split("/") and job.workspace_kind != "checkout"
    if job.cwd.startswith("/") or leaves_workspace:
        raise template.error("cwd", "'cwd' must be a relative path that stays in the job's workspace.")

    suites = project.settings.suites
    if job.suite is None:
        if takes_test_list(job):
            raise template.error("run", f"{TESTS} stands for a suite's tests, but the job has no 'suite'.")
    elif job.suite not in suites:
        raise template.error("suite", f"there is no suite {job.suite!r}. {suggest(job.suite, suites)}")
    elif suites[job.suite].split and template.lane not in suites[job.suite].split:
        raise template.error("suite", f"the split of suite {job.suite!r} gives lane {template.lane!r} no share.")
    if job.worker_mode == "pytest" and (job.suite is None or suites[job.suite].runner != "pytest"):
        raise template.error(
            "worker_mode",
            "'worker_mode: pytest' needs a suite that pytest runs. Remove it, or give the job 'suite: pytest'.",
        )


def takes_test_list(job: Job) -> bool:
    """Return whether the job's `run` list or `args` has the placeholder `${{ tests }}`."""
    argv = job.run if isinstance(job.run, list) else job.args
    return any(TESTS in word for word in argv)


def check_suite_splits(project: Project) -> None:
    """Raise `ConfigError` if a suite's `split` gives tests to a lane that does not exist or does not run the suite.

    Those tests would otherwise be skipped without anyone noticing.
    """
    lanes_and_suites = set()
    for job in project.jobs.values():
        for keys in job.layers:
            if "suite" in keys:
                lanes_and_suites.add((job.lane, str(keys["suite"].value)))
    for name, node in project.suite_nodes.items():
        for lane in project.settings.suites[name].split:
            place = mapping(mapping(node, "a suite")["split"], "'split'")[lane]
            if lane not in project.lanes:
                raise ConfigError(place, f"suite {name!r}: there is no lane {lane!r}. {suggest(lane, project.lanes)}")
            if (lane, name) not in lanes_and_suites:
                raise ConfigError(
                    place, f"suite {name!r}: no job of lane {lane!r} runs its share. Give one 'suite: {name}'."
                )


def _is_empty(command: str | list[str]) -> bool:
    if isinstance(command, str):
        return not command.strip()
    return not command or not command[0]
