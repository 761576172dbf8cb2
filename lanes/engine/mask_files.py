"""Keeps secrets out of the files that a job leaves in the run folder, and masked files away from later jobs."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lanes.engine.job_context import JobContext
from lanes.engine.journal import read_journal
from lanes.errors import JobError
from lanes.results import LOG, Artifact, JobResult
from lanes.run_outcome import counts_against
from lanes.secrets.fingerprint import fingerprint
from lanes.secrets.masker import Masker
from lanes.system.filesystem import remove_tree
from lanes.text import list_briefly

# In a job's folder, so that it travels with the artifacts wherever they are published.
MASKED_ARTIFACTS = "masked-artifacts.json"

_REMEDY = (
    "If the value is confidential, keep it out of the file, or the file out of 'artifacts'. "
    "If it is not, commit a file that holds it, or pass it in a variable that is not a secret"
)
_ARCHIVE_REMEDY = "If such an archive holds no secret, give the job `trust_archives: true`"


class Withheld(JobError):
    """The folder has been checked, and some of its files had to be removed."""


class _MaskedArtifacts(msgspec.Struct):
    format: int = 1
    variables: dict[str, list[str]] = {}  # for each path below the job's folder, those whose values were masked


def fingerprints(ctx: JobContext) -> tuple[dict[str, str], dict[str, str]]:
    """Return the fingerprints of the job's declared secrets, and those of the credentials that it inherits."""
    declared = {str(secret.name) for secret in ctx.job.definition.secrets} & ctx.run.secrets.keys()
    inherited = {name for name in ctx.output.masker.variables.values() if name in ctx.env and name in ctx.run.inherited}
    return (
        {name: fingerprint(ctx.run.id, ctx.run.secrets[name]) for name in sorted(declared)},
        {name: fingerprint(ctx.run.id, ctx.run.inherited[name]) for name in sorted(inherited)},
    )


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
    """Mask the secrets in the files of `folder`. Raises `Withheld` if a file had to be removed.

    `secrets` and `credentials` are the job's `fingerprints`. A teardown in another process may lack their values, and
    then cannot check the files. With `withhold_unchecked`, an archive that cannot be read is removed too.
    """
    if lacking := _lacking(secrets, run_id):
        _withhold_all_but_the_log(folder, lacking)
        return
    if trust_log and (not masker or os.listdir(folder) == [LOG]):
        return
    from lanes.secrets.scan_folder import UNCHECKABLE, scrub

    findings = scrub(folder, masker, withhold_unchecked, trust_log, partial(_committed_values, run_folder))
    if findings.altered_artifacts:
        _record_masked_artifacts(folder, findings.altered_artifacts)
    if findings.masked:
        note(f"a secret was masked in {list_briefly(findings.masked)}")
    if findings.unchecked:
        note(f"kept without a check for secrets: {list_briefly(findings.unchecked)}")
    if (lacking := _lacking(credentials, run_id)) and set(os.listdir(folder)) - {LOG}:
        _hold_back(run_folder, folder)
        note(
            f"only its log may be published: its other files cannot be checked without the run's {list_briefly(lacking)}"
        )
    if findings.withheld:
        remedies = {_ARCHIVE_REMEDY if UNCHECKABLE in file else _REMEDY for file in findings.withheld}
        raise Withheld(". ".join([f"withheld {list_briefly(findings.withheld)}", *sorted(remedies)]))


def mark_artifacts(run_folder: Path, job_folder: Path, masker: Masker, artifacts: list[Artifact]) -> list[Artifact]:
    """Return the artifacts as `result.json` lists them: each says which variables were masked in it.

    A name keeps a value that stands in a tracked file, as the file itself does.
    """
    if not artifacts:
        return []
    if any(masker.holds(os.fsencode(artifact.path)) for artifact in artifacts):
        masker = masker.without(_committed_values(run_folder, masker.variables))
    masked = _read_masked_artifacts(job_folder)
    return [
        replace(artifact, path=masker.clean(artifact.path), masked=masked.get(_valid(f"artifacts/{artifact.path}"), []))
        for artifact in artifacts
    ]


def artifacts_to_leave_out(ctx: JobContext, producer: JobResult) -> set[str]:
    """Return the paths of the producer's artifacts that this job must not get, because they were masked.

    A job that `needs` the producer cannot do without them, so for it this raises `JobError`. A job that only comes
    `after` may be a clean-up, so it runs all the same, and the run is red.
    """
    masked = [artifact for artifact in producer.artifacts if artifact.masked]
    if not masked or counts_against(producer):  # in a run that is red anyway, a masked log is better than none
        return set()
    from lanes.secrets.scan_folder import describe_variables

    files = list_briefly([f"{artifact.path} (it holds {describe_variables(artifact.masked)})" for artifact in masked])
    reason = f"cannot get intact copies from {producer.id}, because a secret was masked in {files}. {_REMEDY}"
    if producer.id in ctx.job.needs:
        raise JobError(f"it {reason}")
    ctx.output.result.problems.append(ctx.output.masker.clean(f"{ctx.job.id} {reason}."))
    return {artifact.path for artifact in masked}


def _lacking(fingerprints: Mapping[str, str], run_id: str) -> list[str]:
    """Return the variables that this process does not have with the value that they had in the run."""
    return [
        name
        for name, expected in sorted(fingerprints.items())
        if not os.environ.get(name) or fingerprint(run_id, os.environ[name]) != expected
    ]


def _withhold_all_but_the_log(folder: Path, lacking: list[str]) -> None:
    unchecked = [path for path in folder.iterdir() if path.name != LOG]  # the log was masked as it was written
    for path in unchecked:
        remove_tree(path)
    if unchecked:  # their names are left out, because they may hold a secret too
        raise Withheld(
            f"withheld its files besides the log (they cannot be checked without the run's {list_briefly(lacking)})"
        )


def _hold_back(run_folder: Path, folder: Path) -> None:
    """Keep unchecked files on this machine. They are not removed, because another terminal often has other tokens."""
    from lanes.secrets.scan_folder import UNSAFE

    job_folder = folder if folder.parent == run_folder / "jobs" else folder.parent  # pipelines look only there
    (job_folder / UNSAFE).touch()
    with suppress(FileNotFoundError):  # the run's reports would copy from it
        (folder / "junit.xml").rename(folder / "junit-unchecked.xml")


def _committed_values(run_folder: Path, values: Collection[str]) -> set[str]:
    """Ask about the commit at which the run started, because a job may have made a later one."""
    from lanes.secrets.committed import committed_values

    if (journal := read_journal(run_folder)) is None:
        return set()
    return committed_values(values, Path(journal.opened.root), journal.opened.run.scope.commit)


def _record_masked_artifacts(folder: Path, altered: Mapping[str, list[str]]) -> None:
    variables = _read_masked_artifacts(folder)  # of an earlier check, if the job's slot was killed after it
    for path, names in altered.items():
        variables[_valid(path)] = sorted({*variables.get(_valid(path), ()), *names})
    remove_tree(folder / MASKED_ARTIFACTS)  # the job may have left a link there
    (folder / MASKED_ARTIFACTS).write_bytes(msgspec.json.encode(_MaskedArtifacts(variables=variables)))


def _read_masked_artifacts(folder: Path) -> dict[str, list[str]]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / MASKED_ARTIFACTS).read_bytes(), type=_MaskedArtifacts).variables
    return {}


def _valid(path: str) -> str:
    """Return a file's name as JSON can hold it, even if it is not UTF-8."""
    return path.encode(errors="backslashreplace").decode()
