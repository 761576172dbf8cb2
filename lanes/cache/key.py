"""Everything that a job's verdict depends on, part by part, so that a miss can say which part changed."""

import os
import sys
from collections.abc import Iterator, Sequence
from hashlib import pbkdf2_hmac, sha256

import msgspec

from lanes import __version__
from lanes.cache.inputs import Snapshot, snapshot
from lanes.cache.programs import programs, steps
from lanes.config.model.job import Job
from lanes.config.model.values import InvokeTask
from lanes.engine.context import JobContext
from lanes.results import PASSING
from lanes.runs import JOURNAL, is_reported, known_runs
from lanes.words import some

KEY_FILE = "cache-key.txt"  # in the job's folder, for the jobs that need it

_SECRET_ROUNDS = 100_000


class Key(msgspec.Struct):
    parts: dict[str, str]  # each named as a miss reports it, with a digest and never a value
    digest: str

    def changes_since(self, earlier: "Key") -> str:
        old, new = earlier.parts, self.parts
        changes = [f"{name} changed" for name in new if old.get(name, new[name]) != new[name]]
        changes += [f"{name} is new" for name in new if name not in old]
        changes += [f"{name} is gone" for name in old if name not in new]
        return some(changes)


def _globs(job: Job, suite_files: Sequence[str]) -> list[str]:
    """Its `inputs`, and the files that its other keys name."""
    named = [*job.files, *suite_files, *(patch.file or patch.diff for patch in job.patches)]
    if job.nox:
        named.append("noxfile.py")
    if any(isinstance(step, InvokeTask) for step in steps(job)):
        named += ["tasks.py", "tasks/**/*.py"]
    if rules := job.assertions:
        is_given = not (job.run or job.agent or job.setup)  # otherwise the job may write its transcript itself
        named += [*rules.path, rules.fixture, rules.transcript if is_given else None]
    return [*job.inputs, *(os.path.normpath(path) for path in named if path)]


def read_inputs(ctx: JobContext) -> Snapshot:
    job, plan = ctx.job.definition, ctx.run.plan
    globs = _globs(job, plan.settings.suites[job.suite].files if job.suite else ())
    # What was once given as --out may hold inputs by now.
    earlier = (run for run in known_runs(ctx.run.state) if is_reported(run) or (run / JOURNAL).exists())
    run_folders = {os.path.realpath(folder) for folder in (ctx.run.folder, *earlier)}
    return snapshot(plan.root, globs, required=job.inputs, without=run_folders)


def key_for(ctx: JobContext, inputs: Snapshot) -> Key:
    # A file's name need not be valid text.
    files = {name if name.isprintable() else ascii(name): digest for name, (digest, _) in inputs.files.items()}
    parts = {
        name: sha256(ascii(value).encode()).hexdigest()
        for source in (_definition, _environment, _tools, _needs)
        for name, value in source(ctx)
    }
    return Key(files | parts, sha256(msgspec.json.encode([files, parts])).hexdigest())


Parts = Iterator[tuple[str, object]]


def _definition(ctx: JobContext) -> Parts:
    job = ctx.job.definition
    yield "the job's name", (ctx.job.id, ctx.job.label, ctx.job.matrix)
    for name, value in msgspec.structs.asdict(job).items():
        yield f"the job's {name!r}", value
    if job.suite:
        from lanes.suites.rules import share_key

        yield "its share of tests", share_key(ctx)


def _environment(ctx: JobContext) -> Parts:
    secrets = {secret.name for secret in ctx.job.definition.secrets}
    for name in sorted(ctx.env.keys() - {"LANES_RUN_ID"}):
        data = os.fsencode(ctx.env[name])
        if name in secrets or ctx.masker.holds(data):
            # From a quick digest, a weak password could be guessed.
            yield f"${name}", pbkdf2_hmac("sha256", data, f"{ctx.job.id} {name}".encode(), _SECRET_ROUNDS)
        else:
            yield f"${name}", data


def _tools(ctx: JobContext) -> Parts:
    job, plan = ctx.job.definition, ctx.run.plan
    yield "the version of Lanes", __version__
    yield "the kind of machine", (sys.platform, os.uname().machine)
    if job.container or job.services:
        from lanes.containers.images import identities

        yield from ((f"the image of the {role}", image) for role, image in identities(ctx).items())
    if not job.container:
        list_command = plan.settings.suites[job.suite].list if job.suite else None
        for name, digest in programs(job, list_command, plan.root / job.cwd, ctx.env).items():
            yield f"the program {ctx.clean(name)}", digest


def _needs(ctx: JobContext) -> Parts:
    for needed in ctx.needed:
        yield f"the outcome of {needed.id}", needed.outcome in PASSING or needed.outcome
        for artifact in needed.artifacts:
            may_be_run = os.access(ctx.run.folder / needed.dir / "artifacts" / artifact.path, os.X_OK)
            yield f"{artifact.path} from {needed.id}", (artifact.sha256, may_be_run)
    # What they left in the checkout is unknown, so a change to what they were made from must count too.
    awaited = [needed.id for needed in ctx.needed]
    seen = set(awaited)
    for id in awaited:  # grows while it is read
        job = ctx.run.plan.jobs[id]
        yield f"the definition of {id}", job.definition
        try:
            yield f"what {id} depends on", (ctx.run.folder / "jobs" / job.folder / KEY_FILE).read_bytes()
        except FileNotFoundError:  # it has no key to speak for the jobs before it
            awaited += sorted({*job.needs, *job.after} - seen)
            seen.update(job.needs, job.after)
