"""Proposes the job that runs pytest in a Poetry project."""

import shlex
from pathlib import Path

from lanes.app.first_config.project_files import brings_pytest, groups_for_tests, has_python_tests, read_toml, subtable
from lanes.app.first_config.proposal import Proposal


def propose(root: Path) -> Proposal | None:
    """Return a job that installs the project with Poetry and runs pytest, or None if the project does not use it."""
    manifest = read_toml(root / "pyproject.toml")
    poetry = subtable(manifest, "tool", "poetry")
    if not (poetry or (root / "poetry.lock").is_file()):
        return None
    proposal = Proposal(tool="the tests through Poetry")
    if not has_python_tests(root):
        return proposal

    groups = dict(subtable(manifest, "dependency-groups"))
    for name in subtable(poetry, "group"):
        groups[name] = [*groups.get(name, []), *subtable(poetry, "group", name, "dependencies")]
    optional = {name: groups.pop(name) for name in list(groups) if subtable(poetry, "group", name).get("optional")}
    extras = subtable(poetry, "extras") | subtable(manifest, "project", "optional-dependencies")
    installed = [*subtable(manifest, "project").get("dependencies", []), *subtable(poetry, "dev-dependencies")]
    for name in subtable(poetry, "dependencies"):
        if not subtable(poetry, "dependencies", name).get("optional"):
            installed.append(name)

    has_pytest = any(map(brings_pytest, [installed, *groups.values()]))
    chosen_groups = groups_for_tests(optional, has_pytest)
    has_pytest |= any(brings_pytest(optional[name]) for name in chosen_groups)
    chosen_extras = groups_for_tests(extras, has_pytest)
    if not (has_pytest or any(brings_pytest(extras[name]) for name in chosen_extras)):
        proposal.left_out.append(f"{proposal.tool}, because pytest is not among the project's dependencies")
        return proposal
    install = ["poetry", "install", *(f"--with={name}" for name in chosen_groups)]
    install += [f"--extras={name}" for name in chosen_extras]
    # `python -m` lets the tests import a project that Poetry does not install.
    pytest = ["python", "-m", "pytest"] if poetry.get("package-mode") is False else ["pytest"]
    proposal.jobs["tests"] = {"setup": shlex.join(install), "run": ["poetry", "run", *pytest], "suite": "pytest"}
    return proposal
