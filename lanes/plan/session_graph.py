"""Turns Nox's `requires` and `session.notify` into edges between planned jobs, so that each session runs once.

A required session's job is added to `needs`. A notified session's job comes `after` every job that can notify it. If
nothing else has brought that job into the plan, it is *conditional*: it runs only if it really was notified, and so do
the jobs that are in the plan only because it waits for them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from lanes.config.job_template import JobTemplate
from lanes.config.noxfile_loader import Noxfile
from lanes.plan.request import PlannedJob
from lanes.plan.session_jobs import Relation, SessionJobs, can_serve
from lanes.plan.session_links import SessionLinks

# Adds the cells of a job that pair with a planned job and run a variant, with what they wait for. Returns their ids.
# The last argument is the reason that `lanes plan` shows.
AddCells = Callable[[JobTemplate, PlannedJob, str, str], list[str]]


class _Notification(NamedTuple):
    notifier: str
    variant: str
    target: str


class SessionGraph:
    """Links the jobs of a plan. `link` changes `jobs`, to which `add_cells` has to add."""

    def __init__(
        self, noxfile: Noxfile, session_jobs: SessionJobs, jobs: dict[str, PlannedJob], add_cells: AddCells
    ) -> None:
        self._noxfile = noxfile
        self._session_jobs = session_jobs
        self._jobs = jobs
        self._add_cells = add_cells
        self._positions = {variant: position for position, variant in enumerate(noxfile.listed)}
        # An `opt_in` or `local_only` job runs a session for others only if it is going to run anyway.
        self._opted_in = [job for job in self._sessions() if job.definition.opt_in or job.definition.local_only]
        self._with_requirements: set[str] = set()

    def link(self) -> None:
        """Add the edges, and the jobs that they lead to. The jobs are then no longer in dependency order."""
        self._add_all_requirements()
        certain = set(self._jobs)
        notifications = self._add_notified_jobs()
        # What a conditional job waits for has to be looked up before the edges of the notifications are added.
        activated = {}
        for notification in notifications:
            if notification.target not in activated:
                activated[notification.target] = {notification.target, *self._ancestors(notification.target)} - certain

        delegated: defaultdict[str, set[str]] = defaultdict(set)
        for notification in notifications:
            if notification.target in certain:
                self._order_certain_job(notification)
            elif self._add_trigger(notification, activated[notification.target]):
                delegated[notification.notifier].add(notification.variant)
        # As under Nox, notifying a session that runs anyway changes nothing.
        running = frozenset(job.definition.nox or "" for job in self._sessions() if job.id in certain)
        for job in list(self._sessions()):
            self._set_links(job.id, delegated=running | delegated[job.id] if job.id in delegated else running)

    def _sessions(self) -> Iterator[PlannedJob]:
        """Yield the planned jobs that run a Nox session, including those that are added meanwhile."""
        seen: set[str] = set()
        while new_ids := [job_id for job_id in self._jobs if job_id not in seen]:
            seen.update(new_ids)
            for job_id in new_ids:
                job = self._jobs[job_id]
                if job.definition.nox in self._noxfile.listed and not job.settled:
                    yield job

    def _add_all_requirements(self) -> None:
        for job in self._sessions():
            self._add_requirements(job)

    def _add_requirements(self, job: PlannedJob) -> None:
        if job.id in self._with_requirements:
            return
        self._with_requirements.add(job.id)
        providers = self._providers(job, "requires", f"{job.id} requires it")
        job = self._jobs[job.id]
        needs = dict.fromkeys(job.needs)
        required = dict(job.links.required)
        provided = dict(job.links.provided)
        for variant, provider in providers:
            # With a cycle, the job's own Nox process runs the session, or reports that the noxfile has that cycle.
            if self._waits_for(provider, job.id):
                continue
            if provider not in needs:
                needs[provider] = None
                required[provider] = variant
            provided[provider] = variant
        after = tuple(job_id for job_id in job.after if job_id not in needs)
        self._jobs[job.id] = replace(job, needs=tuple(needs), after=after)
        self._set_links(job.id, required=required, provided=provided)
        listed = self._noxfile.listed[job.definition.nox or ""]
        self._set_links(job.id, requires=frozenset(listed.requires), notifies=frozenset(listed.notifies))

    def _add_notified_jobs(self) -> list[_Notification]:
        """Add the jobs that may be notified, and return each possible notification, in the order of discovery."""
        notifications = []
        for job in self._sessions():
            self._add_requirements(job)
            for variant, target in self._providers(job, "notifies", f"if {job.id} notifies it"):
                notifications.append(_Notification(job.id, variant, target))
        return notifications

    def _providers(self, job: PlannedJob, wanted: Relation, why: str) -> list[tuple[str, str]]:
        """Plan the jobs for the sessions that a job requires or can notify. Return each session with a job's id."""
        providers = []
        for relation, variant in self._session_jobs.related(job.definition.nox or ""):
            if relation != wanted:
                continue
            job_ids = []
            for other in self._opted_in:
                is_match = (other.lane, other.definition.nox) == (job.lane, variant)
                if is_match and can_serve(other.definition, job.definition, relation):
                    job_ids.append(other.id)
            if not job_ids and (template := self._session_jobs.job_for(job.lane, job.definition, relation, variant)):
                job_ids = self._add_cells(template, job, variant, why)
            providers += [(variant, job_id) for job_id in job_ids]
        return providers

    def _order_certain_job(self, notification: _Notification) -> None:
        """Make a job that runs anyway wait for a notifier.

        If the notifier computes the whole name, any session may be meant. Only those wait that Nox would run later.
        """
        source = self._noxfile.listed[self._jobs[notification.notifier].definition.nox or ""]
        if (
            notification.variant in source.notifies
            or self._positions[notification.variant] > self._positions[source.name]
        ):
            self._add_after(notification.target, notification.notifier)

    def _add_trigger(self, notification: _Notification, activated: set[str]) -> bool:
        """Make a notification start the `activated` jobs. Return False if it comes too late for its own target."""
        notifier, variant, target = notification
        if self._waits_for(notifier, target):
            # The sessions can notify each other. The notifier runs the target's session unless that has run.
            self._add_after(notifier, target)
            self._set_links(notifier, provided=self._jobs[notifier].links.provided | {target: variant})
            return False
        for job_id in activated:
            self._set_links(job_id, triggers=self._jobs[job_id].links.triggers | {variant})
            self._add_after(job_id, notifier)
        return True

    def _add_after(self, job_id: str, awaited_id: str) -> None:
        """Make a job wait for another, unless it does so already or that would close a cycle."""
        job = self._jobs[job_id]
        if not (job.settled or awaited_id in (*job.needs, *job.after) or self._waits_for(awaited_id, job_id)):
            self._jobs[job_id] = replace(job, after=(*job.after, awaited_id))

    def _waits_for(self, job_id: str, awaited_id: str) -> bool:
        return job_id == awaited_id or awaited_id in self._ancestors(job_id)

    def _ancestors(self, job_id: str) -> set[str]:
        """Return the ids of the jobs that a job waits for, directly or not."""
        ancestors: set[str] = set()
        pending = [job_id]
        while pending:
            job = self._jobs[pending.pop()]
            new_ids = {*job.needs, *job.after} - ancestors
            ancestors |= new_ids
            pending += new_ids
        return ancestors

    def _set_links(self, job_id: str, **changes: object) -> None:
        job = self._jobs[job_id]
        links: SessionLinks = replace(job.links, **changes)
        self._jobs[job_id] = replace(job, links=links)
