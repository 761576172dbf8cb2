"""Builds the result cache's components for one job, and gives each only the values that it uses."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path

from lanes.cache import key_parts
from lanes.cache.cache_key import Parts
from lanes.cache.cached_run import CachedRun
from lanes.cache.cached_trials import record_file
from lanes.cache.checkout_state import CheckoutState
from lanes.cache.dependencies import Dependencies
from lanes.cache.digests import Digests
from lanes.cache.environment_variables import variable_digests
from lanes.cache.image_ids import image_ids
from lanes.cache.input_files import input_globs, walk_globs
from lanes.cache.job_memory import JobMemory
from lanes.cache.job_scope import JobScope
from lanes.cache.observed_job import ObservedJob
from lanes.cache.output_files import WriteRecorder, WrittenFiles, result_folders
from lanes.cache.pass_store import store_in
from lanes.cache.stored_coverage import CoverageFiles
from lanes.combined_coverage.job_part import cache_key_part
from lanes.config.model.suite import Suite
from lanes.engine.executor_protocol import CommandWatch
from lanes.engine.job_context import JobContext
from lanes.environment_folders import ENVIRONMENTS
from lanes.plan.request import PlannedJob
from lanes.plan.sharing.footprints import Footprints
from lanes.plan.sharing.glob_overlap import overlaps_any
from lanes.results import JobResult
from lanes.workspace.coverage_data import job_data_folder


def run_through_cache(ctx: JobContext, run: Callable[[], JobResult]) -> JobResult:
    """Return the job's stored pass if it is still valid. Otherwise call `run` to run the job, and return that result.

    An uncached job comes here too if a cached job waits for it. It always runs, and the files that it writes are
    recorded for the other job's key.
    """
    factory = _CacheFactory(ctx)
    cached_run = factory.cached_run(run)
    job = ctx.job.definition
    request = ctx.run.plan.request
    if not job.is_cached:
        return cached_run.run_without_cache()
    if request.no_cache or request.hold or (ctx.job.trial and not ctx.job.caches_trials):
        # A glob in `inputs` that matches nothing is an error even when the cache is off.
        with ctx.cancellation.interruptible(job.timeout):
            walk_globs(ctx.paths.project, job.inputs, job.inputs, factory.result_folders())
        if ctx.job.trial and not request.no_cache:
            cause = "with --repeat, each trial runs" if request.repeat else "its trials are divided among shards"
            return cached_run.run_uncached_trial(cause)
        return cached_run.run_without_cache()
    return cached_run.restore_or_run(may_restore=not (ctx.job.trial or request.force or request.fresh or request.keep))


class _CacheFactory:
    """Builds the components of the cache for one job, and gives each only the values of `JobContext` that it needs."""

    def __init__(self, ctx: JobContext) -> None:
        self._ctx = ctx
        self._plan = ctx.run.plan
        self._store = store_in(ctx.paths.state)
        self._written_files = WrittenFiles(self._store.state_folder / "written")
        self._footprint = Footprints.of(self._plan).by_job[ctx.job.id]

    def cached_run(self, run: Callable[[], JobResult]) -> CachedRun:
        ctx = self._ctx
        return CachedRun(
            job=ctx.job,
            run_id=ctx.run.id,
            paths=ctx.paths,
            output=ctx.output,
            cancellation=ctx.cancellation,
            store=self._store,
            coverage=self._coverage,
            is_awaited=self._is_awaited(),
            restores_artifacts=self._plan.on_ci and not self._shares_artifacts_with_a_build(),
            has_pytest_plugin=self._plan.has_pytest_plugin(ctx.job),
            reuses_tests=self._plan.request.changed and self._plan.has_pytest_plugin(ctx.job),
            observed=ObservedJob(
                output=ctx.output,
                memory=JobMemory(self._store.state_folder, ctx.job.folder),
                folder=ctx.paths.scratch / "observer",
                watch_commands=self._watch_commands,
                list_lanes_folders=self._lanes_folders,
                has_plugins=bool(self._plan.plugins_for(ctx.job)),
            ),
            run_job=run,
            find_dependencies=self._find_dependencies,
            start_recording=self._start_recording,
            trial_record=record_file(ctx.run, ctx.job.folder, ctx.job.trial),
        )

    def result_folders(self) -> set[str]:
        ctx = self._ctx
        return result_folders(ctx.paths, ctx.run.id, self._plan.settings.publish)

    def _watch_commands(self, watch: CommandWatch | None) -> None:
        self._ctx.command_watch = watch

    def _lanes_folders(self) -> list[str]:
        """Return the real paths of `.lanes` and of the temporary folders that Lanes has made for the job."""
        ctx = self._ctx
        folders = [str(ctx.paths.state), str(ctx.run.spares), *ctx.resources.folders]
        return [os.path.realpath(folder) for folder in folders]

    def _is_awaited(self) -> bool:
        """Return whether another job of this run waits for this one. A `serial` job waits for all the others."""
        job_id = self._ctx.job.id
        for other in self._plan.jobs.values():
            if other.id == job_id:
                continue
            if other.definition.serial or job_id in other.needs or job_id in other.after:
                return True
        return False

    def _shares_artifacts_with_a_build(self) -> bool:
        """Return whether the `artifacts` of another job, which hands them on, may match a file of this job.

        That job would find a restored file which no job has written, and fail because its build looks incomplete.
        """
        job = self._ctx.job
        for other in self._plan.jobs.values() if job.definition.artifacts.paths else ():
            if other.id == job.id or not other.is_awaited or other.definition.workspace_kind != "checkout":
                continue
            if any(overlaps_any(glob, other.definition.artifacts.paths) for glob in job.definition.artifacts.paths):
                return True
        return False

    @cached_property
    def _suite(self) -> Suite | None:
        name = self._ctx.job.definition.suite
        return self._plan.settings.suites[name] if name else None

    @cached_property
    def _coverage(self) -> CoverageFiles:
        ctx = self._ctx
        return CoverageFiles(
            root=ctx.paths.project,
            use=self._footprint.coverage,
            private_folder=self._coverage_folder(ctx.job),
            is_in_checkout=ctx.job.definition.workspace_kind == "checkout",
            waits_for_jobs=bool(ctx.needed),
        )

    def _coverage_folder(self, job: PlannedJob) -> Path:
        return job_data_folder(self._ctx.run.spares, job)

    def _start_recording(self) -> WriteRecorder:
        ctx = self._ctx
        return WriteRecorder(
            job=ctx.job,
            paths=ctx.paths,
            written_files=self._written_files,
            list_result_folders=self.result_folders,
            list_concurrent_jobs=self._jobs_that_may_overlap,
        )

    def _jobs_that_may_overlap(self) -> list[PlannedJob]:
        """Return the jobs that may run at the same time as this one, which are those that it does not wait for.

        They matter only for their `artifacts` and `junit`, so the list is empty if no job has either.
        """
        if not self._plan.declared_outputs:
            return []
        finished_earlier = self._plan.with_awaited([self._ctx.job.id])
        return [job for job in self._plan.jobs.values() if job.id not in finished_earlier]

    def _find_dependencies(self) -> Dependencies:
        """Return a reader of all that the job depends on. This is called before the job, and again after it."""
        ctx = self._ctx
        suite = self._suite
        venv = self._footprint.venv
        scope = JobScope(
            job=ctx.job,
            project=ctx.paths.project,
            env=ctx.env,
            list_command=suite.list if suite else None,
            excluded_folders=self.result_folders(),
            digests=Digests(self._store.state_folder / "digests"),
            written_files=self._written_files,
        )
        return Dependencies(
            scope,
            globs=input_globs(ctx.job.definition, suite),
            output_globs=self._plan.declared_outputs,
            venv=venv.path if venv else None,
            read_key_parts=partial(self._read_key_parts, scope),
            read_programs=partial(key_parts.repository_program_digests, scope, ctx.output.masker),
            make_checkout_state=partial(
                CheckoutState,
                scope,
                coverage=self._coverage,
                environments_folder=ctx.paths.project / ENVIRONMENTS / ctx.job.folder,
                all_jobs=self._plan.jobs.values(),
            ),
        )

    def _read_key_parts(self, scope: JobScope) -> Parts:
        """Return the key's parts except the files and packages, in the order in which a cache miss lists changes."""
        ctx = self._ctx
        awaited_ids = self._plan.with_awaited(needed.id for needed in ctx.needed)
        awaited_jobs = [self._plan.jobs[job_id] for job_id in awaited_ids]
        return {
            "definition": key_parts.definition_digests(ctx.job, self._test_selection()),
            "coverage": cache_key_part(self._plan, ctx.job),
            "variables": variable_digests(ctx.job, ctx.env, ctx.output.masker),
            "tools": key_parts.tool_digests(scope, self._plan.plugins_for(ctx.job), image_ids(ctx), ctx.output.masker),
            "history": key_parts.git_digests(scope),
            "needs": key_parts.awaited_job_digests(
                scope, ctx.needed, awaited_jobs, ctx.paths.run_folder, self._coverage_folder
            ),
            "other machines": key_parts.ended_job_digests(
                self._results_from_other_machines(awaited_jobs), self._plan.scope.config, ctx.paths.run_folder
            ),
        }

    def _results_from_other_machines(self, awaited_jobs: Iterable[PlannedJob]) -> list[JobResult]:
        """Return the results of all jobs that have run on other machines, if the job waits for any of them.

        The checkout has the artifacts of them all, and the plan does not say which the job waits for indirectly.
        """
        if not any(job.settled and job.settled.started for job in awaited_jobs):
            return []
        return [job.settled for job in self._plan.jobs.values() if job.settled and job.settled.started]

    def _test_selection(self) -> str | None:
        """Return a description of which tests of its suite the job runs, or None if it has no suite."""
        if not self._suite:
            return None
        from lanes.runners.runner_factory import share_key

        return share_key(self._ctx)
