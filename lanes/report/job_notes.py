"""Combines the jobs' notes, so that a matrix whose cells all say the same gets one note and not one for each cell."""

from collections import defaultdict
from collections.abc import Sequence

from lanes.results import JobResult
from lanes.text import count, list_briefly, without_numbers

_MAX_VARIANTS = 3  # More notes than this that differ only in their numbers are shown as one.
_MAX_JOB_IDS = 3


def combined_notes(jobs: Sequence[JobResult]) -> list[str]:
    """Return each of the jobs' notes once, after the ids of the jobs that have it."""
    by_wording: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    for job in jobs:
        for note in job.notes:
            by_wording[without_numbers(note)].setdefault(note, []).append(job.id)
    notes = []
    for job_ids_by_note in by_wording.values():
        variants = [f"{list_briefly(ids, _MAX_JOB_IDS)}: {note}" for note, ids in job_ids_by_note.items()]
        first_jobs, *other_jobs = job_ids_by_note.values()
        further_jobs = set().union(*other_jobs).difference(first_jobs)
        if len(variants) > _MAX_VARIANTS and further_jobs:
            variants = [f"{variants[0]}\nThe report has a similar note for {count(len(further_jobs), 'more job')}."]
        notes += variants
    return notes
