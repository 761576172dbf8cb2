"""Proposes the jobs that run pytest in a uv project, or in each member of a uv workspace."""

import configparser
import os
from pathlib import Path

from lanes.app.first_config.project_files import (
    Table,
    brings_pytest,
    groups_for_tests,
    has_python_tests,
    read_toml,
    subtable,
)
from lanes.app.first_config.proposal import JobKeys, Proposal
from lanes.text import safe_name

_PYTHONS_TIP = "To test on several Pythons, add a line such as `defaults: {python: ['3.12', '3.13']}`."


def propose(root: Path) -> Proposal | None:
    """Return a job for the project's own tests and one for each member's, or None if the project does not use uv."""
    manifest = read_toml(root / "pyproject.toml")
    if not _uses_uv(root, manifest):
        return None
    members = _members(root, manifest)
    manifests = {member: read_toml(member / "pyproject.toml") for member in members}
    uv_run = ["uv", "run", *(["--all-packages"] if members else [])]
    # All jobs get the same options, so that they can share one environment.
    uv_run += _dependency_options([manifest, *manifests.values()])

    proposal = Proposal(tool="the tests through uv", tips=[_PYTHONS_TIP])
    test_paths = _test_paths(root, manifest)
    with_tests = [member for member in members if has_python_tests(member, excluded=set(members) - {member})]
    # The root's run already collects a member that its `testpaths` lead into.
    with_own_job = [member for member in with_tests if not _is_reached(member, test_paths, members)]
    if test_paths or has_python_tests(root, excluded=members):
        ignored = [] if test_paths else with_own_job
        proposal.jobs["tests"] = _job(uv_run, manifest, root, ignored)
    for member in with_own_job:
        path = member.relative_to(root).as_posix()
        name = safe_name(subtable(manifests[member], "project").get("name", path))
        # uv takes a member that lies in another member for a project of its own, when it starts in its folder.
        to_root = [f"--project={os.path.relpath(root, member)}"] if set(member.parents) & set(members) else []
        keys = {"cwd": path} | _job(uv_run + to_root, manifests[member], member, with_own_job)
        proposal.jobs[safe_name(f"{path}-tests") if name in proposal.jobs else name] = keys
    without_tests = [member.relative_to(root).as_posix() for member in members if member not in with_tests]
    proposal.leave_out("workspace members", without_tests, "hold no test files")
    return proposal


def _uses_uv(root: Path, manifest: Table) -> bool:
    """Return whether uv manages the project. Its settings alone may be for another tool that installs with uv."""
    if not manifest or subtable(manifest, "tool", "uv").get("managed") is False:
        return False
    if (root / "uv.lock").is_file() or "workspace" in subtable(manifest, "tool", "uv"):
        return True
    if (root / "poetry.lock").is_file() or subtable(manifest, "tool", "hatch", "envs"):
        return False
    backend = subtable(manifest, "build-system").get("build-backend")
    return "project" in manifest and ("uv" in subtable(manifest, "tool") or backend == "uv_build")


def _members(root: Path, manifest: Table) -> list[Path]:
    """Return the folders of the workspace's members below the root."""
    workspace = subtable(manifest, "tool", "uv", "workspace")
    members = _matches(root, workspace.get("members", [])) - _matches(root, workspace.get("exclude", []))
    return sorted(member for member in members if root in member.parents and (member / "pyproject.toml").is_file())


def _matches(root: Path, patterns: list[str]) -> set[Path]:
    paths = set()
    for pattern in map(Path, patterns):
        if pattern.is_absolute() or not pattern.parts:
            paths.add(root / pattern)
        else:
            paths.update(path.resolve() if ".." in path.parts else path for path in root.glob(str(pattern)))
    return paths


def _dependency_options(manifests: list[Table]) -> list[str]:
    """Return the options of `uv run` that install pytest, and the groups and extras that are meant for tests."""
    has_pytest = False
    groups: dict[str, list[object]] = {}
    extras: dict[str, list[object]] = {}
    for manifest in manifests:
        has_pytest |= brings_pytest(subtable(manifest, "project").get("dependencies", []))
        for name, requirements in subtable(manifest, "dependency-groups").items():
            groups.setdefault(name, []).extend(requirements)
        groups.setdefault("dev", []).extend(subtable(manifest, "tool", "uv").get("dev-dependencies", []))
        for name, requirements in subtable(manifest, "project", "optional-dependencies").items():
            extras.setdefault(name, []).extend(requirements)

    # In a workspace, a member's own `default-groups` apply in its folder, so only those that all have can be relied on.
    defaults = set.intersection(*(_default_groups(manifest, groups) for manifest in manifests))
    has_pytest |= any(brings_pytest(groups.get(name, [])) for name in defaults)
    chosen_groups = groups_for_tests(groups, has_pytest)
    has_pytest |= any(brings_pytest(groups[name]) for name in chosen_groups)
    chosen_extras = groups_for_tests(extras, has_pytest)
    has_pytest |= any(brings_pytest(extras[name]) for name in chosen_extras)
    options = [f"--group={name}" for name in chosen_groups if name not in defaults]
    options += [f"--extra={name}" for name in chosen_extras]
    return options if has_pytest else [*options, "--with=pytest"]


def _default_groups(manifest: Table, groups: dict[str, list[object]]) -> set[str]:
    names = subtable(manifest, "tool", "uv").get("default-groups", ["dev"])
    return set(groups if names == "all" else names)


def _test_paths(root: Path, manifest: Table) -> set[Path]:
    """Return the existing paths that pytest's `testpaths` names in the root's settings."""
    pytest_table = subtable(manifest, "tool", "pytest")
    settings = pytest_table | subtable(pytest_table, "ini_options")
    if (root / "pytest.toml").is_file():
        settings = subtable(read_toml(root / "pytest.toml"), "pytest")
    elif (root / "pytest.ini").is_file():
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read(root / "pytest.ini", "utf-8-sig")
        settings = {"testpaths": parser.get("pytest", "testpaths", fallback="")}
    patterns = settings.get("testpaths", [])
    return _matches(root, patterns.split() if isinstance(patterns, str) else patterns)


def _is_reached(member: Path, test_paths: set[Path], members: list[Path]) -> bool:
    """Return whether one of the paths holds the member, or lies in it and not in a member that is nested in it."""
    for path in test_paths:
        holders = [other for other in members if path.is_relative_to(other)]
        if member.is_relative_to(path) or holders[-1:] == [member]:
            return True
    return False


def _job(uv_run: list[str], manifest: Table, folder: Path, with_own_job: list[Path]) -> JobKeys:
    """Return the job that runs pytest in the folder, without the members below it that have jobs of their own."""
    # uv does not install a project that has no build system. `python -m` lets the tests import it from its folder.
    pytest = ["pytest"] if "build-system" in manifest else ["python", "-m", "pytest"]
    ignored = [f"--ignore={member.relative_to(folder)}" for member in with_own_job if folder in member.parents]
    return {"run": [*uv_run, *pytest, *ignored], "suite": "pytest"}
