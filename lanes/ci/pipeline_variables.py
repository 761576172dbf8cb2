"""Works out which secrets and `opt_in` variables a generated pipeline must pass to each machine."""

from collections.abc import Iterable

from msgspec import Struct

from lanes.config.load import Project
from lanes.config.model.ci_settings import LaneCi
from lanes.config.model.field_types import Variable, is_identifier
from lanes.errors import UsageError
from lanes.pipeline.job_graph import PipelineJob
from lanes.pipeline.triggers import Server


class MachineVariables(Struct, frozen=True):
    """The environment variables that the CI server must set on one machine."""

    secrets: dict[Variable, str | None]  # Each secret's entry in `ci.<server>.secrets`, or None if it has none.
    opt_ins: list[Variable]  # These are the variables that jobs name in `opt_in`, unless they are secrets.


def machine_variables(
    project: Project, server: Server, jobs: Iterable[PipelineJob], machine_ci: LaneCi
) -> MachineVariables:
    """Return the credentials for publishing, and the secrets and `opt_in` variables of a machine's jobs.

    `machine_ci` is the `ci` key of the machine's lane, or an empty one for the merge.
    """
    jobs = list(jobs)
    secrets = _secret_sources(project, server, jobs)
    publish = project.settings.publish
    for name in map(Variable, publish.secret_names if publish else ()):
        source = _secret_source(project, server, machine_ci, name)
        # AWS's own variables are passed only if the config maps them. A login step may set them instead.
        if source or (publish and name == publish.token):
            secrets.setdefault(name, source)
    opt_ins = {cell.definition.opt_in for job in jobs for cell in job.cells}
    switches = sorted(name for name in opt_ins if isinstance(name, str) and name not in secrets)
    for name in (*secrets, *switches):
        if not is_identifier(name):
            raise UsageError(f"A pipeline cannot pass on the variable {name!r}. Name it with letters, digits and _.")
    return MachineVariables(dict(sorted(secrets.items())), switches)


def _secret_sources(project: Project, server: Server, jobs: list[PipelineJob]) -> dict[Variable, str | None]:
    """Return each secret's entry in `ci.<server>.secrets`, which says where the CI server stores it, or None.

    Raise `UsageError` if two of the jobs use one variable, and their lanes have different entries for it.
    """
    sources: dict[Variable, str | None] = {}
    first_users: dict[Variable, PipelineJob] = {}
    for job in jobs:
        for name in dict.fromkeys(secret.name for cell in job.cells for secret in cell.definition.secrets):
            source = _secret_source(project, server, project.lanes[job.lane].ci, name)
            other = first_users.setdefault(name, job)
            if sources.setdefault(name, source) != source:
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
