"""The variables that a job gets."""

from collections.abc import Mapping

from lanes.config.placeholders import matrix_variable
from lanes.plan.request import Plan, PlannedJob
from lanes.system.inherited_variables import is_inherited, matches_any

# What a container inherits, and what a sandbox inherits besides.
CONTAINER_BASE = ("CI", "TZ", "NO_COLOR")
HOST_BASE = (*CONTAINER_BASE, "PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_*", "SSL_CERT_*")

# These differ in every CI run. In a cache key they would prevent every hit, so a cached job does not get them.
_CI_RUN_IDENTIFIERS = frozenset(
    {
        *("GITHUB_RUN_ID", "GITHUB_RUN_NUMBER", "GITHUB_RUN_ATTEMPT", "GITHUB_SHA", "GITHUB_WORKFLOW_SHA"),
        *("GITHUB_ACTION", "RUNNER_NAME", "RUNNER_TRACKING_ID", "ACTIONS_ORCHESTRATION_ID"),
        *("BUILD_NUMBER", "BUILD_VCS_NUMBER", "BUILD_URL", "BUILD_ID", "BUILD_TAG", "BUILD_DISPLAY_NAME"),
        *("CI_JOB_ID", "CI_JOB_URL", "CI_JOB_STARTED_AT", "CI_PIPELINE_ID", "CI_PIPELINE_IID", "CI_PIPELINE_URL"),
        *("CI_PIPELINE_CREATED_AT", "CI_COMMIT_SHA", "CI_COMMIT_SHORT_SHA"),
    }
)

# The stack of a hung Python process, and its last lines of output, must not die with it.
_DEFAULTS = {"PYTHONFAULTHANDLER": "1", "PYTHONUNBUFFERED": "1"}


def inherited_environment(plan: Plan, environ: Mapping[str, str]) -> dict[str, str]:
    # TEAMCITY_VERSION makes test runners print service messages, which would report each test twice.
    withheld = {*plan.secret_names, "TEAMCITY_VERSION", *(["GITHUB_TOKEN"] if plan.request.github_check else [])}
    inherited = {name: value for name, value in environ.items() if is_inherited(name) and name not in withheld}
    return {"CI": "true"} | inherited if plan.on_ci else inherited


def job_environment(job: PlannedJob, inherited: dict[str, str], secrets: dict[str, str]) -> dict[str, str]:
    definition = job.definition
    if definition.isolated:
        allowed = (*(CONTAINER_BASE if definition.container else HOST_BASE), *definition.pass_env)
        inherited = {name: value for name, value in inherited.items() if matches_any(name, allowed)}
    elif definition.is_cached:
        asked_for = (*definition.pass_env, *definition.ignore_env)
        withheld = {
            name for name in inherited if _is_run_identifier(name, inherited) and not matches_any(name, asked_for)
        }
        inherited = {name: value for name, value in inherited.items() if name not in withheld}
    return {
        **_DEFAULTS,
        **inherited,
        **{matrix_variable(name): value for name, value in job.matrix.items()},
        **{str(name): value for name, value in definition.env.items()},
        **{secret.name: secrets[secret.name] for secret in definition.secrets if secret.name in secrets},
        "LANES_JOB": job.id,
        "LANES_JOB_LANE": job.lane,
    }


def _is_run_identifier(name: str, inherited: Mapping[str, str]) -> bool:
    if name.startswith("BUILD_") and "CI" not in inherited and "JENKINS_URL" not in inherited:
        return False  # Off CI, such a name is the user's own.
    return name in _CI_RUN_IDENTIFIERS or name.startswith("BUILD_VCS_NUMBER_")
