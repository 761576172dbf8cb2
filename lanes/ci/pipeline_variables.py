"""Works out which secrets and `opt_in` variables a generated pipeline must pass to each machine."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from lanes.ci.pipeline import PipelineLane
from lanes.config.load import Project
from lanes.config.model.ci_settings import LaneCi, is_identifier
from lanes.config.model.field_types import Variable
from lanes.errors import UsageError
from lanes.plan.request import PlannedJob

Server = Literal["github", "teamcity"]
_SecretUse = tuple[PlannedJob, Variable]


class MachineVariables(Struct, frozen=True):
    """The environment variables that the CI server must set on one machine."""

    secrets: dict[Variable, str | None]  # Each secret's entry in `ci.<server>.secrets`, or None if it has none.
    opt_ins: list[Variable]  # These are the variables that jobs name in `opt_in`, unless they are secrets.


def lane_variables(project: Project, server: Server, lane: PipelineLane) -> MachineVariables:
    """Return the secrets and `opt_in` variables for a CI machine that runs the lane, or one shard of it.

    The machine also gets the `opt_in` variables, even secret ones, of the jobs that wait for all shards. Without them
    it would skip such a job instead of leaving it to `lanes merge --finish`.
    """
    secret_uses = _secret_uses(lane.jobs)
    for job, name in _secret_uses(lane.deferred):
        if name == job.definition.opt_in:
            secret_uses.append((job, name))
    return _machine_variables(project, server, lane.ci, secret_uses, lane.jobs + lane.deferred)


def merge_variables(project: Project, server: Server, lanes: Iterable[PipelineLane]) -> MachineVariables:
    """Return the secrets and `opt_in` variables for the CI machine that merges the results of these lanes.

    That machine needs the token for publishing, and the variables of the jobs that wait for all shards.
    """
    jobs = []
    for lane in lanes:
        jobs += lane.deferred
    return _machine_variables(project, server, LaneCi(), _secret_uses(jobs), jobs)


def _secret_uses(jobs: list[PlannedJob]) -> list[_SecretUse]:
    """Return a pair of job and variable name for each secret that the jobs declare."""
    uses = []
    for job in jobs:
        for secret in job.definition.secrets:
            uses.append((job, secret.name))
    return uses


def _machine_variables(
    project: Project, server: Server, machine_ci: LaneCi, secret_uses: list[_SecretUse], jobs: list[PlannedJob]
) -> MachineVariables:
    """Return the given secrets, the token for publishing and the jobs' `opt_in` variables, sorted by name."""
    secrets = _secret_sources(project, server, secret_uses)
    publish = project.settings.publish
    if publish and publish.token:
        secrets.setdefault(publish.token, _secret_source(project, server, machine_ci, publish.token))
    opt_ins = set()
    for job in jobs:
        opt_in = job.definition.opt_in
        if isinstance(opt_in, str) and opt_in not in secrets:
            opt_ins.add(opt_in)
    for name in sorted(secrets.keys() | opt_ins):
        if not is_identifier(name):
            raise UsageError(f"A pipeline cannot pass on the variable {name!r}. Name it with letters, digits and _.")
    return MachineVariables(dict(sorted(secrets.items())), sorted(opt_ins))


def _secret_sources(project: Project, server: Server, secret_uses: list[_SecretUse]) -> dict[Variable, str | None]:
    """Return each secret's entry in `ci.<server>.secrets`, which says where the CI server stores it, or None.

    Raise `UsageError` if two of the jobs use one variable, and their lanes have different entries for it.
    """
    sources: dict[Variable, str | None] = {}
    first_users: dict[Variable, PlannedJob] = {}
    for job, name in secret_uses:
        source = _secret_source(project, server, project.lanes[job.lane].ci, name)
        if name not in sources:
            sources[name] = source
            first_users[name] = job
        elif sources[name] != source:
            other = first_users[name]
            raise UsageError(
                f"{other.lane}/{other.family} and {job.lane}/{job.family} run on one machine, but their lanes' "
                f"'ci.{server}.secrets' differ for {name}.\nGive each secret a variable of its own."
            )
    return sources


def _secret_source(project: Project, server: Server, lane_ci: LaneCi, name: Variable) -> str | None:
    """Return the entry for a secret in the lane's `ci.<server>.secrets`, or else in the project's."""
    project_sources: dict[Variable, str] = getattr(project.settings.ci, server).secrets
    lane_sources: dict[Variable, str] = getattr(lane_ci, server).secrets
    return lane_sources.get(name, project_sources.get(name))
