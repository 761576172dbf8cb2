"""Finds all that would keep a plan from running, at once."""

import os
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from lanes.config.model.secret import Publish, Require
from lanes.errors import UsageError
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.skips import held_back, skipped
from lanes.preflight import missing_secrets
from lanes.preflight.ignore_rules import add_ignore_rules
from lanes.secrets.masker import Masker
from lanes.text import count, list_briefly


class Check(Struct, frozen=True):
    subject: str
    problem: str = ""


def preflight(plan: Plan) -> Plan:
    """Return the plan less what is skipped for a missing secret. Raises `UsageError` with every problem.

    Once the plan is known to run, this adds the ignore rules that the project's build backend needs.
    """
    reduced = skip_for_secrets(plan)
    refuse(examine(plan, reduced), plan.secret_names)
    add_ignore_rules(plan.root, plan.request.out, plan.on_ci)
    return reduced


def refuse(checks: Iterable[Check], secret_names: Iterable[str] = ()) -> None:
    if lines := [f"  {check.subject}: {check.problem}" for check in checks if check.problem]:
        message = "\n".join([f"The preflight found {count(len(lines), 'problem')}:", *lines])
        raise UsageError(Masker.for_environment(os.environ, secret_names).mask_text(message))


def skip_for_secrets(plan: Plan) -> Plan:
    jobs = dict(plan.jobs)
    for job in _runnable(plan):
        optional = (secret.name for secret in job.definition.secrets if secret.if_missing == "skip")
        needed = (jobs[id].settled for id in job.needs)
        if missing := next(filter(missing_secrets.is_missing, optional), None):
            jobs[job.id] = replace(job, settled=skipped(job, "secret", f"the secret {missing} is not set"))
        elif result := held_back(job, [result for result in needed if result and result.outcome == "skipped"]):
            jobs[job.id] = replace(job, settled=result)
    settings = plan.settings
    if (
        (target := settings.publish)
        and target.token
        and target.if_missing == "skip"
        and missing_secrets.is_missing(target.token)
    ):
        settings = replace(settings, publish=None)
    return replace(plan, jobs=jobs, settings=settings)


def examine(plan: Plan, reduced: Plan) -> Iterator[Check]:
    """A job that is skipped needs nothing. But a secret that is still a reference is a fault even there."""
    jobs = _runnable(reduced)
    yield from _secrets(plan, {job.id for job in jobs})
    yield from publishing(reduced.settings.publish)
    for lane in dict.fromkeys(job.lane for job in jobs):
        if (require := plan.lanes[lane].require) != Require():
            yield from _requirements(plan, lane, require)
    if any(job.definition.container or job.definition.services for job in jobs):
        from lanes.executors.docker.preflight import problems

        yield from [Check("Docker", problem) for problem in problems(reduced)] or [Check("Docker")]


def publishing(target: Publish | None) -> Iterator[Check]:
    if target and target.token:
        yield Check(f"secret {target.token}, for publishing", missing_secrets.problem(target.token, target.if_missing))


def _runnable(plan: Plan) -> list[PlannedJob]:
    return [job for job in plan.jobs.values() if job.settled is None]


def _secrets(plan: Plan, running: set[str]) -> Iterator[Check]:
    users: dict[tuple[str, str], list[str]] = {}
    for job in _runnable(plan):
        for secret in job.definition.secrets:
            problem = missing_secrets.problem(secret.name, secret.if_missing if job.id in running else "skip")
            if problem or not missing_secrets.is_missing(secret.name):
                users.setdefault((secret.name, problem), []).append(job.id)
    for (name, problem), ids in users.items():
        yield Check(f"secret {name}, for {list_briefly(ids, 3)}", problem)


def _requirements(plan: Plan, lane: str, require: Require) -> Iterator[Check]:
    from lanes.preflight import machine_requirements

    if require.disk:
        yield Check(
            f"{machine_requirements.size(require.disk)} of disk, for {lane}",
            machine_requirements.disk(plan.root, require.disk),
        )
    for name in require.commands:
        yield Check(f"command {name}, for {lane}", machine_requirements.command(plan.root, name))
    for url in require.http:
        yield Check(f"{url}, for {lane}", machine_requirements.http(url))
