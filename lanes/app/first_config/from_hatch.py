"""Proposes the job that runs pytest in a project that has Hatch environments."""

import re
from pathlib import Path

from lanes.app.first_config.project_files import has_python_tests, read_toml, subtable
from lanes.app.first_config.proposal import Proposal, is_named_for_tests
from lanes.app.first_config.pytest_commands import script_runs_pytest

_TEST_ENVIRONMENT = "hatch-test"  # `hatch test` uses this one.


def propose(root: Path) -> Proposal | None:
    """Return a job for `hatch test` or for a script that runs pytest, or None if the project has no environments.

    A project that only builds with hatchling is not one that runs through Hatch.
    """
    environments = subtable(read_toml(root / "pyproject.toml"), "tool", "hatch", "envs")
    environments |= subtable(read_toml(root / "hatch.toml"), "envs")
    if not environments:
        return None
    scripts = {}
    for environment in environments:
        for name, commands in subtable(environments, environment, "scripts").items():
            scripts[f"{environment}:{name}"] = "\n".join(commands) if isinstance(commands, list) else str(commands)
    with_pytest = [name for name, text in scripts.items() if script_runs_pytest(re.sub(r"\{[^{}]*\}", "", text))]

    proposal = Proposal(tool="the tests through Hatch")
    chosen = ""
    if with_pytest and _TEST_ENVIRONMENT not in environments:
        chosen = max(with_pytest, key=lambda name: [*map(is_named_for_tests, reversed(name.split(":")))])
        proposal.jobs["tests"] = {"run": ["hatch", "run", chosen.removeprefix("default:")], "suite": "pytest"}
    elif has_python_tests(root):
        proposal.jobs["tests"] = {"run": ["hatch", "test"], "suite": "pytest"}
        if "matrix" in subtable(environments, _TEST_ENVIRONMENT):
            proposal.left_out.append("the other cells of the hatch-test matrix, which `hatch test --all` runs")
    others = [name for name in scripts if name != chosen and not name.startswith(f"{_TEST_ENVIRONMENT}:")]
    proposal.leave_out("Hatch scripts", others, "are not the main tests")
    return proposal
