"""Masks the secrets in the files that a job leaves in the run folder, or removes files that cannot be masked.

It also decides when a later job must not receive an artifact, because masking has altered it.
"""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lanes.engine.journal import read_journal
from lanes.errors import JobError
from lanes.results import LOG, Artifact, JobResult
from lanes.run_outcome import counts_against
from lanes.secrets.fingerprint import fingerprint
from lanes.secrets.masker import Masker
from lanes.system.filesystem import remove_tree
from lanes.text import json_safe, list_briefly

# This file is in the job's folder, so that it is published together with the artifacts that it describes.
MASKED_ARTIFACTS = "masked-artifacts.json"

_REMEDY = (
    "If the value is confidential, keep it out of the file, or the file out of 'artifacts'. "
    "If it is not, commit a file that holds it, or pass it in a variable that is not a secret"
)
_ARCHIVE_REMEDY = "If such an archive holds no secret, give the job `trust_archives: true`"


class Withheld(JobError):
    """Files were removed from a job's folder because they hold, or may hold, a secret. The remaining files are safe."""


class _MaskedArtifacts(msgspec.Struct):
    """The content of `masked-artifacts.json`."""

    format: int = 1
    variables: dict[str, list[str]] = {}  # For each path below the job's folder, the variables masked in that file.


def mask_folder(
    run_folder: Path,
    folder: Path,
    masker: Masker,
    note: Callable[[str], None],
    *,
    secrets: Mapping[str, str],
    credentials: Mapping[str, str],
    run_id: str,
    trust_log: bool,
    withhold_unchecked: bool,
) -> None:
    """Mask the secrets in the files of `folder`. Raise `Withheld` if a file had to be removed.

    `secrets` and `credentials` hold a fingerprint for each of the job's declared secrets and inherited credentials. A
    later `lanes teardown` may lack their values, and then cannot check the files. With `trust_log`, the log is taken to
    be masked already. With `withhold_unchecked`, an archive that cannot be read is removed too.
    """
    if lacking := _unavailable_variables(secrets, run_id):
        _withhold_all_but_the_log(folder, lacking)
        return
    if trust_log and (not masker or os.listdir(folder) == [LOG]):
        return
    from lanes.secrets.scan_folder import scrub

    findings = scrub(folder, masker, withhold_unchecked, trust_log, partial(_committed_values, run_folder))
    if findings.altered_artifacts:
        _record_masked_artifacts(folder, findings.altered_artifacts)
    if findings.masked:
        note(f"a secret was masked in {list_briefly(findings.masked)}")
    if findings.unchecked:
        note(f"kept without a check for secrets: {list_briefly(findings.unchecked)}")
    if (lacking := _unavailable_variables(credentials, run_id)) and set(os.listdir(folder)) - {LOG}:
        _prevent_publishing(run_folder, folder)
        names = list_briefly(lacking)
        note(f"only its log may be published: its other files cannot be checked without the run's {names}")
    if findings.withheld:
        sentences = [f"withheld {list_briefly(findings.withheld)}"]
        if findings.withheld_unreadable:
            sentences.append(_ARCHIVE_REMEDY)
        if len(findings.withheld) > len(findings.withheld_unreadable):
            sentences.append(_REMEDY)
        raise Withheld(". ".join(sentences))


def mark_artifacts(run_folder: Path, job_folder: Path, masker: Masker, artifacts: list[Artifact]) -> list[Artifact]:
    """Return the artifacts for `result.json`, each with the names of the secrets that were masked in its content.

    Secrets in an artifact's path are masked too, except for a value that also appears in a tracked file and so is not
    confidential.
    """
    if not artifacts:
        return []
    if any(masker.holds(os.fsencode(artifact.path)) for artifact in artifacts):
        masker = masker.without(_committed_values(run_folder, masker.variables))
    masked_variables = _read_masked_artifacts(job_folder)
    marked = []
    for artifact in artifacts:
        variables = masked_variables.get(json_safe(f"artifacts/{artifact.path}"), [])
        marked.append(replace(artifact, path=masker.clean(artifact.path), masked=variables))
    return marked


def artifacts_to_leave_out(producer: JobResult, consumer: JobResult, is_needed: bool) -> set[str]:
    """Return the paths of the producer's artifacts that the consumer must not get, because masking has altered them.

    If the producer is in the consumer's `needs`, the consumer cannot do without them, so this raises `JobError`. A job
    that only comes `after` the producer may be a clean-up, so it still runs, and gets a problem that fails the run.
    """
    masked = [artifact for artifact in producer.artifacts if artifact.masked]
    if not masked or counts_against(producer):  # If the run is red anyway, a masked file is better than none.
        return set()
    from lanes.secrets.scan_folder import describe_variables

    files = list_briefly([f"{artifact.path} (it holds {describe_variables(artifact.masked)})" for artifact in masked])
    reason = f"cannot get intact copies from {producer.id}, because a secret was masked in {files}. {_REMEDY}"
    if is_needed:
        raise JobError(f"it {reason}")
    consumer.problems.append(f"{consumer.id} {reason}.")
    return {artifact.path for artifact in masked}


def _unavailable_variables(fingerprints: Mapping[str, str], run_id: str) -> list[str]:
    """Return the variables that are unset in this process, or whose value differs from the one in the run."""
    unavailable = []
    for name, expected in sorted(fingerprints.items()):
        value = os.environ.get(name)
        if not value or fingerprint(run_id, value) != expected:
            unavailable.append(name)
    return unavailable


def _withhold_all_but_the_log(folder: Path, lacking: list[str]) -> None:
    """Remove every file except the log, which was masked as it was written. Raise `Withheld` if there were any."""
    unchecked = [path for path in folder.iterdir() if path.name != LOG]
    for path in unchecked:
        remove_tree(path)
    if unchecked:  # The message omits the files' names, which may hold a secret too.
        raise Withheld(
            f"withheld its files besides the log (they cannot be checked without the run's {list_briefly(lacking)})"
        )


def _prevent_publishing(run_folder: Path, folder: Path) -> None:
    """Mark a job's folder so that only its log is published.

    The unchecked files are not removed, because it is common for another terminal to lack an inherited credential.
    """
    from lanes.secrets.scan_folder import UNSAFE

    # The generated pipelines look for the marker only at the top of a job's folder.
    job_folder = run_folder.joinpath(*folder.relative_to(run_folder).parts[:2])
    (job_folder / UNSAFE).touch()
    if folder.parent == job_folder / "trials":
        (folder / UNSAFE).touch()
    with suppress(FileNotFoundError):  # The run's reports would otherwise copy text from this file.
        (folder / "junit.xml").rename(folder / "junit-unchecked.xml")


def _committed_values(run_folder: Path, values: Collection[str]) -> set[str]:
    """Return those of the secret `values` that appear in a file that git tracks.

    This searches the commit at which the run started, because a job may have committed a secret since.
    """
    from lanes.secrets.committed import committed_values

    if (journal := read_journal(run_folder)) is None:
        return set()
    return committed_values(values, Path(journal.opened.root), journal.opened.run.scope.commit)


def _record_masked_artifacts(folder: Path, altered: Mapping[str, list[str]]) -> None:
    """Add to `masked-artifacts.json`, which exists already if the job's slot was killed after its own check."""
    variables = _read_masked_artifacts(folder)
    for path, names in altered.items():
        variables[json_safe(path)] = sorted({*variables.get(json_safe(path), ()), *names})
    remove_tree(folder / MASKED_ARTIFACTS)  # The job may have left a link there, which a write would follow.
    (folder / MASKED_ARTIFACTS).write_bytes(msgspec.json.encode(_MaskedArtifacts(variables=variables)))


def _read_masked_artifacts(folder: Path) -> dict[str, list[str]]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / MASKED_ARTIFACTS).read_bytes(), type=_MaskedArtifacts).variables
    return {}
