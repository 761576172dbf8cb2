"""Proposes a job for each environment in tox's `env_list`."""

import re
from pathlib import Path

from lanes.app.first_config.proposal import Proposal, is_named_for_tests, is_too_old_for_suite
from lanes.app.first_config.pytest_commands import script_runs_pytest
from lanes.config.tox_environments import ToxEnvironments, find_environments

# This matches a requirement that allows only a pytest before 7, such as `pytest==6.2.5` or `pytest>=6,<7`.
_OLD_PYTEST = re.compile(r"(?i)pytest(?![\w.-])[^;]*?(?:(?:==|~=|<=?)\s*[1-6](?!\d)|<\s*7(?:\.0)*(?![\d.]))")


def propose(root: Path) -> Proposal | None:
    """Return jobs for the environments that a bare `tox` runs, or None if the folder has no settings for tox.

    If none of those runs pytest, an environment with a name such as `tests` is added although it is not in the list.
    """
    environments = find_environments(root)
    if environments is None or environments.path.parent != root:
        return None
    defaults = environments.default_names()
    others = environments.other_names()
    with_pytest = [name for name in defaults + others if script_runs_pytest("\n".join(environments.commands(name)))]
    if set(defaults).isdisjoint(with_pytest):
        defaults = [*filter(is_named_for_tests, with_pytest), *defaults]

    proposal = Proposal(tool=f"the tox environments in {environments.path.name}")
    computed = [name for name in defaults if "{" in name]
    without_commands = [name for name in defaults if name not in computed and not environments.commands(name)]
    for name in defaults:
        if name in computed or name in without_commands:
            continue
        proposal.jobs[name] = {"tox": name}
        if name in with_pytest and _can_load_plugin(environments, name):
            proposal.jobs[name]["suite"] = "pytest"
    proposal.leave_out("tox environments", [name for name in others if name not in defaults], "are not in env_list")
    proposal.leave_out("tox environments", list(filter(environments.describes, without_commands)), "have no commands")
    proposal.leave_out("entries of env_list", computed, "only tox can work out")
    if any(map(environments.python, proposal.jobs)):
        proposal.tips.append("`lanes run --python available` runs the environments for the Pythons that are installed.")
    return proposal


def _can_load_plugin(environments: ToxEnvironments, name: str) -> bool:
    """Return False if the environment's Python or pytest is too old for Lanes' pytest plugin."""
    has_old_pytest = any(map(_OLD_PYTEST.match, environments.setting(name, "deps")))
    return not has_old_pytest and not is_too_old_for_suite(environments.python(name))
