"""A job's ledgers as evidence and as findings. Both drivers with an inventory end each attempt here."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lanes.injected.partition import LOCAL_ONLY, SelectionRules, matcher
from lanes.junit.markup import legal_xml_text, uncoloured
from lanes.junit.writer import Summary
from lanes.outcome import AttemptReport, Finding, FindingKind, findings_of
from lanes.results import Audit, Case
from lanes.runners.pytest.unused_snapshots import SnapshotUse, unused_snapshots
from lanes.runners.suites.results_by_test import ResultsByTest, has_failed
from lanes.runners.suites.selection import remember_times, suite_of, tests_that_failed_before
from lanes.runners.suites.split_problems import disputes, idle_patterns
from lanes.runners.suites.suite_record import CallRecord, Record, write_record
from lanes.text import checksum, count, list_briefly

if TYPE_CHECKING:
    from lanes.engine.job_context import JobContext
    from lanes.engine.supervisor import Supervisor

_TEXTS = ("classname", "name", "message", "details", "output", "file", "id")
_texts = attrgetter(*_TEXTS)


class SuiteResults:
    def __init__(self, ctx: JobContext, rules: SelectionRules) -> None:
        self._ctx = ctx
        self.rules = rules
        self.ledgers: dict[int, ResultsByTest] = {}  # by the number of the call
        self._failed_before = tests_that_failed_before(ctx) if rules.failed_before else {}

    def widen_to_whole_share(self, report: AttemptReport) -> bool:
        """Give up the selection of `--failed` if it has passed with a skip of a failed test, and return whether so.

        The test may have skipped for want of one that was left out, so only the whole share can clear its failure.
        """
        if not self.rules.failed_before or report.findings or report.failures:
            return False
        skipped = [test for number in self.ledgers for test in self._skipped_failures(number)]
        if not skipped:
            return False
        self._ctx.output.note(f"{list_briefly(skipped, 3)} had failed and was now skipped, so all its tests ran again.")
        self.rules = self.rules._replace(failed_before={})
        self._failed_before = {}
        self.ledgers.clear()
        return True

    def _skipped_failures(self, call: int) -> list[str]:
        return self.ledgers[call].skipped_among(self._failed_before.get(call, ()))

    def masked(self, case: Case) -> Case:
        if not self._ctx.output.masker:
            return case
        texts = [*_texts(case)]
        masked = self._mask_all(texts)
        return case if masked is texts else replace(case, **dict(zip(_TEXTS, masked, strict=True)))

    def _mask(self, text: str) -> str:
        text = self._ctx.output.masker.clean(text)
        # Colour codes may split a secret, which would be whole again wherever they are taken out.
        return self._ctx.output.masker.mask_text(uncoloured(legal_xml_text(text))) if "\x1b" in text else text

    def _mask_all(self, texts: list[str]) -> list[str]:
        """One search tells that there is nothing to mask, as is usual."""
        together = "\0".join(texts)
        return texts if self._mask(together) == together else [*map(self._mask, texts)]

    def _save(self) -> None:
        rules, ledgers = self.rules, self.ledgers.values()
        record = Record(
            suite=suite_of(self._ctx)[0],
            shard=self._ctx.run.plan.request.shard,
            timings=checksum(json.dumps(rules.shard_seconds, sort_keys=True)),
            matched_filters=[
                pattern
                for pattern in rules.filters
                if any(any(map(matcher([pattern]), ledger.division.picked)) for ledger in ledgers)
            ],
            calls=[
                self._call_record(number) if number in self.ledgers else CallRecord(lanes={})
                for number in range(1, max(self.ledgers, default=0) + 1)
            ],
        )
        write_record(self._ctx.paths.folder, record)
        if rules.workers > 1:
            remember_times(self._ctx, {test: seconds for call in record.calls for test, seconds in call.ran})

    def _call_record(self, call: int) -> CallRecord:
        ledger = self.ledgers[call]
        seconds = (round(sum([case.seconds or 0 for case in cases]), 3) for cases in ledger.cases.values())
        unproven = [test for worker in range(self.rules.workers) for test in ledger.unproven(worker + 1)]
        return CallRecord(
            lanes={lane: self._mask_all(tests) for lane, tests in ledger.division.lanes.items()},
            deselected=self._mask_all(ledger.inventory.deselected),
            skipped_modules=self._mask_all(sorted(ledger.inventory.skipped_modules)),
            hash_seed=ledger.inventory.hash_seed,
            grouping=self._grouping(ledger),
            snapshot_uses=[self._masked_use(use) for use in ledger.snapshot_uses],
            ran=list(zip(self._mask_all(list(ledger.cases)), seconds, strict=True)),
            unproven=self._mask_all(unproven) if ledger.whole and not self._skipped_failures(call) else None,
            failed=self._mask_all([test for test in unproven if has_failed(ledger.cases.get(test, ()))]),
        )

    def _grouping(self, ledger: ResultsByTest) -> str:
        declared, group_by = ledger.inventory.declared, self.rules.group_by
        return checksum(json.dumps([group_by, declared])) if group_by != "test" or any(declared) else ""

    def _masked_use(self, use: SnapshotUse) -> SnapshotUse:
        return SnapshotUse(
            passed=self._mask_all(use.passed),
            skipped=self._mask_all(use.skipped),
            used={self._mask(file): self._mask_all(names) for file, names in use.used.items()},
            unused={self._mask(file): self._mask_all(names) for file, names in use.unused.items()},
        )

    def report(
        self, supervisor: Supervisor, summary: Summary, findings: Sequence[Finding], why_missing: str, complete: bool
    ) -> AttemptReport:
        """Save the record, and add what the audit finds to the runner's own `findings`.

        `complete` says that the command has shown every inventory that it has.
        """
        self._save()
        ledgers = self.ledgers.values()
        missing = [test for ledger in ledgers for test in ledger.missing()]
        duplicated = sorted(test for ledger in ledgers for test in ledger.duplicated)
        found = [*findings, *findings_of(FindingKind.UNTRUSTWORTHY, self._faults(complete))]
        for ledger in ledgers:
            never_run = ledger.division.lanes.get(LOCAL_ONLY, ())
            if unused := unused_snapshots(ledger.snapshot_uses, ledger.inventory.tests, never_run):
                found.append(Finding(FindingKind.COMMAND_FAILED, unused))
        if missing and not any(ledger.division.disputed for ledger in ledgers):
            reason = f"{count(len(missing), 'test')} did not run"
            if summary.failures or any(finding.kind < FindingKind.MISSING_EVIDENCE for finding in found):
                found.append(Finding(FindingKind.MISSING_EVIDENCE, reason))
            else:
                found.append(
                    Finding(FindingKind.MISSING_EVIDENCE, f"{reason}: {list_briefly(missing, 3)}", advice=why_missing)
                )
        return AttemptReport(
            findings=[self._masked_finding(finding) for finding in found],
            tests=replace(summary.counts, deselected=sum(ledger.inventory.deselected_count for ledger in ledgers)),
            failures=summary.failures,
            audit=Audit(missing=self._mask_all(missing), duplicated=self._mask_all(duplicated)),
            remark=self._mask(self._remark(summary, supervisor.attempt)),
            partial=bool(self.rules.filters or self.rules.failed_before or self.rules.shard[1] > 1),
        )

    def listing_report(self, findings: Sequence[Finding]) -> AttemptReport:
        """Return the report for `plan --tests`, where no test is meant to run."""
        self._save()
        found = findings_of(FindingKind.UNTRUSTWORTHY, self._faults(complete=False))
        if not self.ledgers or not all(ledger.whole for ledger in self.ledgers.values()):
            found += findings
        return AttemptReport(findings=found, partial=True)

    def _masked_finding(self, finding: Finding) -> Finding:
        return replace(finding, reason=self._mask(finding.reason), advice=self._mask(finding.advice))

    def _faults(self, complete: bool) -> Iterator[str]:
        ledgers = self.ledgers.values()
        for ledger in ledgers:
            yield from disputes(ledger.division.disputed)
            if repeated := sorted(ledger.duplicated):
                cause = ledger.duplicated[repeated[0]]
                what = f"{count(len(repeated), 'test')} ran twice or outside the share"
                yield f"{what}: {list_briefly(repeated, 3)}. Likely cause: {cause}."
        if complete and ledgers and all(ledger.whole for ledger in ledgers) and not self._ctx.job.extra_args:
            inventories = [ledger.inventory for ledger in ledgers]
            tests = [test for inventory in inventories for test in (*inventory.tests, *inventory.deselected)]
            modules = [module for inventory in inventories for module in inventory.skipped_modules]
            yield from idle_patterns(self.rules, tests, modules)

    def _remark(self, summary: Summary, attempt: int) -> str:
        """Return what there is to say about the attempt if it passes."""
        if attempt > 1 and (alone := [test for ledger in self.ledgers.values() for test in ledger.passed_alone()]):
            return f"{list_briefly(alone, 3)} passed alone on a retry, so the failure may depend on the tests that ran before"
        if summary.counts.total or not self.ledgers:
            return ""
        if self.rules.filters and not any(ledger.division.picked for ledger in self.ledgers.values()):
            return "the filter picks none of its tests"
        return "its share of the suite is empty"
