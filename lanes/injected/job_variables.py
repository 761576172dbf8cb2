"""Puts Lanes' settings back into the environment of a command that Nox or tox starts.

`$LANES_OWN_PYTHONPATH` and `$LANES_OWN_PYTEST_PLUGINS` hold the entries that come from the job and not from Lanes. A
Nox session or a tox environment is free to drop those.
"""

from __future__ import annotations

import os
from collections.abc import Mapping

_JOB_VARIABLES = ("COVERAGE_FILE", "UV_PROJECT_ENVIRONMENT")
_WORKER_VARIABLES = ("LANES_WORKER", "LANES_ATTEMPT", "LANES_PYTEST", "PYTHONHASHSEED")
_LIST_SEPARATORS = {"PYTHONPATH": os.pathsep, "PYTEST_PLUGINS": ","}


def own_entries(job_env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that tell `restore_variables` which entries of the lists are the job's own."""
    return {f"LANES_OWN_{name}": job_env.get(name, "") for name in _LIST_SEPARATORS}


def restore_variables(command_env: Mapping[str, str], job_env: Mapping[str, str]) -> dict[str, str]:
    """Return a command's environment, with the settings from Lanes put back that Nox or tox dropped.

    Those are variables such as `COVERAGE_FILE`, and Lanes' entries in `PYTHONPATH` and `PYTEST_PLUGINS`.
    """
    env = dict(command_env)
    is_worker = "LANES_WORKER" in job_env
    names = list(_JOB_VARIABLES)
    if is_worker:
        names += _WORKER_VARIABLES
    for name in names:
        if name in job_env:
            env.setdefault(name, job_env[name])
    for name, separator in _LIST_SEPARATORS.items():
        present = env[name].split(separator) if env.get(name) else []
        not_needed = ["", *present, *job_env.get(f"LANES_OWN_{name}", "").split(separator)]
        dropped = [entry for entry in job_env.get(name, "").split(separator) if entry not in not_needed]
        if dropped:
            env[name] = separator.join([*dropped, *present])
    suffix = job_env.get("LANES_COVERAGE_SUFFIX", "")
    if is_worker and suffix and not env["COVERAGE_FILE"].endswith(suffix):
        env["COVERAGE_FILE"] += suffix
    return env
