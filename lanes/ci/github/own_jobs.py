"""Adds the workflow jobs that the user has written in `ci.github.jobs`."""

import re
from graphlib import CycleError, TopologicalSorter

from lanes.ci.github.workflow_steps import WORK_DIR, CommonSteps, action_step, script_step, user_steps
from lanes.ci.github.workflow_triggers import CHANGES_JOB, all_of, as_condition
from lanes.ci.github.workflow_yaml import Step, YamlMap, as_yaml
from lanes.config.load import Project
from lanes.config.model.github_settings import MERGE_JOB, GitHubJob
from lanes.errors import UsageError, suggest
from lanes.pipeline.layout import Layout

_STATUS_FUNCTION = r"(?i)\b(?:always|cancelled|failure|success)\s*\("


class OwnJobs:
    """The user's workflow jobs. Each either follows the merge, or is one of the jobs that the merge requires."""

    def __init__(self, project: Project, layout: Layout, steps: CommonSteps) -> None:
        self._jobs = project.settings.ci.github.jobs
        self._layout = layout
        self._steps = steps
        self._groups_of_lanes: dict[str, list[str]] = {}  # By the lane's id. A job of the user's with that id wins.
        for group in layout.groups:
            lane_id = layout.lane_ids.get(group.lane)
            if lane_id and lane_id not in (MERGE_JOB, *self._jobs):
                self._groups_of_lanes.setdefault(lane_id, []).append(group.id)
        self._check_ids()
        following = {MERGE_JOB}
        for job_id in self._in_dependency_order():
            if job_id in self._jobs and not following.isdisjoint(self._jobs[job_id].needs):
                following.add(job_id)
        self.before_merge = [job_id for job_id in self._jobs if job_id not in following]
        for job_id in self.before_merge:
            if self._jobs[job_id].artifacts:
                raise _error(job_id, f"gets its 'artifacts' from the merge, so its 'needs' must lead to {MERGE_JOB!r}.")

    def build(self) -> dict[str, YamlMap]:
        """Return the workflow jobs by id."""
        return {job_id: self._workflow_job(job_id, job) for job_id, job in self._jobs.items()}

    def export_steps(self) -> list[Step]:
        """Return the merge's steps that upload, for each job with `artifacts`, the files that it asks for."""
        steps = []
        for job_id, job in self._jobs.items():
            if job.artifacts:
                folder = f"for-{job_id}"
                names = [name for wanted in job.artifacts for name in self._lanes_jobs_named(job_id, wanted)]
                script = self._steps.scripts.export_artifacts(dict.fromkeys(names), folder)
                inputs = {"name": f"lanes-{folder}", "path": f"{WORK_DIR}/{folder}", "include-hidden-files": True}
                # If this event did not run those jobs, there is nothing to upload, and a download then fails.
                upload = action_step("upload-artifact", inputs | {"overwrite": True, "if-no-files-found": "ignore"})
                steps += [script_step(f"Collect the artifacts for {job_id}", script), upload]
        return steps

    def _workflow_job(self, job_id: str, job: GitHubJob) -> YamlMap:
        given = as_yaml(job)
        assert isinstance(given, dict)
        given.pop("artifacts", None)
        if job.needs:
            given["needs"] = self._workflow_needs(job)
        given["if"] = self._condition(job)
        if job.permissions == {}:
            given["permissions"] = {}
        if job.steps:
            labels = job.runs_on or None
            given["runs-on"] = self._steps.runs_on("linux", labels)
            steps = user_steps(job.steps)
            if job.artifacts:
                # A checkout empties the workspace, so the files arrive after the last one.
                checkouts = [index for index, step in enumerate(job.steps) if "actions/checkout@" in (step.uses or "")]
                download = action_step("download-artifact", {"name": f"lanes-for-{job_id}"})
                steps.insert(checkouts[-1] + 1 if checkouts else 0, download)
            given["steps"] = steps
        return {key: given[key] for key in job.__struct_encode_fields__ if given.get(key, "") != ""}

    def _condition(self, job: GitHubJob) -> str:
        """Return the job's `if`, extended so that a lane which was not due does not skip the job too.

        By default, GitHub skips a job if any job before it was skipped, however far back:
        https://github.com/actions/runner/issues/2205
        """
        if not job.needs or re.search(_STATUS_FUNCTION, job.bare_condition):
            return as_condition(job.bare_condition)
        succeeded = [f"needs.{need}.result == 'success'" for need in self._workflow_needs(job)]
        return as_condition(all_of("!cancelled()", *succeeded, job.bare_condition))

    def _workflow_needs(self, job: GitHubJob) -> list[str]:
        """Return the job's `needs`, with each lane replaced by all its workflow jobs."""
        return [job_id for need in job.needs for job_id in self._groups_of_lanes.get(need, [need])]

    def _lanes_jobs_named(self, job_id: str, wanted: str) -> list[str]:
        """Return the LANE/JOB of each job or Nox variant that an entry of `artifacts` names."""
        names: dict[str, list[str]] = {}
        for job in self._layout.jobs.values():
            full_name = f"{job.lane}/{job.cells[0].name}"
            for name in (full_name, f"{job.lane}/{job.family}") if job.has_artifacts else ():
                names.setdefault(name, []).append(full_name)
        if wanted not in names:
            raise _error(job_id, f"names {wanted!r}, which is no job with 'artifacts'. {suggest(wanted, names)}")
        return names[wanted]

    def _check_ids(self) -> None:
        known = [MERGE_JOB, *self._jobs, *self._groups_of_lanes]
        for job_id, job in self._jobs.items():
            if job_id.lower() in (MERGE_JOB, CHANGES_JOB) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", job_id):
                raise _error(
                    job_id, f"needs another id: letters, digits, - and _, but not {MERGE_JOB} or {CHANGES_JOB}."
                )
            for need in job.needs:
                if need not in known:
                    raise _error(
                        job_id,
                        f"needs {need!r}, which is none of those jobs, and no lane. {suggest(need, known)}",
                    )

    def _in_dependency_order(self) -> list[str]:
        try:
            return list(TopologicalSorter({job_id: job.needs for job_id, job in self._jobs.items()}).static_order())
        except CycleError as error:
            cycle = error.args[1]
            raise _error(cycle[0], f"waits for itself: {' -> '.join(reversed(cycle))}.") from None


def _error(job_id: str, predicate: str) -> UsageError:
    return UsageError(f"The job {job_id!r} in 'ci.github.jobs' {predicate}")
