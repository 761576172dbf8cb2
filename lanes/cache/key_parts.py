"""The parts of a key besides the project's files, the variables and the Python packages."""

import os
import re
import sys
from pathlib import Path

import msgspec

from lanes import __version__
from lanes.cache.digests import digest_of
from lanes.cache.job_view import JobView
from lanes.cache.source_tree import Uncacheable
from lanes.cache.store import FORMAT, KEY_FILE
from lanes.config.locate import NOXFILE
from lanes.errors import JobError
from lanes.plan.sharing.job_commands import read_script
from lanes.results import PASSING
from lanes.system.git import git
from lanes.workspace.coverage_data import data_folder

_HISTORY_READERS = ("git", "pre-commit")
_BUILDERS = ("pip", "pip3", "uv", "build", "pyproject-build", "setup.py", "nox", "tox", "hatch", "pdm", "poetry")
# Build plugins that take a package's version from git's tags.
_VERSION_FROM_GIT = (
    r"setuptools.scm|use_scm_version|hatch.vcs|versioneer|versioningit|dunamai|(dynamic|git).versioning|flit.scm"
    r"""|\bpbr\b|source\s*=\s*["']scm"""
)
_GIT_IN_PYTHON = r"""["']git["' ]|\b(import|from) (git|pygit2|dulwich|setuptools_scm)\b"""
_WHEEL_FOLDER_VARIABLES = ("PIP_FIND_LINKS", "UV_FIND_LINKS")


def definition(view: JobView) -> dict[str, str]:
    planned = view.ctx.job
    values: dict[str, object] = {"the job's name": (planned.id, planned.label, planned.matrix)}
    for name, value in msgspec.structs.asdict(view.job).items():
        values[f"the job's {name!r}"] = value
    if view.job.suite:
        from lanes.runners.suites.selection import share_key

        values["its share of tests"] = share_key(view.ctx)
    return _digested(values)


def tools(view: JobView) -> dict[str, str]:
    """Return the digests of Lanes, of the job's images, and of the programs and wheels that it finds on the host."""
    ctx = view.ctx
    values: dict[str, object] = {
        "the version of Lanes": (__version__, FORMAT),
        "the kind of machine": (sys.platform, os.uname().machine),
    }
    if view.job.container or view.job.services:
        from lanes.executors.docker.images.provide import identities

        values |= {f"the image of the {role}": image for role, image in identities(ctx).items()}
    if view.job.container:
        return _digested(values)

    programs = view.commands.programs
    digests = view.read(
        (path for path in programs.values() if os.access(path, os.R_OK, effective_ids=True)), "programs"
    )
    for word, path in programs.items():
        # Some systems let one run sudo, but not read it.
        values[f"the program {ctx.output.masker.clean(word)}"] = digests.get(path) or os.stat(path).st_ctime_ns
    for name in _WHEEL_FOLDER_VARIABLES:
        for folder in ctx.env.get(name, "").replace(",", " ").split():
            path = os.path.join(view.cwd, folder.removeprefix("file://"))
            if os.path.isdir(path):
                values[f"the list of files in {ctx.output.masker.clean(folder)}"] = sorted(os.listdir(path))
    return _digested(values)


def history(view: JobView) -> dict[str, str]:
    """Return the state of git itself, for a job that seems to use it."""
    if not (view.covers_project and (view.top / ".git").exists() and _reads_history(view)):
        return {}
    try:
        refs = git(view.top, "show-ref", "--head", ok=(0, 1))
        branch = git(view.top, "symbolic-ref", "--quiet", "HEAD", ok=(0, 1))
        index = git(view.top, "ls-files", "-z", "--stage")
    except JobError as error:
        raise Uncacheable(f"git's history cannot be read: {error}") from error
    return _digested({"git's history": (branch, refs), "git's index": index})


def _reads_history(view: JobView) -> bool:
    """Return whether a command or a script of the job runs git, or it builds a package whose version comes from git."""
    commands = view.commands
    if commands.has_any(*_HISTORY_READERS):
        return True
    scripts = {Path(path) for path in (*commands.files, *commands.programs.values()) if path.endswith(".py")}
    if view.job.nox or commands.has_any("nox"):
        scripts.add(view.root / NOXFILE)
    if any(re.search(_GIT_IN_PYTHON, read_script(path)) for path in scripts):
        return True
    if not (view.job.nox or commands.has_any(*_BUILDERS)):
        return False
    folders = {view.top, view.root, view.cwd, *map(Path, commands.folders)}
    settings = (folder / name for folder in folders for name in ("pyproject.toml", "setup.py", "setup.cfg"))
    return any(re.search(_VERSION_FROM_GIT, read_script(path)) for path in settings)


def needs(view: JobView) -> dict[str, str]:
    """Return the digests of all that the job gets from those that it waits for, and from the jobs before them."""
    ctx, plan = view.ctx, view.ctx.run.plan
    values: dict[str, object] = {}
    for needed in ctx.needed:
        values[f"the outcome of {needed.id}"] = needed.outcome in PASSING or needed.outcome
        for artifact in needed.artifacts:
            may_be_run = os.access(ctx.paths.run_folder / needed.dir / "artifacts" / artifact.path, os.X_OK)
            values[f"{artifact.path} from {needed.id}"] = (artifact.sha256, may_be_run)
    for id in plan.with_awaited(needed.id for needed in ctx.needed):
        job = plan.jobs[id]
        values[f"the definition of {id}"] = job.definition
        # What it did outside the checkout is unknown, so a change to what it depends on must count too.
        key_file = ctx.paths.run_folder / "jobs" / job.folder / KEY_FILE
        if key_file.exists():
            values[f"what {id} depends on"] = key_file.read_bytes()
        if view.job.workspace == "sandbox":
            continue
        for name, digest in view.written(job).items():
            # An artifact and its original in the checkout have one name.
            values[f"{name} from {id}"] = (values.get(f"{name} from {id}"), digest)
        if (folder := data_folder(ctx.run, id)).is_dir():
            data = view.read(map(str, folder.iterdir()), "coverage data")
            values[f"the coverage data of {id}"] = sorted(data.values())
    return _digested(values)


def _digested(values: dict[str, object]) -> dict[str, str]:
    return {name: digest_of(value) for name, value in values.items()}
