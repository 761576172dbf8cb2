"""Checks that tox is installed for the jobs that have the `tox` key."""

import os

from lanes.plan.request import Plan, PlannedJob
from lanes.system.tox_program import TOX_NOT_FOUND, find_tox


def tox_problem(plan: Plan, jobs: list[PlannedJob]) -> str:
    """Return why one of these tox jobs cannot start tox, or "" if all can.

    A job in a container uses its image's tox. A job with `setup` or `needs` may install tox before it starts.
    """
    for job in jobs:
        definition = job.definition
        if definition.container or definition.setup or job.needs:
            continue
        if find_tox(plan.root, os.environ | {str(name): value for name, value in definition.env.items()}) is None:
            return TOX_NOT_FOUND
    return ""
