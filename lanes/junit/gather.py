"""Combines the JUnit files that a job's commands wrote into the job's own `junit.xml`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lanes.junit.elements import Mask
from lanes.junit.normalize import Normalizer
from lanes.junit.reader import Unreadable, read_cases
from lanes.junit.writer import Summary, open_junit_writer
from lanes.results import Case


def gather(
    sources: Mapping[str, Path],
    target: Path,
    *,
    job: str,
    label: str,
    mask: Mask | None,
    failed_before: Sequence[Path] = (),
) -> Summary:
    """Write the cases of all `sources` to `target`, masked and in Lanes' dialect, and return a summary of them.

    `sources` maps the name that messages use for each file to its path. A file that cannot be read adds nothing to
    `target`, and is named in the summary. `failed_before` are the reports of earlier attempts: a case that failed there
    and passes now is marked as flaky.
    """
    summary = Summary()
    earlier = _failed_cases(failed_before)
    with open_junit_writer(target) as writer:
        for name, path in sources.items():
            Normalizer(writer, summary, name, job=job, label=label, mask=mask, earlier=earlier).copy(path)
    summary.counts = writer.counts
    return summary


def _failed_cases(paths: Sequence[Path]) -> dict[tuple[str, str], Case]:
    """Return the cases that failed in these reports, by class name and name."""
    failures: dict[tuple[str, str], Case] = {}
    for path in paths:
        with suppress(Unreadable):  # That attempt wrote no readable report.
            failed = [case for case in read_cases(path) if case.status in ("failed", "error")]
            for case in failed:
                failures[case.classname, case.name] = case
    return failures
