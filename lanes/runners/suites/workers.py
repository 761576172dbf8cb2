"""What keeps a job's workers alike, and out of each other's way."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lanes.engine.protocols import ProcessSpec
from lanes.plan.sharing.coverage_files import DEFAULT_DATA_FILE, configured_data_file
from lanes.plan.sharing.footprints import Footprints
from lanes.runners.suites.selection import suite_of

if TYPE_CHECKING:
    from lanes.engine.job_context import JobContext
    from lanes.engine.supervisor import Supervisor

# A test parametrized over a set has the same ids with other values under each hash seed.
_HASH_SEED = "1"


def _coverage_suffix(supervisor: Supervisor, worker: int) -> str:
    """Empty where one process runs the whole suite.

    No suffix may be another's followed by a dot: coverage erases those files as its own.
    """
    job, shard = supervisor.job, supervisor.ctx.run.plan.request.shard
    if job.definition.workers == supervisor.attempt == 1 and shard is None and not suite_of(supervisor.ctx)[1].split:
        return ""
    return f".{job.folder}-s{shard[0] if shard else 1}w{worker}a{supervisor.attempt}"


def _coverage_file(supervisor: Supervisor) -> str:
    if name := supervisor.env.get("COVERAGE_FILE"):
        return name
    # The variable overrides the project's settings, so it has to repeat them.
    project = supervisor.paths.project / supervisor.job.definition.cwd
    name = configured_data_file(project) or DEFAULT_DATA_FILE
    return DEFAULT_DATA_FILE if "$" in name else name


def erase_earlier_coverage(supervisor: Supervisor) -> None:
    """Remove the data that this job's workers, retries and shards left in earlier runs.

    `coverage combine` would add it to this run's total. Where this run's workers write files of their own, an earlier
    run's main data file goes too, because `coverage report` would read that instead of theirs.
    """
    ctx = supervisor.ctx
    job, shard = ctx.job, ctx.run.plan.request.shard
    footprints = Footprints.of(ctx.run.plan)
    use = footprints.by_job[job.id].coverage
    base = Path(supervisor.workspace.root, job.definition.cwd, _coverage_file(supervisor))
    if use and use.private:
        base = supervisor.workspace.root / use.data_file
    # Other shards may be running in this folder.
    name = re.escape(f"{base.name}.{job.folder}-s") + (str(shard[0]) if shard else r"\d+") + r"w\d+a\d+(\.|$)"
    with suppress(OSError):
        for path in base.parent.iterdir():
            if path.name.startswith(base.name) and re.match(name, path.name):
                path.unlink(missing_ok=True)
        if use and use.measures and _coverage_suffix(supervisor, 1) and base.stat().st_mtime < footprints.read_at:
            base.unlink()


def _worker_env(supervisor: Supervisor, worker: int) -> dict[str, str]:
    seed = supervisor.env.get("PYTHONHASHSEED", "")
    env = {"LANES_WORKER": str(worker), "PYTHONHASHSEED": seed if seed.isdecimal() else _HASH_SEED}
    if suffix := _coverage_suffix(supervisor, worker):
        env["COVERAGE_FILE"] = _coverage_file(supervisor) + suffix
        env["LANES_COVERAGE_SUFFIX"] = suffix  # for a Nox session that names its own file
    return env


def _note_partial_coverage_report(ctx: JobContext) -> None:
    use = Footprints.of(ctx.run.plan).by_job[ctx.job.id].coverage
    if use and use.writes_report:
        ctx.output.note(
            "the file that --cov-report writes covers only one worker's tests. "
            "Write the report in an 'after' job that runs 'coverage combine' first"
        )


def as_worker(supervisor: Supervisor, launch: ProcessSpec, worker: int, env: dict[str, str]) -> ProcessSpec:
    label = str(worker) if supervisor.job.definition.workers > 1 else ""
    if worker == 2 and supervisor.attempt == 1:
        _note_partial_coverage_report(supervisor.ctx)
    return replace(launch, env=launch.env | _worker_env(supervisor, worker) | env, label=label)
