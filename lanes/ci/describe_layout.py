"""Describes a pipeline's layout for people: which machine runs which job, and what may surprise them in that."""

import re
from collections.abc import Iterable, Iterator

from lanes.config.load import Project
from lanes.pipeline.job_graph import PipelineJob
from lanes.pipeline.layout import Layout
from lanes.pipeline.triggers import Server
from lanes.report.sanitize import one_line
from lanes.text import count, list_briefly


def describe_layout(layout: Layout) -> Iterator[str]:
    """Yield the lines that `lanes pipeline` prints."""
    for group in layout.groups:
        for machine in group.machines:
            yield one_line(f"{machine.name}   --machine {machine.id}")
            if machine.sources:
                yield f"  waits for {list_briefly(machine.sources, 4)}"
            yield f"  {'shares' if machine.shard else 'runs'} {_names(machine.jobs, machine.lane)}"
    yield "the merge (linux)"
    if jobs := layout.merge_jobs_for(layout.lanes):
        yield f"  runs {_names(jobs, lane=None)}"
    yield ""
    yield from summarize_layout(layout)


def summarize_layout(layout: Layout) -> Iterator[str]:
    """Yield the number of machines, and a note for each way in which a job may not find what it does on one machine."""
    yield f"The pipeline has {count(len(layout.machines), 'machine')} and the merge."
    placement = layout.placement
    if moved := placement.moved_to_linux:
        yield one_line(
            f"note: These jobs run only once, on Linux, because they follow several machines: "
            f"{list_briefly(moved)}. To run one on each system, list the systems in its own 'os'."
        )
    if repeated := [job_id for job_id in layout.jobs if job_id in placement.preparations]:
        yield one_line(
            f"note: These jobs run on each machine that has a job which needs them: {list_briefly(repeated)}."
        )
    if without_files := _needed_elsewhere_without_files(layout):
        yield one_line(
            f"note: Other machines need these jobs, but get none of their files: {list_briefly(without_files)}. "
            "If that matters, give such a job 'artifacts', or list it in its lane's 'ci.on_every_machine'."
        )


def jobs_without_pytest(project: Project, layout: Layout, server: Server) -> list[str]:
    """Return the jobs whose command starts pytest directly, although no step or container could have installed it."""
    job_ids = []
    for job in layout.jobs.values():
        definition = job.cells[0].definition
        settings = [getattr(ci, server) for ci in (project.settings.ci, project.lanes[job.lane].ci)]
        command = definition.run if isinstance(definition.run, str) else " ".join(definition.run or ())
        is_prepared = definition.setup or definition.container or job.needs or any(own.setup for own in settings)
        if re.match(r"(python3? -m )?pytest\b", command) and not is_prepared:
            job_ids.append(one_line(job.id))
    return job_ids


def _names(jobs: Iterable[PipelineJob], lane: str | None) -> str:
    return one_line(", ".join(job.name if job.lane == lane else job.id for job in jobs))


def _needed_elsewhere_without_files(layout: Layout) -> list[str]:
    """Return the jobs, other than tests, that have no artifacts although a job on another machine needs them."""
    needed = set()
    for jobs in (*(machine.jobs for machine in layout.machines.values()), layout.merge_jobs_for(layout.lanes)):
        needed |= set().union(*(job.needs for job in jobs)) - {job.id for job in jobs}
    candidates = [job for job in layout.jobs.values() if job.id in needed]
    return [job.id for job in candidates if not (job.has_artifacts or job.runs_tests)]
