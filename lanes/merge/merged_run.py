"""The parts as one run: audited first, so that nothing is written before it is known what will be."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lanes.audit import runs, suites
from lanes.audit.input_run import latest_tries
from lanes.audit.runs import Wanted
from lanes.junit.elements import Mask
from lanes.junit.markup import legal_xml_text
from lanes.merge.combine import ShardResult, fold
from lanes.merge.copy_outputs import carry
from lanes.merge.discover import Inputs
from lanes.merge.plain_junit import merge_files
from lanes.results import Audit, RunResult, Scope


class MergedRun:
    def __init__(self, inputs: Inputs, named: Sequence[Wanted], min_tests: int = 1) -> None:
        """`min_tests` is for the plain JUnit files. A job of a run folder has its own."""
        self._min_tests = min_tests
        self._files = inputs.files
        self.parts, replaced = latest_tries(inputs.parts)
        self.notes = [*inputs.notes, *replaced]
        self.waiting = self._waiting()
        self.jobs = fold(self.parts, self.waiting)
        audits = [part.result.audit for part in self.parts if not part.replaced]  # the others' jobs bring their own
        self.audit = Audit(
            missing=[test for found in audits for test in found.missing],
            duplicated=[test for found in audits for test in found.duplicated],
        )
        self.problems = [
            *inputs.problems,
            *runs.problems(self.parts, runs.wanted_lanes(self.parts, named)),
            *runs.skipped_everywhere(job.result for job in self.jobs),
        ]
        scope = self.scope()
        self._audit_tests(lacks_a_lane=not named and not set(scope.defined) <= set(scope.lanes))

    def scope(self) -> Scope:
        """That of one run which had done all that the parts did."""
        scopes = [part.scope for part in self.parts] or [Scope()]
        return Scope(
            commit=scopes[0].commit,
            config=scopes[0].config,
            uncommitted=scopes[0].uncommitted,
            os="+".join(sorted({scope.os for scope in scopes})),
            lanes=list(dict.fromkeys(lane for scope in scopes for lane in scope.lanes)),
            defined=scopes[0].defined,
            expected=[*(job.result.id for job in self.jobs), *self.waiting],
        )

    def fill(self, result: RunResult, folder: Path, mask: Mask | None) -> None:
        """Brings the evidence into `folder`, and what is known into `result`."""
        began = time.monotonic()
        result.scope, result.audit = self.scope(), self.audit
        result.merged = sorted({id for part in self.parts for id in part.result.merged or [part.result.id]})
        problems = [*self.problems, *(problem for job in self.jobs for problem in carry(job, folder))]
        # They name paths, which may hold bytes that are no text.
        result.problems += map(legal_xml_text, problems)
        result.notes += map(legal_xml_text, self.notes)
        result.jobs = [job.result for job in self.jobs]
        if self._files:
            files, unreadable = merge_files(self._files, folder, mask, self._min_tests)
            result.jobs.append(files)
            result.problems += unreadable
        runs = [part.result for part in self.parts] or [result]
        ended = max(run.started + run.seconds for run in runs)
        result.started = min(run.started for run in runs)
        result.seconds = round(ended - result.started + time.monotonic() - began, 3)

    def save_timings(self, root: Path) -> Path:
        return suites.save_timings([(piece.job, piece.folder) for piece in self._pieces()], root)

    def _waiting(self) -> list[str]:
        """The jobs that shards left for `--finish`."""
        ran = {(job.id, part.scope.os) for part in self.parts for job in part.jobs}
        left = (id for part in self.parts for id in part.scope.deferred if (id, part.scope.os) not in ran)
        return list(dict.fromkeys(left))

    def _pieces(self) -> list[ShardResult]:
        return [piece for job in self.jobs for piece in job.pieces]

    def _audit_tests(self, lacks_a_lane: bool) -> None:
        by_system = defaultdict(list)
        for job in self.jobs:
            for piece in job.pieces if job.result.outcome != "skipped" else ():
                by_system[piece.part.scope.os].append((piece.job, piece.folder))
        for pieces in by_system.values():
            found, problems = suites.audit(pieces, every_lane=lacks_a_lane)
            self.audit.missing += found.missing
            self.audit.duplicated += found.duplicated
            self.problems += problems
