"""A job's ledgers as evidence and as a verdict. Both drivers with an inventory end each attempt here."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lanes.engine.protocols import Verdict
from lanes.injected.shares import Rules, matcher
from lanes.junit.document import Summary
from lanes.junit.markup import legal, uncoloured
from lanes.results import Audit, Case
from lanes.suites.ledger import Ledger
from lanes.suites.record import CallRecord, Record, write_record
from lanes.suites.rules import remember_times, suite_of
from lanes.suites.split_faults import disputes, idle_patterns
from lanes.words import checksum, count, some

if TYPE_CHECKING:
    from lanes.engine.context import JobContext
    from lanes.engine.session import Session

_WORST_FIRST = ("cancelled", "error", "failed", "inconclusive", "skipped")
_TEXTS = ("classname", "name", "message", "details", "output", "file", "id")
_texts = attrgetter(*_TEXTS)


class Account:
    def __init__(self, ctx: JobContext, rules: Rules) -> None:
        self._ctx = ctx
        self.rules = rules
        self.ledgers: dict[int, Ledger] = {}  # by the number of the call

    def masked(self, case: Case) -> Case:
        if not self._ctx.masker:
            return case
        texts = [*_texts(case)]
        masked = self._mask_all(texts)
        return case if masked is texts else replace(case, **dict(zip(_TEXTS, masked, strict=True)))

    def _mask(self, text: str) -> str:
        text = self._ctx.clean(text)
        # Colour codes may split a secret, which would be whole again wherever they are taken out.
        return self._ctx.masker.mask_text(uncoloured(legal(text))) if "\x1b" in text else text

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
                self._call_record(self.ledgers[number]) if number in self.ledgers else CallRecord(lanes={})
                for number in range(1, max(self.ledgers, default=0) + 1)
            ],
        )
        write_record(self._ctx.folder, record)
        if rules.workers > 1:
            remember_times(self._ctx, {test: seconds for call in record.calls for test, seconds in call.ran})

    def _call_record(self, ledger: Ledger) -> CallRecord:
        seconds = (round(sum([case.seconds or 0 for case in cases]), 3) for cases in ledger.cases.values())
        unproven = [test for worker in range(self.rules.workers) for test in ledger.unproven(worker + 1)]
        return CallRecord(
            lanes={lane: self._mask_all(tests) for lane, tests in ledger.division.lanes.items()},
            deselected=self._mask_all(ledger.inventory.deselected),
            skipped_modules=self._mask_all(sorted(ledger.inventory.skipped_modules)),
            hash_seed=ledger.inventory.hash_seed,
            ran=list(zip(self._mask_all(list(ledger.cases)), seconds, strict=True)),
            unproven=self._mask_all(unproven) if ledger.whole else None,
        )

    def verdict(
        self, session: Session, summary: Summary, troubles: Sequence[Verdict], why_missing: str, complete: bool
    ) -> Verdict:
        """`troubles` are what the tests do not explain. `complete`: the command has shown every inventory it has."""
        self._save()
        counts, ledgers = summary.counts, self.ledgers.values()
        audit = Audit(
            missing=[test for ledger in ledgers for test in ledger.missing()],
            duplicated=sorted(test for ledger in ledgers for test in ledger.duplicated),
        )
        found = [*troubles, *errors(self._faults(complete))]
        if failed := counts.failed + counts.errors:
            found.append(Verdict(outcome="failed", reason=f"{count(failed, 'test')} failed", retry=True))
        if audit.missing and all(trouble.outcome == "skipped" for trouble in found):
            reason = f"{count(len(audit.missing), 'test')} did not run: {some(audit.missing, 3)}. {why_missing}"
            found.append(Verdict(outcome="error", reason=reason))
        verdict = _worst(found) if found else self._passed(summary, session.attempt)
        if audit.missing and "did not run" not in verdict.reason and not any(map(_is_disputed, ledgers)):
            verdict.reason = f"{verdict.reason.rstrip('.')}; {count(len(audit.missing), 'test')} did not run"
        return replace(
            verdict,
            reason=self._mask(verdict.reason),
            explained_by_tests=bool(counts.total) and len(found) == bool(failed),
            tests=counts,
            failures=summary.failures,
            audit=Audit(missing=self._mask_all(audit.missing), duplicated=self._mask_all(audit.duplicated)),
        )

    def listing_verdict(self, troubles: Sequence[Verdict]) -> Verdict:
        """For `plan --tests`, where no test is meant to run."""
        self._save()
        found = errors(self._faults(complete=False))
        if not self.ledgers or not all(ledger.whole for ledger in self.ledgers.values()):
            found += troubles
        return _worst(found) if found else Verdict(outcome="passed")

    def _faults(self, complete: bool) -> Iterator[str]:
        ledgers = self.ledgers.values()
        for ledger in ledgers:
            yield from disputes(ledger.division.disputed)
            if repeated := sorted(ledger.duplicated):
                cause = ledger.duplicated[repeated[0]]
                what = f"{count(len(repeated), 'test')} ran twice or outside the share"
                yield f"{what}: {some(repeated, 3)}. Likely cause: {cause}."
        if complete and ledgers and all(ledger.whole for ledger in ledgers) and not self._ctx.run.plan.request.args:
            inventories = [ledger.inventory for ledger in ledgers]
            tests = [test for inventory in inventories for test in (*inventory.tests, *inventory.deselected)]
            modules = [module for inventory in inventories for module in inventory.skipped_modules]
            yield from idle_patterns(self.rules, tests, modules)

    def _passed(self, summary: Summary, attempt: int) -> Verdict:
        if attempt > 1 and (alone := [test for ledger in self.ledgers.values() for test in ledger.passed_alone()]):
            reason = f"{some(alone, 3)} passed alone on a retry, so the failure may depend on the tests that ran before"
            return Verdict(outcome="passed", reason=reason)
        if summary.counts.total:
            return Verdict(outcome="passed")
        if self.rules.filters and not any(ledger.division.picked for ledger in self.ledgers.values()):
            return Verdict(outcome="passed", reason="the filter picks none of its tests")
        return Verdict(outcome="passed", reason="its share of the suite is empty")


def errors(reasons: Iterable[str]) -> list[Verdict]:
    return [Verdict(outcome="error", reason=reason) for reason in reasons]


def _is_disputed(ledger: Ledger) -> bool:
    return bool(ledger.division.disputed)


def _worst(found: Sequence[Verdict]) -> Verdict:
    ordered = sorted(found, key=lambda verdict: _WORST_FIRST.index(verdict.outcome))
    reasons = list(dict.fromkeys(verdict.reason for verdict in ordered))[:4]
    return Verdict(
        outcome=ordered[0].outcome,
        reason="; ".join([*(reason.rstrip(".") for reason in reasons[:-1]), reasons[-1]]),
        retry=all(verdict.retry for verdict in found),
    )
