"""Restores a job's stored pass if its cache key is unchanged and the pass is still valid.

Otherwise it runs the job, and stores the result if that is a pass without a retry.
"""

import os
import time
from collections.abc import Callable, Container, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from lanes.cache.cache_key import Parts, Uncacheable
from lanes.cache.cached_trials import TrialRecord, write_record
from lanes.cache.dependencies import Dependencies
from lanes.cache.missing_artifacts import missing_artifacts, put_back
from lanes.cache.observed_job import ObservedJob
from lanes.cache.output_files import WriteRecorder
from lanes.cache.pass_lookup import PassLookup
from lanes.cache.pass_store import EXTRAS, KEY_FILE, EntryName, Pass, PassStore
from lanes.cache.record_json import encode_record
from lanes.cache.stored_coverage import CoverageFiles
from lanes.cache.used_files import UsedFiles
from lanes.engine.cancellation import Cancellation, Stopped
from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.errors import JobError
from lanes.plan.request import PlannedJob
from lanes.results import LOG, PASSING, JobResult, Usage
from lanes.text import list_briefly

# The package index is not in the key, so the pass of a job that installs packages expires after this long.
INSTALLED_PASS_SECONDS = 24 * 60 * 60

# Reading a large environment for the first time must not make a job with a short `timeout` inconclusive.
_MIN_SECONDS_FOR_KEY = 120

_LOG_BLOCK_BYTES = 1 << 20


class CachedRun(Struct, frozen=True, kw_only=True):
    """Runs one job, or restores its stored pass.

    It also runs an uncached job that a cached job waits for, to record the files that it writes.
    """

    job: PlannedJob
    run_id: str
    paths: JobPaths
    output: JobOutput
    cancellation: Cancellation
    store: PassStore
    coverage: CoverageFiles
    is_awaited: bool  # Another job of this run waits for this one, and may read what it writes.
    restores_artifacts: bool  # A hit puts the job's missing artifacts back into the checkout.
    has_pytest_plugin: bool  # Lanes' pytest plugin reports on this job's tests.
    reuses_tests: bool  # Under `--changed`, that plugin runs only some test files, and observes them itself.
    observed: ObservedJob
    run_job: Callable[[], JobResult]  # A second call discards what the first has done, and starts afresh.
    find_dependencies: Callable[[], Dependencies]
    start_recording: Callable[[], WriteRecorder]
    trial_record: Path  # A trial writes this file in place of a pass. `cached_trials.py` stores all trials together.

    def run_without_cache(self) -> JobResult:
        """Run the job without restoring or storing a pass. Record the files that it writes, for other jobs' keys."""
        result, _ = self._run_and_record_writes(self.run_job)
        return result

    def run_uncached_trial(self, cause: str) -> JobResult:
        """Run a trial that is never stored. If it does not pass, no earlier pass may make a later run green."""
        self.output.note(f"not cached: {cause}")
        result = self.run_without_cache()
        if result.outcome not in ("passed", "cancelled"):
            for entry in self.store.entries(self.job.folder):
                self.store.remove(self.job.folder, entry)
        return result

    def restore_or_run(self, may_restore: bool) -> JobResult:
        """Return the job's stored pass if there is a valid one and `may_restore` is set. Otherwise run the job.

        A repeated job comes here once for its look-up, which runs nothing, and after a miss once for each trial.
        """
        # The jobs that wait for this one get its key only after a hit, or after a run in which no input changed.
        self._write_key_file(None)
        try:
            with self._time_limit_for_key():
                before = self.find_dependencies()
                lookup = PassLookup(self.store, self.job.folder, before, self.observed.roles)
                with before.reading():
                    lookup.read_ahead()
            if may_restore and (result := self._restore_any(lookup)):
                return result
            with self._time_limit_for_key():
                before.read_keys()
                matches = list(lookup.matches())
        except (Uncacheable, OSError) as error:
            self.output.note(f"not cached: {error}")
            return self._leave_to_trials() if self.job.is_cache_lookup else self.run_without_cache()
        # If the job fails now, its earlier passes must not make the next run green.
        for entry in matches:
            self.store.remove(self.job.folder, entry)
        return self._leave_to_trials() if self.job.is_cache_lookup else self._run_and_store(before)

    def _leave_to_trials(self) -> JobResult:
        """Return the result of a look-up that has missed. `PlannedJob.has_missed_cache` recognises it."""
        return replace(self.output.result, outcome="skipped", reason="")

    def _time_limit_for_key(self) -> AbstractContextManager[None]:
        return self.cancellation.interruptible(max(self.job.definition.timeout, _MIN_SECONDS_FOR_KEY))

    def _write_key_file(self, entry: EntryName | None) -> None:
        """Write the name of the job's pass to the file that the jobs waiting for it include in their own keys.

        With None, the file gets a text that is unique to this run, so that none of those jobs has a cache hit.
        """
        content = entry or f"unknown in run {self.run_id}"
        (self.paths.folder / KEY_FILE).write_text(f"{content}\n")

    def _restore_any(self, lookup: PassLookup) -> JobResult | None:
        """Restore a valid pass and return its result. If there is none, note the cause of the miss."""
        causes: list[str] = []
        matches = lookup.matches()
        while True:
            with self._time_limit_for_key():
                entry = next(matches, None)
                if entry is None:
                    self.output.note(
                        f"cache miss: {causes[0] if causes else lookup.explain_miss()}", this_run_only=True
                    )
                    return None
            try:
                result = self._restore(entry, lookup)
            except OSError as error:  # The job's folder holds a part of the pass now, so the job must not run in it.
                raise JobError(f"its stored pass could not be restored: {error}") from error
            except Uncacheable as cause:
                causes.append(str(cause))
            else:
                self._write_key_file(entry)
                return result

    def _restore(self, entry: EntryName, lookup: PassLookup) -> JobResult:
        """Restore a stored pass and return its result. If it is not valid, raise `Uncacheable` with the cause."""
        staging = self.paths.scratch / "cached"
        root = self.paths.project.resolve()
        missing: dict[str, str] = {}

        def check(stored: Pass) -> None:
            if self.restores_artifacts:
                missing.update(missing_artifacts(stored, root))
            lookup.check_validity(stored, self.is_awaited, missing)

        stored = self.store.restore(self.job.folder, entry, self.paths.folder, staging, check)
        if stored is None:
            raise Uncacheable("another run has just removed its pass")
        put_back(missing, self.paths.folder, root)
        if self.is_awaited or self.job.definition.artifacts.paths:
            self.coverage.restore([staging / EXTRAS / name for name in stored.extras])
        self._replay_log(staging / LOG)
        this_run = self.output.result
        tally = f"; {stored.result.reason}" if stored.result.trials else ""
        return replace(
            stored.result,
            outcome="cached",
            reason=f"passed in run {stored.run}{tally}",
            attempts=0,
            usage=Usage(),  # This run has spent nothing.
            cost_usd=None,
            trial_results=[replace(trial, usage=Usage(), cost_usd=None) for trial in stored.result.trial_results],
            started=this_run.started,
            dir=this_run.dir,
            rerun=this_run.rerun,
            problems=this_run.problems,
        )

    def _replay_log(self, stored_log: Path) -> None:
        """Copy the output of the stored pass into this run's log."""
        if not stored_log.exists():
            return
        with stored_log.open("rb") as file:
            while block := file.read(_LOG_BLOCK_BYTES):
                self.output.log.write(block)

    def _run_and_record_writes(self, run_job: Callable[[], JobResult]) -> tuple[JobResult, bool]:
        """Run the job, and record what it writes in the checkout. Return its result, and whether recording worked."""
        if self.job.definition.workspace_kind != "checkout":
            return run_job(), True
        try:
            with self.cancellation.interruptible(None):
                recorder = self.start_recording()
        except (Uncacheable, OSError) as error:
            self._report_recording_failure(error)
            return run_job(), False
        result = run_job()
        try:
            # A stop may leave the record incomplete, which is safe because no pass is stored after a stop.
            with suppress(Stopped), self.cancellation.interruptible(None):
                recorder.record(self.output.masker)
        except OSError as error:
            self._report_recording_failure(error)
            return result, False
        return result, True

    def _report_recording_failure(self, error: Exception) -> None:
        self.output.note(f"not cached: what it writes cannot be recorded: {error}")
        self._write_key_file(None)

    def _run_and_store(self, before: Dependencies) -> JobResult:
        """Run the job, and store its pass unless it was flaky or something that it depends on changed meanwhile."""
        from lanes.cache.input_watch import watch_inputs

        with watch_inputs(before) as check_unchanged:
            coverage_before = self.coverage.versions_in_checkout()
            result, is_recorded = self._run_and_record_writes(partial(self._run_observed, before))
            if not is_recorded:
                return result
            if not (result.outcome in PASSING or self._may_be_excused(result)) or result.problems:
                with suppress(Uncacheable, OSError, Stopped), self.cancellation.interruptible(None):
                    self.observed.remember_outputs(before)
                return result
            try:
                with self.cancellation.interruptible(None):
                    after = self._read_dependencies()
                    used, is_narrow = self.observed.record(after, partial(check_unchanged, after))
                    entry = EntryName(after.key(is_narrow).digest, used.fingerprint() if used else "", is_narrow)
                    self._write_key_file(entry)
                    self._store_if_clean_pass(result, entry, after, used, coverage_before)
            except (Uncacheable, JobError, OSError, UnicodeError) as error:
                self.output.note(f"not cached: {error}")
            except Stopped:
                self.output.note("not cached: the run was stopped")
        return result

    def _may_be_excused(self, result: JobResult) -> bool:
        """Return whether this is a failed trial of a job that can pass all the same, and is then stored with it."""
        return bool(self.job.trial) and result.outcome == "failed" and self.job.definition.pass_rate < 1

    def _read_dependencies(self) -> Dependencies:
        dependencies = self.find_dependencies()
        with dependencies.reading():
            dependencies.read_repository()
        return dependencies

    def _run_observed(self, before: Dependencies) -> JobResult:
        """Run the job under the observer. If that may have decided its result, run it again without."""
        if self.reuses_tests:  # A process tree can have only one observer.
            return self.run_job()
        return self.observed.run(before, self.run_job, partial(self._obstacle_to_second_run, before))

    def _obstacle_to_second_run(self, before: Dependencies, written: Container[str]) -> str | None:
        """Return why the job must not run again, or None. A formatter, say, would pass on what it has rewritten.

        Other jobs add files too, so a new one counts only if its real path is among those that the job has `written`.
        """
        try:
            with self.cancellation.interruptible(None):
                now = self._read_dependencies().snapshot.digests()
        except (Uncacheable, JobError, OSError) as error:
            return str(error)
        except Stopped:
            return "the run was stopped"
        earlier = before.snapshot.digests()
        changed = [name for name, digest in earlier.items() if now.get(name) != digest]
        changed += [
            name for name in now if name not in earlier and os.path.realpath(before.scope.root / name) in written
        ]
        return f"{list_briefly(changed)} changed" if changed else None

    def _store_if_clean_pass(
        self,
        result: JobResult,
        entry: EntryName,
        after: Dependencies,
        used: UsedFiles | None,
        coverage_before: Mapping[str, object],
    ) -> None:
        """Store the result with the job's files and coverage data, unless the job or one of its tests was flaky."""
        if result.outcome == "flaky" or result.tests.flaky:
            return
        if self.reuses_tests:
            raise Uncacheable("with --changed, each test file runs apart or not at all, which proves no whole run")
        notes = [note for note in result.notes if note not in self.output.notes_for_this_run]
        new_pass = self._make_pass(replace(result, notes=notes), entry, after)
        key = after.key(entry.is_narrow)
        self._refuse_secret_names(key.parts, new_pass.checkout, new_pass.outputs)
        coverage_files = self.coverage.written_since(coverage_before)
        if self.job.trial:
            write_record(self.trial_record, TrialRecord(key, new_pass, used, list(map(str, coverage_files))))
        else:
            used_files = encode_record(used) if used else b""
            self.store.save(self.job.folder, key, new_pass, self.paths.folder, coverage_files, used_files)

    def _refuse_secret_names(self, *all_parts: Parts) -> None:
        """Raise `Uncacheable` if one of the names in these parts, which are about to be stored, holds a secret."""
        if masker := self.output.masker:
            names = [name for parts in all_parts for digests in parts.values() for name in digests]
            if masker.holds(os.fsencode("\n".join(names))):
                raise Uncacheable("the name of a file that it depends on or writes holds a secret")

    def _make_pass(self, result: JobResult, entry: EntryName, after: Dependencies) -> Pass:
        """Return the pass to store.

        Raise `Uncacheable` if a secret was masked in an artifact, if an option such as pytest's `--lf` chose the
        tests, or if the user typed into the job, who may have changed its result in a debugger.
        """
        from lanes.cache.unkeyed_inputs import installs_packages, selects_by_earlier_results

        if self.output.took_input:
            raise Uncacheable("it was given input from the keyboard")
        masked = [artifact.path for artifact in result.artifacts if artifact.masked]
        if masked:
            raise Uncacheable(f"a secret was masked in {list_briefly(masked)}")
        if selects_by_earlier_results(after.scope, result, self.has_pytest_plugin):
            raise Uncacheable("an earlier run's results have selected its tests")
        checkout = after.checkout_state(entry.is_narrow)
        expires = None
        if installs_packages(after.scope, checkout):
            expires = time.time() + INSTALLED_PASS_SECONDS
        return Pass(
            entry=entry,
            run=self.run_id,
            result=result,
            checkout=checkout.read([artifact.path for artifact in result.artifacts]),
            outputs=checkout.read_outputs(),
            expires=expires,
        )
