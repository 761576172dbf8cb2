"""Decides which environment variables of the `lanes` process reach a job in a container or a sandbox."""

from lanes.config.model.job import Job

_CONTAINER_VARIABLES = ("CI", "TZ", "NO_COLOR")
# A sandbox runs the host's programs, so it also needs the variables that describe the host.
_SANDBOX_VARIABLES = (*_CONTAINER_VARIABLES, "PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_*", "SSL_CERT_*")


def inheritable_variables(job: Job) -> tuple[str, ...] | None:
    """Return the names and globs of the variables that the job may inherit, or None if it may inherit all."""
    if not job.isolated:
        return None
    base = _CONTAINER_VARIABLES if job.container else _SANDBOX_VARIABLES
    return (*base, *job.pass_env)
