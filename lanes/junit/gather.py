"""One job's `junit.xml` from the files that its runner wrote."""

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
    """`sources` are keyed by the names that users know them by. An unreadable one leaves no trace in `target`."""
    summary = Summary()
    earlier = _failures(failed_before)
    with open_junit_writer(target) as document:
        for name, path in sources.items():
            Normalizer(document, summary, name, job=job, label=label, mask=mask, earlier=earlier).copy(path)
    summary.counts = document.counts
    return summary


def _failures(paths: Sequence[Path]) -> dict[tuple[str, str], Case]:
    failures: dict[tuple[str, str], Case] = {}
    for path in paths:
        with suppress(Unreadable):  # that attempt wrote no report
            failures |= {
                (case.classname, case.name): case for case in read_cases(path) if case.status in ("failed", "error")
            }
    return failures
