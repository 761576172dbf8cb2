"""The variables that a job gets."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from lanes.config.placeholders import matrix_variable
from lanes.plan.model import Plan, PlannedJob
from lanes.system.variables import is_inherited

# What a container inherits, and what a sandbox or a cached job inherits besides.
CONTAINER_BASE = ("CI", "TZ", "NO_COLOR")
HOST_BASE = (*CONTAINER_BASE, "PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_*", "SSL_CERT_*")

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
        inherited = {name: inherited[name] for name in inherited if any(fnmatchcase(name, each) for each in allowed)}
    return {
        **_DEFAULTS,
        **inherited,
        **{matrix_variable(name): value for name, value in job.matrix.items()},
        **{str(name): value for name, value in definition.env.items()},
        **{secret.name: secrets[secret.name] for secret in definition.secrets if secret.name in secrets},
        "LANES_JOB": job.id,
        "LANES_JOB_LANE": job.lane,
    }
