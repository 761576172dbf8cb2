"""From a request to a plan."""

import os
from pathlib import Path

from msgspec.structs import replace

from lanes.config.load import load
from lanes.plan.build import build
from lanes.plan.model import Plan, Request


def plan_for(request: Request) -> Plan:
    """For the project at or above the current folder."""
    project = load(Path.cwd())
    plan = build(project, request, os.environ)
    if request.filters or any(job.definition.suite for job in plan.jobs.values()):
        from lanes.suites.checks import check

        check(plan)
    if request.shard:
        from lanes.plan.shard import shard

        plan = shard(plan)
    return replace(plan, scope=replace(plan.scope, config=project.digest()))


def commit_of(root: Path) -> str:
    """Empty outside a repository, and before its first commit."""
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return ""
    from lanes.system.commands import CommandFailed, capture
    from lanes.system.variables import is_inherited

    env = {name: value for name, value in os.environ.items() if is_inherited(name)}
    try:
        return capture(["git", "-c", "safe.directory=*", "rev-parse", "--verify", "HEAD"], root, env).strip()
    except CommandFailed:
        return ""
