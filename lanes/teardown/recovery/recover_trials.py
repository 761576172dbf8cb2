"""Finishes the repeated jobs of a killed run, once each of their trials has been torn down like a job."""

from copy import deepcopy

from msgspec.structs import replace

from lanes.engine.journal import JournalState
from lanes.engine.trial_log import log_trial
from lanes.engine.trial_series import combine_trials
from lanes.events import JobFinished
from lanes.outcome import Verdict
from lanes.publish.upload import publish_job
from lanes.results import LOG, JobResult, trial_dir
from lanes.system.filesystem import remove_drafts, remove_tree
from lanes.teardown.recovery.recovery_context import RecoveryContext
from lanes.teardown.repeated_job import gather_evidence


def started_trials(journal_state: JournalState) -> dict[str, dict[int, JobResult]]:
    """Return the last known result of each trial that has started, by the job's id and the trial's number."""
    planned_jobs = {job.id: job for job in journal_state.opened.run.jobs}
    trials: dict[str, dict[int, JobResult]] = {}
    for trial_id, (job_id, number) in journal_state.trials.items():
        job = deepcopy(planned_jobs[job_id])
        planned = replace(job, id=trial_id, dir=trial_dir(job.dir, number))
        if job_id in journal_state.finished:  # A full disk may have kept the trial's result out of the journal.
            journal_state.finished.setdefault(trial_id, planned)
        trials.setdefault(job_id, {})[number] = journal_state.last_known_result(planned)
    return trials


def finish_repeated_job(run: RecoveryContext, job: JobResult, trials: dict[int, JobResult]) -> JobResult:
    """Return the job's result, and publish its folder. If the job had not finished, it is cancelled."""
    if job.id not in run.journal_state.finished:
        job = combine_trials(job, trials, Verdict(outcome="cancelled", reason="Lanes was killed while it ran"))
        with run.reporting_failure(job.notes):
            remove_drafts(run.folder / job.dir)
            remove_tree(run.folder / job.dir / LOG)
            for number, trial in sorted(trials.items()):
                log_trial(run.folder, job.dir, number, trial, run.masker)
        if run.all_checked:  # Otherwise another recovery must first check the trials' files for secrets.
            gather_evidence(job, trials, run.folder)
            run.journal.try_write(JobFinished(job))
    if run.all_checked and (target := run.journal_state.opened.publish):
        with run.reporting_failure(job.problems):
            publish_job(target, run.root, run.folder, run.id, job.dir)
    return job
