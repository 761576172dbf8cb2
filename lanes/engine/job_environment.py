"""Builds the environment variables that a job inherits and declares. `Supervisor.env` adds those of each attempt."""

import os
from collections.abc import Mapping, Sequence
from os.path import realpath

from lanes.config.model.job import Job
from lanes.config.placeholders import matrix_variable
from lanes.config.python_version import is_path
from lanes.plan.job_python import JobPython
from lanes.plan.request import Plan, PlannedJob
from lanes.system.inherited_variables import is_inherited, matches_any

# These differ in every CI run. In a cache key they would prevent every hit, so a cached job does not get them.
# Variables that code branches on, such as GITHUB_REF, must not be listed: a check would skip itself without them.
_CI_RUN_IDENTIFIERS = frozenset(
    {
        # GitHub Actions
        "ACTIONS_ORCHESTRATION_ID",
        "GITHUB_ACTION",
        "GITHUB_ACTION_REF",
        "GITHUB_ACTION_REPOSITORY",
        "GITHUB_RUN_ATTEMPT",
        "GITHUB_RUN_ID",
        "GITHUB_RUN_NUMBER",
        "GITHUB_SHA",
        "GITHUB_WORKFLOW_SHA",
        "RUNNER_NAME",
        "RUNNER_TRACKING_ID",
        # TeamCity and Jenkins
        "BUILD_DISPLAY_NAME",
        "BUILD_ID",
        "BUILD_NUMBER",
        "BUILD_TAG",
        "BUILD_URL",
        "BUILD_VCS_NUMBER",
        # GitLab
        "CI_COMMIT_SHA",
        "CI_COMMIT_SHORT_SHA",
        "CI_JOB_ID",
        "CI_JOB_STARTED_AT",
        "CI_JOB_URL",
        "CI_PIPELINE_CREATED_AT",
        "CI_PIPELINE_ID",
        "CI_PIPELINE_IID",
        "CI_PIPELINE_URL",
    }
)

# These would lead an agent from its empty home back to the user's own settings and skills.
_SETTINGS_FOLDERS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "CURSOR_CONFIG_DIR", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME")

# With these, a hung Python process prints its stacks when it is aborted, and loses no buffered output.
_DEFAULTS = {"PYTHONFAULTHANDLER": "1", "PYTHONUNBUFFERED": "1"}


def inherited_environment(plan: Plan, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables of the `lanes` process that jobs may inherit. Declared secrets are not among them."""
    # TEAMCITY_VERSION makes test runners print service messages, which would report each test twice.
    withheld = {*plan.secret_names, "TEAMCITY_VERSION"}
    if plan.request.github_check or plan.request.github_comment:
        withheld.add("GITHUB_TOKEN")
    inherited = {"CI": "true"} if plan.on_ci else {}
    for name, value in environ.items():
        if is_inherited(name) and name not in withheld:
            inherited[name] = value
    return inherited


def job_environment(
    job: PlannedJob,
    inherited: dict[str, str],
    secrets: dict[str, str],
    inheritable: Sequence[str] | None,
    reuses_tests: bool = False,
) -> dict[str, str]:
    """Return one job's variables: those that it inherits, its matrix values, its `env` and its declared secrets.

    `inheritable` holds the names and globs of the variables that the job may inherit, or is None if it may inherit all.
    `reuses_tests` says that the job is a pytest suite under `--changed`, whose records are keyed as a cached job is.
    """
    definition = job.definition
    env = _DEFAULTS | _select_inherited(definition, inherited, inheritable, definition.is_cached or reuses_tests)
    if definition.agent and definition.has_empty_home:
        for name in _SETTINGS_FOLDERS:
            if not matches_any(name, definition.pass_env):
                env.pop(name, None)
    if job.python and job.python.source == "key":
        _choose_python(env, job.python, definition)
    for name, value in job.matrix.items():
        env[matrix_variable(name)] = value
    for name, value in definition.env.items():
        env[str(name)] = value
    for secret in definition.secrets:
        if secret.name in secrets:
            env[secret.name] = secrets[secret.name]
    env["LANES_JOB"] = job.id
    env["LANES_JOB_LANE"] = job.lane
    env["LANES_TRIAL"] = str(job.trial or 1)
    return env


def _choose_python(env: dict[str, str], python: JobPython, job: Job) -> None:
    """Make uv and Nox use the Python of the job's `python` key. The job's workspace puts it on the PATH."""
    env["UV_PYTHON"] = python.request
    interpreter = python.interpreter
    if interpreter and is_path(python.text) and not interpreter.is_virtual:
        # Given its path, `uv pip install` would install into the interpreter itself and not into the job's environment.
        env["UV_PYTHON"] = interpreter.version.request
        env["UV_PYTHON_PREFERENCE"] = "system"
    if job.nox:
        env["LANES_NOX_PYTHON"] = python.request
    # Poetry, PDM and Hatch prefer an activated environment to the PATH.
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if interpreter and name in env and realpath(env[name]) != realpath(interpreter.prefix):
            del env[name]


def _select_inherited(
    job: Job, inherited: dict[str, str], inheritable: Sequence[str] | None, has_key: bool
) -> dict[str, str]:
    if inheritable is not None:
        return {name: value for name, value in inherited.items() if matches_any(name, inheritable)}
    if not has_key:
        return inherited
    requested = (*job.pass_env, *job.ignore_env)
    selected = {}
    for name, value in inherited.items():
        if not _is_run_identifier(name, inherited) or matches_any(name, requested):
            selected[name] = value
    return selected


def _is_run_identifier(name: str, inherited: Mapping[str, str]) -> bool:
    """Return whether a CI server sets this variable to a different value in every run, or on every machine.

    Users give some of these names to variables of their own, which a job must keep.
    """
    if name == "AGENT_NAME":
        return "TEAMCITY_BUILD_PROPERTIES_FILE" in inherited
    is_on_ci = "CI" in inherited or "JENKINS_URL" in inherited
    if name == "HOSTNAME":
        return is_on_ci and inherited[name] == os.uname().nodename
    if name.startswith("BUILD_") and not is_on_ci:
        return False
    return name in _CI_RUN_IDENTIFIERS or name.startswith("BUILD_VCS_NUMBER_")
