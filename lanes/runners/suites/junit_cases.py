"""Reads the test cases from the JUnit files that an attempt wrote."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from lanes.junit.writer import Summary
from lanes.outcome import Finding
from lanes.results import Case


def read_reports(files: Mapping[str, Path]) -> tuple[dict[str, list[Case]], list[Finding]]:
    """Return the cases of each readable file by its name, and findings for the files' other problems.

    Such a problem is an unreadable file, or a failure that a file counts but shows in no case.
    """
    reports: dict[str, list[Case]] = {}
    summary = Summary()
    for name, path in files.items():
        # These imports are here because most pytest jobs have no file, and need not load the XML parser.
        from lanes.junit.failure_claims import FailureClaims
        from lanes.junit.reader import Unreadable, read_cases

        claims = FailureClaims()
        try:
            reports[name] = list(read_cases(path, claims=claims))
        except Unreadable as error:
            summary.unreadable.append(str(Unreadable(name, error.cause)))
        else:
            summary.unshown_failures += claims.sentences(name)
    # A suite's retry runs only the tests that are known to have failed, so it could not clear these findings.
    return reports, [replace(finding, retry=False) for finding in summary.findings()]
