"""Copies a job's evidence into the merged run folder, and checks that all of it arrived."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from os.path import lexists
from pathlib import Path, PurePath

from msgspec.structs import replace

from lanes.globs import files_below
from lanes.junit.gather import gather
from lanes.merge.combine import CombinedJob, ShardResult
from lanes.results import LOG, PASSING, Counts
from lanes.runners.suites.suite_record import RECORD
from lanes.system.filesystem import make_folders
from lanes.text import list_briefly

_POOLED = ("artifacts", "dumps")
_JOINED = ("junit.xml", LOG)


def carry(job: CombinedJob, run_folder: Path) -> list[str]:
    """Returns what is wrong with the evidence."""
    target = run_folder / job.result.dir
    pieces = [piece for piece in job.pieces if piece.folder.is_dir()]
    problems = [problem for piece in job.pieces for problem in _lost_files(piece)]
    try:
        if len(job.pieces) > 1:
            _join(job, pieces, target)
        elif pieces:
            _copy(pieces[0].folder, target, but=["junit.xml"])
        problems += _carry_tests(job, target)
    except OSError as error:
        problems.append(f"The folder of {job.result.id} could not be copied: {error}")
    return problems


def _lost_files(piece: ShardResult) -> Iterator[str]:
    if piece.is_share and piece.job.outcome in PASSING and not (piece.folder / RECORD).exists():
        yield f"{piece.folder} has lost its {RECORD}, so its tests cannot be audited. Copy the whole run folder."
    paths = [artifact.path for artifact in piece.job.artifacts]
    if lost := [path for path in paths if not lexists(piece.folder / "artifacts" / path)]:
        yield f"{piece.folder} has lost artifacts: {list_briefly(lost)}. Copy the whole run folder, hidden files too."


def _carry_tests(job: CombinedJob, target: Path) -> list[str]:
    paths = {piece.folder / "junit.xml": piece.job.tests.total for piece in job.pieces}
    sources = {str(path): path for path, tests in paths.items() if tests or path.exists()}
    if not sources:
        return []
    target.mkdir(parents=True, exist_ok=True)
    found = gather(sources, target / "junit.xml", job="", label="", mask=None)
    stated = job.result.tests
    job.result.tests = replace(found.counts, deselected=stated.deselected)  # JUnit has no case for those
    if not found.unreadable and _by_status(stated) != _by_status(found.counts):
        return [
            f"The tests in {list_briefly(list(sources))} are not those that result.json counts. It was changed after the run."
        ]
    return found.unreadable


def _by_status(tests: Counts) -> tuple[int, ...]:
    return tests.passed, tests.failed, tests.errors, tests.skipped


def _join(job: CombinedJob, pieces: Sequence[ShardResult], target: Path) -> None:
    target.mkdir(parents=True)
    with (target / LOG).open("wb") as log:
        # What went wrong comes last, because reports show the end of a log.
        for piece in sorted(pieces, key=lambda piece: piece.job.outcome == job.result.outcome):
            _copy(piece.folder, target / piece.name, but=[*_POOLED, *_JOINED])
            log.write(f"--- {piece.name}: {piece.job.outcome} ---\n".encode())
            if (piece.folder / LOG).is_file():
                with (piece.folder / LOG).open("rb") as part:
                    shutil.copyfileobj(part, log)
    _pool(pieces, "dumps", target)
    moved = _pool(pieces, "artifacts", target)
    job.result.artifacts = [
        replace(artifact, path=moved[piece.name, artifact.path])
        for piece in pieces
        for artifact in piece.job.artifacts
        if (piece.name, artifact.path) in moved
    ]


def _pool(pieces: Sequence[ShardResult], kind: str, target: Path) -> dict[tuple[str, str], str]:
    """One folder for all shards, laid out as an undivided run would have it. Returns where each file went.

    A name that several shards have gets the shard's in each, so that none passes for the whole.
    """
    files = [(piece, name) for piece in pieces for name in files_below(piece.folder / kind)]
    uses = Counter(name.lower() for _, name in files)
    moved = {}
    for piece, name in files:
        path = PurePath(name)
        if uses[name.lower()] > 1:
            path = path.with_name(f"{path.stem}.{piece.name}{path.suffix}")
        make_folders((target / kind / path).parent)
        shutil.copy2(piece.folder / kind / name, target / kind / path, follow_symlinks=False)
        moved[piece.name, name] = path.as_posix()
    return moved


def _copy(source: Path, target: Path, *, but: Sequence[str]) -> None:
    shutil.copytree(source, target, symlinks=True, ignore=lambda folder, _: but if Path(folder) == source else ())
    target.chmod(target.stat().st_mode | 0o700)  # the source may be a read-only download
