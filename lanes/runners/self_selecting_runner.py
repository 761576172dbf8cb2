"""Runs a suite whose tests Lanes cannot list. The job's own command has to select the tests of its lane."""

from collections.abc import Iterator

from lanes.engine.protocols import Launcher
from lanes.engine.supervisor import Supervisor
from lanes.injected.partition import LOCAL_ONLY, SelectionRules, matcher
from lanes.junit.markup import labelled
from lanes.junit.reader import read_cases
from lanes.outcome import AttemptReport, Finding, FindingKind, findings_of
from lanes.runners.plain_runner import PlainRunner
from lanes.runners.suites.case_ids import possible_ids
from lanes.runners.suites.split_problems import describe_disputes, describe_unmatched_patterns
from lanes.text import count, list_briefly


class SelfSelectingRunner:
    """Runs a command that selects tests by `$LANES_JOB_LANE`, and checks its JUnit against the suite's `split`."""

    def __init__(self, launcher: Launcher, rules: SelectionRules) -> None:
        self._plain = PlainRunner(launcher)
        self._rules = rules
        self._lane_matchers = {lane: matcher(patterns) for lane, patterns in rules.split.items()}
        self._is_local_only = matcher(rules.local_only)

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        """Run the command, and add a finding for each way in which its tests disagree with the split."""
        report = self._plain.attempt(supervisor)
        if report.tests.total:
            report.findings += findings_of(FindingKind.UNTRUSTWORTHY, self._check_split(supervisor, report))
        elif not report.findings:
            reason = "it wrote no JUnit to check the split by. Name the files in the job's 'junit'."
            report.findings.append(Finding(FindingKind.MISSING_EVIDENCE, reason))
        return report

    def _check_split(self, supervisor: Supervisor, report: AttemptReport) -> Iterator[str]:
        """Yield a sentence for each way in which the tests that ran disagree with the suite's `split`.

        Tests that ran here but belong to another lane are also recorded in the report's audit, as duplicated.
        """
        rules = self._rules
        job = supervisor.job
        seen_ids: set[str] = set()
        disputed = {}
        of_other_lanes = {}
        for case in read_cases(supervisor.paths.folder / "junit.xml"):
            case.name = case.name.removesuffix(labelled("", job.label))
            ids = list(possible_ids(case, job.definition.cwd))
            seen_ids.update(ids)
            if case.status == "skipped":
                continue
            lanes = self._lanes_claiming(ids)
            if len(lanes) != 1:
                disputed[case.title] = lanes
            elif lanes[0] != rules.lane:
                of_other_lanes[case.title] = lanes[0]
        yield from describe_disputes(disputed)
        if of_other_lanes:
            titles = list(of_other_lanes)
            report.audit.duplicated = titles
            yield (
                f"it ran {count(len(titles), 'test')} that the split gives to {of_other_lanes[titles[0]]!r}: "
                f"{list_briefly(titles, 3)}. The build has to select by $LANES_JOB_LANE."
            )
        if not (report.findings or report.failures or job.extra_args):
            # The job never sees the tests of other lanes, so only its own lane's patterns can be checked.
            this_lane = rules._replace(split={rules.lane: rules.split.get(rules.lane, ())}, local_only=())
            yield from describe_unmatched_patterns(this_lane, sorted(seen_ids))

    def _lanes_claiming(self, ids: list[str]) -> list[str]:
        """Return the lanes that the split gives a case to, from all the ids that the case may have."""
        if any(map(self._is_local_only, ids)):
            return [LOCAL_ONLY]
        lanes = [lane for lane, matches in self._lane_matchers.items() if any(map(matches, ids))]
        if not lanes and self._rules.rest:
            return [self._rules.rest]
        return lanes
