"""Writes the durations that the input runs measured to `lanes-timings.json`, for `lanes merge --save-timings`."""

from collections import defaultdict
from pathlib import Path

from lanes.audit.suites import JobFolders, folders_with_suite_record
from lanes.plan.timings import TIMINGS_FILE, Timings, read_timings, write_timings
from lanes.results import PASSING
from lanes.runners.suites.suite_record import read_record


def save_timings(job_folders: JobFolders, root: Path) -> Path:
    """Update the project's timings file with the mean duration of each test and job, and return its path.

    A test that is no longer in its suite's inventory is dropped. Every other entry that was not measured stays.
    """
    job_samples: dict[str, list[float]] = defaultdict(list)
    test_samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))  # By suite, then test.
    inventories: dict[str, set[str]] = defaultdict(set)
    for result, job_folder in job_folders:
        folders = folders_with_suite_record(job_folder)
        for record in filter(None, map(read_record, folders)):
            for call in record.calls:
                inventories[record.suite].update(call.deselected)
                for tests in call.lanes.values():
                    inventories[record.suite].update(tests)
                for test, seconds in call.ran:
                    test_samples[record.suite][test].append(seconds)
        # A job with a suite is timed by its tests. The duration of a cache hit says nothing about the job.
        if not folders and result.outcome in PASSING - {"cached"}:
            job_samples[result.id].append(result.seconds)

    timings = read_timings(root / TIMINGS_FILE) or Timings()
    timings.jobs |= _means(job_samples)
    for suite, samples in test_samples.items():
        earlier = timings.tests.get(suite, {})
        still_collected = {test: seconds for test, seconds in earlier.items() if test in inventories[suite]}
        timings.tests[suite] = still_collected | _means(samples)
    write_timings(root / TIMINGS_FILE, timings)
    return root / TIMINGS_FILE


def _means(samples: dict[str, list[float]]) -> dict[str, float]:
    return {name: round(sum(seconds) / len(seconds), 3) for name, seconds in samples.items()}
