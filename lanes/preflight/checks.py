"""Runs the preflight: before any job starts, it checks secrets, each lane's `require`, extras and Docker."""

import os
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from lanes.config.model.coverage_settings import CoverageSettings
from lanes.config.model.publish_settings import Publish
from lanes.config.model.require import Require
from lanes.errors import UsageError
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.skips import result_for_unmet_needs, skipped_result
from lanes.preflight import missing_secrets
from lanes.preflight.ignore_rules import add_ignore_rules
from lanes.text import count, list_briefly


class Check(Struct, frozen=True):
    """The result of checking one thing that a plan needs. An empty `problem` means that the check passed."""

    subject: str
    problem: str = ""


def preflight(plan: Plan) -> Plan:
    """Run the preflight checks, and return the plan with jobs skipped that lack a secret with `if_missing: skip`.

    Raise `UsageError` with all problems if there are any. Otherwise, also add the lines to `.gitignore` or
    `MANIFEST.in` that keep Lanes' folders out of the project's sdist.
    """
    reduced_plan = skip_for_secrets(plan)
    raise_if_any_failed(run_checks(plan, reduced_plan))
    add_ignore_rules(plan.root, plan.request.out, plan.on_ci)
    return _with_coverage_threshold(reduced_plan) if plan.settings.coverage else reduced_plan


def raise_if_any_failed(checks: Iterable[Check]) -> None:
    """Raise one `UsageError` that lists the problems of all failed checks, if any check failed."""
    lines = [f"  {check.subject}: {check.problem}" for check in checks if check.problem]
    if lines:
        raise UsageError("\n".join([f"The preflight found {count(len(lines), 'problem')}:", *lines]))


def skip_for_secrets(plan: Plan) -> Plan:
    """Return the plan without the work that lacks a secret with `if_missing: skip`.

    A job that lacks such a secret is skipped, and so are the jobs that need that job. Publishing is switched off if
    it has `if_missing: skip` and no credentials.
    """
    jobs = dict(plan.jobs)
    for job in _runnable(plan):
        if missing := _missing_optional_secret(job):
            jobs[job.id] = replace(job, settled=skipped_result(job, "secret", f"the secret {missing} is not set"))
            continue
        needed_results = [jobs[job_id].settled for job_id in job.needs]
        skipped_needs = [result for result in needed_results if result and result.outcome == "skipped"]
        if result := result_for_unmet_needs(job, skipped_needs):
            jobs[job.id] = replace(job, settled=result)
    settings = plan.settings
    target = settings.publish
    if target and target.if_missing == "skip" and _lacks_credentials(target):
        settings = replace(settings, publish=None)
    return replace(plan, jobs=jobs, settings=settings)


def run_checks(plan: Plan, reduced_plan: Plan) -> Iterator[Check]:
    """Yield a check of each thing that the plan needs: secrets, machine requirements, extras and Docker.

    `reduced_plan` is the result of `skip_for_secrets(plan)`. The jobs that are skipped there are not checked, with
    one exception: a secret that still holds a CI server's placeholder, such as `${{ secrets.X }}`, is always reported.
    """
    jobs = _runnable(reduced_plan)
    yield from _check_secrets(plan, {job.id for job in jobs})
    yield from check_publishing(reduced_plan.settings.publish)
    for lane in dict.fromkeys(job.lane for job in jobs):
        require = plan.lanes[lane].require
        if require != Require():
            yield from _check_requirements(plan, lane, require)
    if any(job.python for job in jobs):
        from lanes.preflight.missing_pythons import python_checks

        for subject, problem in python_checks(jobs):
            yield Check(subject, problem)
    yield from _check_mcp_extra(plan, jobs)
    if any(job.definition.agent for job in jobs):
        from lanes.preflight.agent_checks import unsupported_keys

        for job_id, problem in unsupported_keys(jobs):
            yield Check(f"the agent of {job_id}", problem)
    if acp_ids := [job.id for job in jobs if job.definition.uses_acp]:
        from lanes.extras import describe_missing_extra

        yield Check(f"the ACP client, for {list_briefly(acp_ids, 3)}", describe_missing_extra("acp"))
    if plan.settings.coverage:
        yield Check("coverage", _coverage_problem(plan))
    if tox_jobs := [job for job in jobs if job.definition.tox]:
        from lanes.preflight.tox_check import tox_problem

        yield Check(f"tox, for {list_briefly([job.id for job in tox_jobs], 3)}", tox_problem(plan, tox_jobs))
    if any(job.definition.container or job.definition.services for job in jobs):
        from lanes.executors.docker.preflight import problems

        docker_problems = list(problems(reduced_plan))
        for problem in docker_problems:
            yield Check("Docker", problem)
        if not docker_problems:
            yield Check("Docker")


def check_publishing(target: Publish | None) -> Iterator[Check]:
    """Yield a check of each variable that holds the target's credentials, and for S3, of the extra and the settings."""
    if target is None:
        return
    for name in target.secret_names:
        if name == target.token or not missing_secrets.is_missing(name):
            yield Check(f"secret {name}, for publishing", missing_secrets.problem(name, target.if_missing))
    if target.scheme == "s3":
        from lanes.publish.s3_preflight import s3_problem

        yield Check(f"publishing to {target.to}", s3_problem(target))


def _lacks_credentials(target: Publish) -> bool:
    if target.token:
        return missing_secrets.is_missing(target.token)
    if target.scheme == "s3":
        from lanes.publish.s3_preflight import lacks_credentials

        return lacks_credentials(target)
    return False


def _runnable(plan: Plan) -> list[PlannedJob]:
    return [job for job in plan.jobs.values() if job.settled is None]


def _missing_optional_secret(job: PlannedJob) -> str | None:
    """Return the name of the job's first secret that has `if_missing: skip` and is not set."""
    for secret in job.definition.secrets:
        if secret.if_missing == "skip" and missing_secrets.is_missing(secret.name):
            return secret.name
    return None


def _check_mcp_extra(plan: Plan, jobs: list[PlannedJob]) -> Iterator[Check]:
    """Yield a failed check if a job's assertion files call a live MCP server and the `mcp` extra is not installed."""
    assertion_jobs = [job for job in jobs if job.definition.assertions]
    if not assertion_jobs:
        return
    from lanes.extras import describe_missing_extra

    problem = describe_missing_extra("mcp")
    if not problem:
        return
    job_ids = [job.id for job in assertion_jobs if _has_live_checks(plan, job)]
    if job_ids:
        yield Check(f"live checks, for {list_briefly(job_ids, 3)}", problem)


def _coverage_problem(plan: Plan) -> str:
    """Return why coverage.py cannot be used with the project's settings, or "" if it can."""
    from lanes.combined_coverage.record import UnusableCoverage
    from lanes.extras import describe_missing_extra

    if problem := describe_missing_extra("coverage"):
        return problem
    from lanes.combined_coverage.project_report import configured_threshold

    try:
        configured_threshold(plan.root)
    except UnusableCoverage as error:
        return str(error)
    return ""


def _with_coverage_threshold(plan: Plan) -> Plan:
    """Return the plan with its coverage threshold in its scope. That is the key's, or else coverage.py's own."""
    from lanes.combined_coverage.project_report import configured_threshold

    settings = plan.settings.coverage
    threshold: float | None = settings.fail_under if isinstance(settings, CoverageSettings) else None
    if threshold is None:
        threshold = configured_threshold(plan.root)
    return replace(plan, scope=replace(plan.scope, coverage_threshold=threshold))


def _has_live_checks(plan: Plan, job: PlannedJob) -> bool:
    from lanes.trajectory.assertion_files import live_assertions, load_files

    assert job.definition.assertions
    env = dict(os.environ)
    for name, value in job.definition.env.items():
        env[name] = value
    for path in job.definition.assertions.path:
        try:
            files = load_files([path], plan.root)
        except UsageError:
            continue  # A setup step may still write these files. The job checks for the extra again when it has them.
        if live_assertions(files, env):
            return True
    return False


def _check_secrets(plan: Plan, running_ids: set[str]) -> Iterator[Check]:
    """Yield the checks of the jobs' secrets. Jobs that have the same problem with a secret share one check."""
    job_ids_by_problem: dict[tuple[str, str], list[str]] = {}
    for job in _runnable(plan):
        for secret in job.definition.secrets:
            if_missing = secret.if_missing if job.id in running_ids else "skip"
            problem = missing_secrets.problem(secret.name, if_missing)
            if problem or not missing_secrets.is_missing(secret.name):
                job_ids_by_problem.setdefault((secret.name, problem), []).append(job.id)
    for (name, problem), ids in job_ids_by_problem.items():
        yield Check(f"secret {name}, for {list_briefly(ids, 3)}", problem)


def _check_requirements(plan: Plan, lane: str, require: Require) -> Iterator[Check]:
    """Yield a check of each entry in a lane's `require`."""
    from lanes.preflight import machine_requirements

    if require.disk:
        yield Check(
            f"{machine_requirements.format_size(require.disk)} of disk, for {lane}",
            machine_requirements.disk_problem(plan.root, require.disk),
        )
    for name in require.commands:
        yield Check(f"command {name}, for {lane}", machine_requirements.command_problem(plan.root, name))
    for url in require.http:
        yield Check(f"{url}, for {lane}", machine_requirements.http_problem(url))
