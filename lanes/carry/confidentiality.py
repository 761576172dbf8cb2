"""Decides which of a run's jobs and packages must stay out of a cache that any pull request can read."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from lanes.engine.job_environment import inherited_environment, job_environment
from lanes.environments.pip_settings import read_settings
from lanes.executors.inheritable_variables import inheritable_variables
from lanes.plan.request import Plan
from lanes.secrets.detect_credentials import credentials_in

_INDEX_VARIABLES = r"(PIP|UV|POETRY|PDM)_(.*INDEX.*|FIND_LINKS|PYPI_.*|REPOSITORIES_.*)"
_PIP_INDEX_SETTINGS = ("index-url", "extra-index-url", "find-links")
_PUBLIC_HOSTS = ("pypi.org", "test.pypi.org", "files.pythonhosted.org")


def credential_names(environ: Mapping[str, str]) -> list[str]:
    """Return the names of the variables that look like credentials."""
    names = []
    for name, value in environ.items():
        # Python's Docker images set this to the fingerprint of a release manager's public key.
        is_fingerprint = name == "GPG_KEY" and re.fullmatch(r"[0-9A-F]{40}", value)
        if not is_fingerprint and any(credentials_in(name, value)):
            names.append(name)
    return sorted(names)


def private_jobs(plan: Plan, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the jobs that get a secret, or wait for one that does. Each id maps to a clause that says why.

    A declared secret counts even if it is not set here, because the job may have run on another machine.
    """
    inherited = inherited_environment(plan, environ)
    credentials = credential_names(inherited)
    reasons = {}
    for job in plan.jobs.values():  # Each job comes after those that it waits for.
        env = job_environment(job, inherited, {}, inheritable_variables(job.definition))
        secrets = [str(secret.name) for secret in job.definition.secrets]
        secrets += [name for name in credentials if env.get(name) == inherited[name]]
        awaited = [job_id for job_id in (*job.needs, *job.after) if job_id in reasons]
        if secrets:
            reasons[job.id] = f"it gets ${secrets[0]}"
        elif awaited:
            reasons[job.id] = f"it waits for {awaited[0]}"
    return reasons


def private_index(environ: Mapping[str, str]) -> str | None:
    """Return a clause that says why packages may have come from a private index, or None."""
    for name, value in sorted(environ.items()):
        if re.fullmatch(_INDEX_VARIABLES, name) and _names_other_host(value):
            return f"${name} names a package index"
    settings = read_settings(environ, None)
    if any(_names_other_host(settings.get(name, "")) for name in _PIP_INDEX_SETTINGS):
        return "pip's config names a package index"
    home = Path(environ.get("HOME") or Path.home())
    user_config = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    for file in (environ.get("UV_CONFIG_FILE", ""), user_config / "uv/uv.toml", "/etc/uv/uv.toml"):
        if os.path.isfile(file) and _names_other_host(Path(file).read_text("utf-8", "replace")):
            return f"{file} names a package index"
    netrc = environ.get("NETRC") or home / ".netrc"
    if os.path.isfile(netrc):
        return f"{netrc} may hold the login of a package index"
    return None


def _names_other_host(text: str) -> bool:
    """Return whether the text holds the URL of a server other than PyPI."""
    urls = re.findall(r"""https?://[^\s,"']+""", text, re.IGNORECASE)
    return any(urlsplit(url).hostname not in _PUBLIC_HOSTS for url in urls)
