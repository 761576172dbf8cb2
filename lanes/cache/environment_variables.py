"""Decides which of a job's environment variables are in its cache key, and computes their digests."""

import os
from collections.abc import Collection, Mapping

from lanes.config.model.job import Job
from lanes.injected.value_digests import slow_digest
from lanes.plan.request import PlannedJob
from lanes.secrets.masker import Masker
from lanes.system.inherited_variables import NEVER_IN_A_KEY, SESSION_HANDLES, matches_any
from lanes.system.value_digest import digest_of

# This variable can select tests, and a pass of some tests must never stand in for a pass of all.
_ALWAYS_COUNTED = "PYTEST_ADDOPTS"
# GitHub's runner gives each step its own files in this folder, and names them in variables such as GITHUB_OUTPUT.
_STEP_FILES = "/_runner_file_commands/"


def variable_digests(job: PlannedJob, env: Mapping[str, str], masker: Masker) -> dict[str, str]:
    """Return a digest for each variable that counts in the job's key. The names have the form `$NAME`."""
    secrets = {str(secret.name) for secret in job.definition.secrets}
    digests = {}
    for name, value in env.items():
        if not _is_in_key(name, job.definition, secrets):
            continue
        data = os.fsencode(value)
        if name in SESSION_HANDLES or (name.startswith("GITHUB_") and _STEP_FILES in value):
            digest = digest_of(bool(value))
        elif name in secrets or masker.holds(data):
            digest = slow_digest(data, salt=os.fsencode(f"{job.id} {name}"))
        else:
            digest = digest_of(data)
        digests[f"${name}"] = digest
    return digests


def _is_in_key(name: str, job: Job, secrets: Collection[str]) -> bool:
    """Return whether an environment variable belongs in the job's cache key.

    `PYTEST_ADDOPTS` always does. Those in `ignore_env` or `NEVER_IN_A_KEY` do not. Of the rest, all do, or with
    `trust_inputs` only the secrets and those in `pass_env`.
    """
    if name == _ALWAYS_COUNTED:
        return True
    if name in NEVER_IN_A_KEY or matches_any(name, job.ignore_env):
        return False
    return not job.trust_inputs or name in secrets or matches_any(name, job.pass_env)
