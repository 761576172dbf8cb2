"""Builds the environment variables that a job inherits and declares. `Supervisor.env` adds those of each attempt."""

from collections.abc import Mapping, Sequence, Set
from os.path import realpath
from pathlib import Path

from lanes.config.model.job import Job
from lanes.config.placeholders import matrix_variable
from lanes.config.python_version import is_path
from lanes.errors import JobError
from lanes.plan.job_python import JobPython
from lanes.plan.request import Plan, PlannedJob
from lanes.system.inherited_variables import MACHINE_IMAGE, SESSION_HANDLES, is_inherited, matches_any

# These differ in every CI run. In a cache key they would prevent every hit, so a cached job does not get them.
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
        MACHINE_IMAGE,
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

# These tell the equal machines of a CI pool apart.
_MACHINE_NAMES = ("HOSTNAME", "AGENT_NAME")
# GitHub's runner gives each step its own files in this folder, and names them in variables such as GITHUB_OUTPUT.
_STEP_FILES = "/_runner_file_commands/"

# These differ between a pull request and its base, and code may branch on them. So a cached job gets each one that a
# file of the repository names, and its key then includes the value. It does not get the others.
# https://docs.github.com/en/actions/reference/workflows-and-actions/variables#default-environment-variables
_CI_TRIGGER_VARIABLES = frozenset(
    {
        *("GITHUB_REF", "GITHUB_REF_NAME", "GITHUB_REF_PROTECTED", "GITHUB_REF_TYPE", "GITHUB_WORKFLOW_REF"),
        *("GITHUB_BASE_REF", "GITHUB_HEAD_REF", "GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH"),
        *("GITHUB_ACTOR", "GITHUB_ACTOR_ID", "GITHUB_TRIGGERING_ACTOR", "BUILD_IS_PERSONAL"),
    }
)
_NOT_RUN_BY_JOBS = (".github/workflows/*.yml", ".github/workflows/*.yaml", ".teamcity", "*.md", "*.rst")
# This entry of the inherited variables lists the trigger variables that no file names. No job gets it.
_UNUSED_TRIGGER_VARIABLES = "LANES_UNUSED_TRIGGER_VARIABLES"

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
    if (plan.feeds_cache or plan.request.changed) and (present := _CI_TRIGGER_VARIABLES & inherited.keys()):
        inherited[_UNUSED_TRIGGER_VARIABLES] = " ".join(_not_in_repository(present, plan.root))
    return inherited


def _not_in_repository(names: Set[str], root: Path) -> list[str]:
    """Return the names that no file of the repository holds, apart from pipelines and docs. Outside git, none."""
    from lanes.system.git import ANY_OWNER, git

    search = ("grep", "--untracked", "-I", "--fixed-strings", "--word-regexp", "-f", "-")
    output = ("--only-matching", "-h", "--no-color", "--no-line-number", "--no-column")
    paths = [":/", *(f":(top,exclude){pattern}" for pattern in _NOT_RUN_BY_JOBS)]
    try:
        found = git(root, *ANY_OWNER, *search, *output, "--", *paths, stdin="\n".join(names).encode(), ok=(0, 1))
    except JobError:
        return []
    return sorted(names - set(found.split()))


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
    env.pop(_UNUSED_TRIGGER_VARIABLES, None)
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
    unused = inherited.get(_UNUSED_TRIGGER_VARIABLES, "").split()
    selected = {}
    for name, value in inherited.items():
        if not (name in unused or _is_run_identifier(name, inherited)) or matches_any(name, requested):
            selected[name] = value
    return selected


def _is_run_identifier(name: str, inherited: Mapping[str, str]) -> bool:
    """Return whether a CI server sets this variable to a different value in every run."""
    if name.startswith("BUILD_") or name in _MACHINE_NAMES:
        if "CI" not in inherited and "JENKINS_URL" not in inherited:
            return False  # Outside CI, a variable with such a name is the user's own.
        if name in _MACHINE_NAMES:
            return True
    if _STEP_FILES in inherited[name] and name not in SESSION_HANDLES:
        return True
    return name in _CI_RUN_IDENTIFIERS or name.startswith("BUILD_VCS_NUMBER_")
