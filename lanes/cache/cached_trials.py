"""Stores the trials of a repeated job in the result cache, all of them as one pass.

No trial is stored or restored by itself. Keeping those that pass, and repeating the others, would drive any pass rate
to 100%. So each trial only leaves a record of what it has depended on, which lasts until the end of its run.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from lanes.cache.cache_key import Key, Uncacheable, describe_changes
from lanes.cache.pass_store import KEY_FILE, Pass, store_in
from lanes.cache.record_json import decode_record, encode_record
from lanes.cache.used_files import UsedFiles
from lanes.engine.job_context import RunSettings
from lanes.results import JobResult
from lanes.secrets.masker import Masker
from lanes.system.filesystem import atomic_write
from lanes.text import list_briefly


class TrialRecord(Struct):
    """What would be stored if the trial were a job of its own, apart from the files in its folder."""

    key: Key
    as_pass: Pass
    used: UsedFiles | None
    coverage_files: list[str]


def record_file(run: RunSettings, job_folder: str, trial: int) -> Path:
    """Return the path of a trial's record. `job_folder` is the name of the job's folder."""
    return run.spares / "trials" / job_folder / str(trial)


def write_record(path: Path, record: TrialRecord) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(encode_record(record))


def store_trials(run: RunSettings, job: JobResult, masker: Masker) -> None:
    """Store a repeated job that has passed, whose folder is complete. If that is not safe, add a note that says why."""
    from lanes.engine.trial_series import combine_notes

    if job.outcome != "passed" or job.problems:
        return
    name = run.plan.jobs[job.id].folder
    folder = run.folder / job.dir
    try:
        by_number = _read_records(run, name, job)
        records = list(by_number.values())
        last = records[-1]  # Trials in the checkout run in order, so this one has seen it as it is now.
        for record in records:
            _require_same_inputs(record, last)
        used = _merge_used_files([record.used for record in records if record.used])
        entry = last.as_pass.entry._replace(fingerprint=used.fingerprint() if used else "")
        notes = combine_notes({number: record.as_pass.result for number, record in by_number.items()})
        expires = min(filter(None, (record.as_pass.expires for record in records)), default=None)
        new_pass = replace(last.as_pass, entry=entry, result=replace(job, notes=notes), expires=expires)
        coverage_files = {Path(path) for record in records for path in record.coverage_files}
        extras = sorted(filter(Path.exists, coverage_files))
        (folder / KEY_FILE).write_text(f"{entry}\n")
        store_in(run.state).save(name, last.key, new_pass, folder, extras, encode_record(used) if used else b"")
    except (Uncacheable, OSError, ValueError) as error:
        job.notes.append(masker.clean(f"not cached: {error}"))


def _read_records(run: RunSettings, job_folder: str, job: JobResult) -> dict[int, TrialRecord]:
    """Return the record of each trial by its number. Raise `Uncacheable` if a trial has left none."""
    records = {}
    for trial in job.trial_results:
        path = record_file(run, job_folder, trial.number)
        if trial.outcome not in ("passed", "failed"):
            raise Uncacheable(f"trial {trial.number} is {trial.outcome}, and only completed trials are stored")
        if not path.exists():
            raise Uncacheable(f"trial {trial.number} cannot be stored, and neither can the others without it")
        records[trial.number] = decode_record(path.read_bytes(), TrialRecord)
    return records


def _require_same_inputs(record: TrialRecord, last: TrialRecord) -> None:
    """Raise `Uncacheable` if an input has changed between two trials. Each has only watched its own time."""
    if record.as_pass.entry.is_narrow != last.as_pass.entry.is_narrow:
        raise Uncacheable("Lanes could tell for only some of its trials which files they have used")
    _require_no_changes(describe_changes(record.key.parts, last.key.parts))
    written = last.as_pass.outputs["outputs"]

    def inputs_outside_key(stored: Pass) -> dict[str, dict[str, str]]:
        return {
            part: {name: digest for name, digest in digests.items() if f"its output {name}" not in written}
            for part, digests in stored.checkout.items()
            if part != "artifacts"
        }

    _require_no_changes(describe_changes(inputs_outside_key(record.as_pass), inputs_outside_key(last.as_pass)))


def _merge_used_files(trials: Sequence[UsedFiles]) -> UsedFiles | None:
    """Return all that any trial has used. Raise `Uncacheable` if two of them have found a file in different states."""
    if not trials:
        return None
    merged = UsedFiles(top=trials[0].top, states={}, listings={}, outputs={}, git={}, exempt={})
    for used in trials:
        _add_unchanged(merged.states, used.states)
        _add_unchanged(merged.git, used.git)
        for name, listing in used.listings.items():
            earlier = merged.listings.get(name, listing)
            _require_no_changes([] if earlier.counted == listing.counted else [f"the folder {name} changed"])
            endings = sorted({*earlier.wanted_endings, *listing.wanted_endings})
            merged.listings[name] = replace(listing, wanted_endings=endings)
        merged.outputs |= used.outputs
        merged.exempt |= used.exempt
    return merged


def _add_unchanged(known: dict[str, str], states: Mapping[str, str]) -> None:
    _require_no_changes([f"{name} changed" for name, state in states.items() if known.setdefault(name, state) != state])


def _require_no_changes(changes: Sequence[str]) -> None:
    if changes:
        raise Uncacheable(f"between two of its trials, {list_briefly(changes)}")
