"""Chooses the job that runs a required or notified Nox session, and defines an implicit job where the config has none.

The choice depends only on the config, so that every shard and the merge make the same one.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from lanes.config.job_template import JobTemplate, Keys
from lanes.config.model.job import Job
from lanes.config.nodes import Node
from lanes.config.noxfile_loader import Noxfile

Relation = Literal["requires", "notifies"]

# An implicit job takes each of these groups of keys from the jobs that bring it in, if they all agree on the group.
_INHERITED_KEYS = (
    ("args",),
    ("secrets",),
    ("timeout",),
    ("retries",),
    ("allow_failure",),
    ("serial",),
    ("locks",),
    ("keep_processes",),
    ("cache", "inputs", "trust_inputs", "ignore_env", "pass_env"),
)


class SessionJob(NamedTuple):
    """One cell of a job of the config that runs a Nox session."""

    template: JobTemplate
    keys: Keys
    definition: Job


class _Demand(NamedTuple):
    """A job of the config that brings a session in, directly or through other sessions."""

    job: SessionJob
    is_requirement: bool  # No step on the way is a notification, so the session runs before the job.


class SessionJobs:
    """The jobs for the sessions that other sessions require or notify.

    `defined` are the config's Nox jobs, and `taken` are all LANE/JOB names in use.
    """

    def __init__(self, noxfile: Noxfile, defined: Iterable[SessionJob], taken: Iterable[str]) -> None:
        self._noxfile = noxfile
        self._taken = set(taken)
        self._defined: dict[str, list[SessionJob]] = {}
        for job in defined:
            self._defined.setdefault(job.definition.nox or "", []).append(job)
        self.implicit: dict[str, JobTemplate] = {}  # By variant.
        self.lanes_of: dict[str, set[str]] = {}  # For each implicit job's LANE/JOB, the lanes that may bring it in.
        for variant, demands in self._find_demands().items():
            template = self.implicit[variant] = self._implicit_job(variant, demands)
            self.lanes_of[template.id] = {demand.job.template.lane for demand in demands}

    def related(self, variant: str) -> Iterator[tuple[Relation, str]]:
        """Yield each session that a session requires, and then each one that it can notify."""
        listed = self._noxfile.listed.get(variant)
        if listed is None:
            return
        for required in listed.requires:
            yield "requires", required
        for other in self._noxfile.listed.values() if listed.notifies or listed.notifies_any else ():
            is_possible = other.name in listed.notifies or (listed.notifies_any and other.session != listed.session)
            if is_possible and other.is_stable and other is not listed:
                yield "notifies", other.name

    def job_for(self, lane: str, definition: Job, relation: Relation, variant: str) -> JobTemplate | None:
        """Return the job that runs a session for a job of `lane`, or None if that job has to run the session itself."""
        defined = self._defined_job(lane, definition, relation, variant)
        if defined is None and _can_use_implicit_job(definition, relation):
            return self.implicit.get(variant)
        return defined

    def _defined_job(self, lane: str, definition: Job, relation: Relation, variant: str) -> JobTemplate | None:
        """Return the first suitable job of the config: one in the same lane, or else a plain one in another lane."""
        candidates = []
        for job in self._defined.get(variant, ()):
            if not (job.definition.opt_in or job.definition.local_only) and can_serve(
                job.definition, definition, relation
            ):
                candidates.append(job)
        for job in candidates:
            if job.template.lane == lane:
                return job.template
        for job in candidates:
            if not (job.definition.args or job.definition.os):
                return job.template
        return None

    def _find_demands(self) -> dict[str, list[_Demand]]:
        """Return, for each session that needs an implicit job, the jobs of the config that may bring it in."""
        demands: dict[str, list[_Demand]] = {}
        for variant, jobs in self._defined.items():
            for job in jobs:
                reached = {variant}
                pending = [(variant, job.definition, True)]
                for current, definition, is_requirement in pending:  # The loop appends to this list.
                    for relation, other in self.related(current):
                        if other in reached or not self._needs_implicit_job(job, definition, relation, other):
                            continue
                        reached.add(other)
                        demand = _Demand(job, is_requirement and relation == "requires")
                        demands.setdefault(other, []).append(demand)
                        pending.append((other, Job(nox=other), demand.is_requirement))
        return demands

    def _needs_implicit_job(self, root: SessionJob, definition: Job, relation: Relation, variant: str) -> bool:
        return (
            self._noxfile.listed[variant].is_stable
            and _can_use_implicit_job(definition, relation)
            and self._defined_job(root.template.lane, definition, relation, variant) is None
        )

    def _implicit_job(self, variant: str, demands: list[_Demand]) -> JobTemplate:
        """Return the job for a session. It is in the first lane that may bring it in, and has the session's name."""
        first = demands[0].job.template
        listed = self._noxfile.listed[variant]
        has_siblings = len(self._noxfile.sessions.get(listed.session, ())) > 1
        family = listed.session if has_siblings else variant
        prefix = ""
        while f"{first.lane}/{prefix}{variant}" in self._taken or f"{first.lane}/{prefix}{family}" in self._taken:
            prefix += "nox-"

        groups = list(_INHERITED_KEYS)
        if all(demand.is_requirement and demand.job.template.lane == first.lane for demand in demands):
            groups += [("needs",), ("after",)]
        if listed.python is None:
            groups.append(("python",))
        all_keys = [demand.job.keys for demand in demands]
        keys = _common(all_keys, groups) | {"nox": first.node.holding(variant)}
        if variables := _common_variables(all_keys):
            keys["env"] = first.node.holding(variables)
        label = variant.removeprefix(family).removeprefix("-")
        return JobTemplate(
            lane=first.lane, name=prefix + variant, family=prefix + family, variant=label, node=first.node, keys=keys
        )


def can_serve(provider: Job, job: Job, relation: Relation) -> bool:
    """Return whether `provider` can run a session for `job`. What a required session writes has to reach the job."""
    return relation == "notifies" or provider.workspace_kind == job.workspace_kind == "checkout"


def _can_use_implicit_job(job: Job, relation: Relation) -> bool:
    """Return whether a plain job in the checkout would give the session what it would find in `job` itself."""
    return job.workspace_kind == "checkout" and (relation == "notifies" or not (job.setup or job.services))


def _common(mappings: list[Keys], groups: Iterable[tuple[str, ...]]) -> Keys:
    """Return the groups of members on which all mappings agree, and in which no value has a placeholder."""
    common: Keys = {}
    for group in groups:
        values = {repr([_plain(members.get(name)) for name in group]) for members in mappings}
        if len(values) == 1 and "${{" not in values.pop():
            common |= {name: mappings[0][name] for name in group if name in mappings[0]}
    return common


def _common_variables(all_keys: list[Keys]) -> Keys:
    mappings = []
    for keys in all_keys:
        value = keys["env"].value if "env" in keys else None
        mappings.append(value if isinstance(value, Mapping) else {})
    return _common(mappings, [(name,) for name in mappings[0]])


def _plain(node: Node | None) -> object:
    """Return a node's value without the files and lines that it came from."""
    if node is None:
        return None
    if isinstance(node.value, dict):
        return {name: _plain(member) for name, member in node.value.items()}
    if isinstance(node.value, list):
        return [_plain(item) for item in node.value]
    return node.value
