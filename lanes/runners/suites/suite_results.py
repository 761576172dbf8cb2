"""Audits the results of the tests that one job gets from a suite, saves `suite.json`, and makes the attempt's report.

A call is one invocation of pytest by the job's command. A suite of any other runner has exactly one call.
"""

import json
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from lanes.engine.job_output import JobOutput
from lanes.injected.partition import LOCAL_ONLY, matcher
from lanes.junit.writer import Summary
from lanes.outcome import AttemptReport, Finding, FindingKind, findings_of
from lanes.results import Audit, HungTest
from lanes.runners.suites.result_masker import ResultMasker
from lanes.runners.suites.results_by_test import ResultsByTest, has_failed
from lanes.runners.suites.split_problems import describe_disputes, describe_unmatched_patterns, unmatched_patterns
from lanes.runners.suites.suite_record import CallRecord, Record, write_record
from lanes.runners.suites.suite_selection import SuiteSelection
from lanes.runners.suites.unused_snapshots import SnapshotUse, unused_snapshots
from lanes.text import checksum, count, list_briefly


class SuiteResults:
    """The test results of one suite job, over all its attempts and all the invocations of its test runner."""

    def __init__(self, selection: SuiteSelection, output: JobOutput) -> None:
        self.selection = selection
        self.rules = selection.rules()
        self.masker = ResultMasker(output.masker)
        self.by_call: dict[int, ResultsByTest] = {}
        self._output = output
        self.started = time.time()
        self.earlier_start = self.started  # With `--failed`, this is when the job began in the earlier run.
        self._earlier_failures: dict[int, list[str]] = {}
        self._patterns = checksum(json.dumps([self.rules.split, self.rules.rest, self.rules.local_only]))
        self._were_patterns_checked = False
        if selection.job.has_auto_workers:
            output.log.say(f"workers: auto gives this job {count(selection.job.worker_count, 'worker')}")
        if self.rules.failed_before and (earlier := selection.earlier_record()):
            self.earlier_start = earlier.started
            self._were_patterns_checked = earlier.checked_patterns == self._patterns
            self._earlier_failures = {number: call.failed for number, call in enumerate(earlier.calls, 1)}

    @property
    def needs_whole_inventory(self) -> bool:
        """Whether the job only lists tests, or `--failed` could miss a mistake in the suite's patterns."""
        has_patterns = bool(self.rules.split or self.rules.local_only)
        is_unchecked = has_patterns and bool(self.rules.failed_before) and not self._were_patterns_checked
        return self.selection.list_only or is_unchecked

    def widen_to_whole_share(self, report: AttemptReport) -> bool:
        """Switch a `--failed` run to all of the job's tests if a test that had failed was now skipped or left out.

        Return whether it switched, in which case the caller has to run the tests again. The test may have skipped
        because it needs one that `--failed` left out, so the skip does not clear its failure. A test is left out if
        the command now makes fewer calls of pytest. Nothing changes if the attempt has a finding or a failed test.
        """
        if not self.rules.failed_before or not self.by_call or report.findings or report.failures:
            return False
        skipped = []
        for call, failures in self._earlier_failures.items():
            skipped += self._skipped_earlier_failures(call) if call in self.by_call else failures
        if not skipped:
            return False
        self._output.note(f"{list_briefly(skipped, 3)} had failed and was now skipped, so all its tests ran again.")
        self.rules = self.rules._replace(failed_before={})
        self._earlier_failures = {}
        self.by_call.clear()
        return True

    def report(
        self,
        attempt: int,
        summary: Summary,
        findings: Sequence[Finding],
        missing_advice: str,
        complete: bool,
        hung_tests: Sequence[HungTest] = (),
    ) -> AttemptReport:
        """Save `suite.json`, and return a report with the runner's `findings` and those of the audit.

        `missing_advice` is shown if tests did not run and nothing else explains it. `complete` says that the command
        has made all its calls, so that a pattern that matches no test is known to be wrong. `hung_tests` have no
        result either, but they did run, and a finding about the timeout names them.
        """
        self._save()
        missing: list[str] = []
        duplicated: list[str] = []
        deselected = 0
        hung = {test.id for test in hung_tests}
        all_findings = [*findings, *findings_of(FindingKind.UNTRUSTWORTHY, self._audit(complete))]
        for results in self.by_call.values():
            missing += [test for test in results.missing() if test not in hung]
            duplicated += results.duplicated
            deselected += results.inventory.deselected_count
            never_run = results.division.lanes.get(LOCAL_ONLY, ())
            unused = unused_snapshots(results.snapshot_uses, results.inventory.tests, never_run)
            if unused and not results.inventory.is_partial:
                all_findings.append(Finding(FindingKind.COMMAND_FAILED, unused))
        if missing and not any(results.division.disputed for results in self.by_call.values()):
            has_other_cause = any(finding.kind < FindingKind.MISSING_EVIDENCE for finding in all_findings)
            is_explained = has_other_cause or bool(summary.failures)
            all_findings.append(_missing_tests_finding(missing, is_explained, missing_advice))
        masker = self.masker
        return AttemptReport(
            findings=all_findings,
            tests=replace(summary.counts, deselected=deselected),
            failures=summary.failures,
            flaky_tests=summary.flaky_tests,
            hung_tests=list(hung_tests),
            audit=Audit(missing=masker.mask_all(missing), duplicated=masker.mask_all(sorted(duplicated))),
            remark=self._remark_if_passed(summary, attempt),
            partial=bool(self.rules.filters or self.rules.failed_before or self.rules.shard[1] > 1),
        )

    def listing_report(self, findings: Sequence[Finding]) -> AttemptReport:
        """Save `suite.json`, and return the report for `plan --tests`, where no test is meant to run.

        The runner's `findings` count only if the listing is absent or incomplete.
        """
        self._save()
        all_findings = findings_of(FindingKind.UNTRUSTWORTHY, self._audit(complete=False))
        if not self._is_fully_loaded():
            all_findings += findings
        return AttemptReport(findings=all_findings, partial=True)

    def _is_fully_loaded(self) -> bool:
        return bool(self.by_call) and all(results.fully_loaded for results in self.by_call.values())

    def _skipped_earlier_failures(self, call: int) -> list[str]:
        return self.by_call[call].skipped_among(self._earlier_failures.get(call, ()))

    def _audit(self, complete: bool) -> Iterator[str]:
        """Yield sentences about tests without exactly one lane, tests that ran twice, and patterns without a test."""
        for results in self.by_call.values():
            yield from describe_disputes(results.division.disputed)
            if repeated := sorted(results.duplicated):
                yield (
                    f"{count(len(repeated), 'test')} ran twice or outside the share: {list_briefly(repeated, 3)}. "
                    f"Likely cause: {results.duplicated[repeated[0]]}."
                )
        if complete and self._has_whole_inventory():
            yield from describe_unmatched_patterns(self.rules, *self._known_ids())

    def _has_whole_inventory(self) -> bool:
        is_partial = any(results.inventory.is_partial for results in self.by_call.values())
        return self._is_fully_loaded() and not is_partial and not self.selection.job.extra_args

    def _known_ids(self) -> tuple[list[str], list[str]]:
        """Return the tests that any call has collected or deselected, and the modules that were skipped."""
        tests: list[str] = []
        skipped_modules: list[str] = []
        for results in self.by_call.values():
            tests += results.inventory.tests + results.inventory.deselected
            skipped_modules += results.inventory.skipped_modules
        return tests, skipped_modules

    def _are_patterns_checked(self) -> bool:
        """Return whether this job, or the one that `--failed` repeats, has shown the suite's patterns to be right."""
        if any(results.division.disputed for results in self.by_call.values()):
            return False
        if not self._has_whole_inventory():
            return self._were_patterns_checked
        tests, skipped_modules = self._known_ids()
        return not any(unmatched_patterns(self.rules, tests, skipped_modules))

    def _remark_if_passed(self, summary: Summary, attempt: int) -> str:
        """Return a remark to show beside the job if it passes, such as that it had no tests. It is usually empty."""
        if attempt > 1:
            passed_alone = []
            for results in self.by_call.values():
                passed_alone += results.passed_alone()
            if passed_alone:
                return (
                    f"{list_briefly(passed_alone, 3)} passed alone on a retry, "
                    "so the failure may depend on the tests that ran before"
                )
        if self.selection.job.only_lists_tests and not summary.counts.total:
            return "its arguments asked for no test to run"
        if summary.counts.total or not self.by_call:
            return ""
        if self.rules.filters and not any(results.division.picked for results in self.by_call.values()):
            return "the filter picks none of its tests"
        return "its share of the suite is empty"

    def _save(self) -> None:
        """Write `suite.json`. If the job may have several workers, also store the durations that balance them."""
        last_call = max(self.by_call, default=0)
        record = Record(
            suite=self.selection.suite_name,
            shard=self.selection.shard,
            timings=checksum(json.dumps(self.rules.shard_seconds, sort_keys=True)),
            started=self.started,
            checked_patterns=self._patterns if self._are_patterns_checked() else "",
            matched_filters=[pattern for pattern in self.rules.filters if self._picks_a_test(pattern)],
            calls=[self._call_record(call) for call in range(1, last_call + 1)],
        )
        write_record(self.selection.paths.folder, record)
        if self.selection.uses_durations:
            durations: dict[str, float] = {}
            for call_record in record.calls:
                durations.update(call_record.ran)
            self.selection.save_durations(durations)

    def _picks_a_test(self, pattern: str) -> bool:
        matches = matcher([pattern])
        return any(any(map(matches, results.division.picked)) for results in self.by_call.values())

    def _call_record(self, call: int) -> CallRecord:
        if call not in self.by_call:  # That call of pytest ended before it had collected its tests.
            return CallRecord(lanes={})
        results = self.by_call[call]
        mask_all = self.masker.mask_all
        unproven = []
        settled = results.settled_skips()
        for worker in range(1, self.rules.workers + 1):
            unproven += results.unproven(worker, settled)
        can_rerun_a_part = results.fully_loaded and not self._skipped_earlier_failures(call)
        failed = [test for test in unproven if has_failed(results.cases.get(test, ()))]
        whole_lane = set(results.division.lanes.get(self.rules.lane, ())) if unproven and not failed else None
        if not results.inventory.is_partial and set(unproven) == whole_lane:
            # A plugin such as pytest-cov has failed the call. Only a whole run, with any new tests, judges that again.
            can_rerun_a_part = False
        return CallRecord(
            lanes={lane: mask_all(tests) for lane, tests in results.division.lanes.items()},
            is_partial=results.inventory.is_partial,
            deselected=mask_all(results.inventory.deselected),
            skipped_modules=mask_all(sorted(results.inventory.skipped_modules)),
            hash_seed=results.inventory.hash_seed,
            grouping=self._grouping_checksum(results),
            snapshot_uses=[
                self._mask_snapshot_use(use) for use in results.snapshot_uses if not results.inventory.is_partial
            ],
            ran=list(zip(mask_all(list(results.cases)), results.durations(), strict=True)),
            unproven=mask_all(unproven) if can_rerun_a_part else None,
            failed=mask_all(failed),
        )

    def _grouping_checksum(self, results: ResultsByTest) -> str:
        declared = results.inventory.declared
        if self.rules.group_by == "test" and not any(declared):
            return ""
        return checksum(json.dumps([self.rules.group_by, declared]))

    def _mask_snapshot_use(self, use: SnapshotUse) -> SnapshotUse:
        masker = self.masker
        return SnapshotUse(
            passed=masker.mask_all(use.passed),
            skipped=masker.mask_all(use.skipped),
            used={masker.mask(file): masker.mask_all(names) for file, names in use.used.items()},
            unused={masker.mask(file): masker.mask_all(names) for file, names in use.unused.items()},
        )


def _missing_tests_finding(missing: list[str], is_explained: bool, advice: str) -> Finding:
    """Return the finding for tests without a result. It names them only if no other problem explains their absence."""
    reason = f"{count(len(missing), 'test')} did not run"
    if is_explained:
        return Finding(FindingKind.MISSING_EVIDENCE, reason)
    return Finding(FindingKind.MISSING_EVIDENCE, f"{reason}: {list_briefly(missing, 3)}", advice=advice)
