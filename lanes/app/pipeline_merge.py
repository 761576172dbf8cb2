"""Prepares the `lanes merge` of a generated pipeline: what it must find, and which jobs it runs itself."""

from collections.abc import Sequence
from pathlib import Path

from lanes.app.run_machine import plan_placed_jobs
from lanes.audit.input_run import InputRun, drop_replaced_runs
from lanes.audit.machines import ExpectedPipeline
from lanes.audit.runs import RequiredLane
from lanes.config.load import load
from lanes.errors import UsageError, suggest
from lanes.pipeline.layout import lay_out
from lanes.pipeline.machine_jobs import own_job_ids, placed_job
from lanes.pipeline.path_filters import unchanged_lanes
from lanes.pipeline.triggers import started_lanes
from lanes.plan.request import Plan, Request
from lanes.system.working_tree import read_working_tree


class PipelineMerge:
    """Reads the pipeline's layout from the checkout.

    The lanes that had to run are those that the `trigger` starts, or else the `named` ones, or else all. With a `base`
    commit, those that their `ci.paths` leave out are not among them.
    """

    def __init__(self, trigger: str | None, base: str, named: Sequence[RequiredLane]) -> None:
        if any(system for _, system in named) or (trigger and named):
            raise UsageError(
                "The merge of a pipeline takes each lane's systems from the config, so name no system. "
                "With --trigger, name no lane either."
            )
        self._project = load(Path.cwd())
        layout = lay_out(self._project)
        lanes = started_lanes(self._project, layout.lanes, trigger) if trigger else layout.lanes
        for lane, _ in named:
            if lane not in lanes:
                raise UsageError(f"The pipeline has no lane {lane!r}. {suggest(lane, lanes)}")
        lanes = [lane for lane, _ in named] or lanes
        unchanged = [lane for lane in unchanged_lanes(self._project, layout, base) if lane in lanes]
        self.expected = ExpectedPipeline(
            layout=layout,
            lanes=[lane for lane in lanes if lane not in unchanged],
            unchanged_lanes=unchanged,
            commit=read_working_tree(self._project.root).commit,
            config=self._project.digest(),
        )

    def plan_own_jobs(self, request: Request, runs: list[InputRun]) -> tuple[Plan | None, list[str]]:
        """Return a plan that has the jobs which wait for the merge, and their ids. Without such jobs there is none."""
        layout = self.expected.layout
        placed_here = layout.merge_jobs_for(self.expected.lanes)
        if not placed_here:
            return None, []
        runs, _ = drop_replaced_runs(runs)
        plan = plan_placed_jobs(self._project, layout, placed_here, request, runs)
        own_ids = own_job_ids(plan, layout, placed_here)
        # A job that CI always skips needs no second result.
        reported = {job.id for run in runs for job in run.jobs}
        jobs = [job for job in plan.jobs.values() if job.id in own_ids]
        return plan, [job.id for job in jobs if placed_job(layout, job) or job.id not in reported]
