"""A suite with no inventory: the build selects by `$LANES_JOB_LANE`, and its JUnit shows whether it did so rightly."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lanes.engine.protocols import Launcher
from lanes.injected.partition import LOCAL_ONLY, matcher
from lanes.junit.markup import labelled
from lanes.junit.reader import read_cases
from lanes.outcome import AttemptReport, Finding, FindingKind, findings_of
from lanes.runners.generic.case_ids import names_of
from lanes.runners.plain_runner import PlainRunner
from lanes.runners.suites.selection import split_rules, suite_of
from lanes.runners.suites.split_problems import disputes, idle_patterns
from lanes.text import count, list_briefly

if TYPE_CHECKING:
    from lanes.engine.job_context import JobContext
    from lanes.engine.supervisor import Supervisor


class SelfSelectingRunner:
    def __init__(self, ctx: JobContext, launcher: Launcher) -> None:
        self._ctx = ctx
        self._plain = PlainRunner(launcher)
        self._rules = split_rules(suite_of(ctx)[1], ctx.job.lane)

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        report = self._plain.attempt(supervisor)
        if report.tests.total:
            report.findings += findings_of(FindingKind.UNTRUSTWORTHY, self._faults(report))
        elif not report.findings:
            reason = "it wrote no JUnit to check the split by. Name the files in the job's 'junit'."
            report.findings.append(Finding(FindingKind.MISSING_EVIDENCE, reason))
        return report

    def _faults(self, report: AttemptReport) -> Iterator[str]:
        rules, job = self._rules, self._ctx.job
        claims = {lane: matcher(patterns) for lane, patterns in rules.split.items()}
        is_local = matcher(rules.local_only)
        seen: set[str] = set()
        disputed, foreign = {}, {}
        for case in read_cases(self._ctx.paths.folder / "junit.xml"):
            case.name = case.name.removesuffix(labelled("", job.label))
            names = list(names_of(case, job.definition.cwd))
            seen.update(names)
            owners = [lane for lane, claim in claims.items() if any(map(claim, names))]
            owners = [LOCAL_ONLY] if any(map(is_local, names)) else owners or ([rules.rest] if rules.rest else [])
            if case.status == "skipped":
                continue
            if len(owners) != 1:
                disputed[case.title] = owners
            elif owners[0] != rules.lane:
                foreign[case.title] = owners[0]
        yield from disputes(disputed)
        if foreign:
            report.audit.duplicated = list(foreign)
            yield (
                f"it ran {count(len(foreign), 'test')} that the split gives to {next(iter(foreign.values()))!r}: "
                f"{list_briefly(list(foreign), 3)}. The build has to select by $LANES_JOB_LANE."
            )
        # It never sees the other lanes' tests, so it can only tell whether its own patterns match.
        if not (report.findings or report.failures or self._ctx.job.extra_args):
            own = {rules.lane: rules.split.get(rules.lane, ())}
            yield from idle_patterns(rules._replace(split=own, local_only=()), sorted(seen))
