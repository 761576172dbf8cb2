"""The parts of a cache key that cover the job's definition, its tools, git's state and the jobs that it waits for."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from lanes import __version__
from lanes.cache.cache_key import Uncacheable
from lanes.cache.job_scope import JobScope
from lanes.cache.pass_store import FORMAT, KEY_FILE
from lanes.config.locate import NOXFILE
from lanes.errors import JobError
from lanes.plan.request import PlannedJob
from lanes.plan.sharing.script_files import read_script
from lanes.plan.versions_from_git import takes_version_from_git
from lanes.results import PASSING, JobResult
from lanes.secrets.masker import Masker
from lanes.system.filesystem import is_readable
from lanes.system.git import git
from lanes.system.value_digest import digest_of

if TYPE_CHECKING:
    from lanes.plugins import Plugin

_HISTORY_READERS = ("git", "pre-commit")
_BUILDERS = ("pip", "pip3", "uv", "build", "pyproject-build", "setup.py", "nox", "tox", "hatch", "pdm", "poetry")
# Python code uses git if it has a string that starts with the command, or imports a git library.
_GIT_IN_PYTHON = r"""["']git["' ]|\b(import|from) (git|pygit2|dulwich|setuptools_scm)\b"""
_WHEEL_FOLDER_VARIABLES = ("PIP_FIND_LINKS", "UV_FIND_LINKS")

_definition_digests: dict[str, tuple[object, str]] = {}  # By job id, each with the definition that it is of.


def definition_digests(job: PlannedJob, test_selection: str | None) -> dict[str, str]:
    """Return a digest of the job's name, of each of its config keys, and of the rules that select its tests."""
    values: dict[str, object] = {"the job's name": (job.id, job.label, job.matrix)}
    for name, value in msgspec.structs.asdict(job.definition).items():
        values[f"the job's {name!r}"] = value
    if job.python:
        values["the job's Python"] = job.python
    if own_sessions := job.links.notifies - job.links.delegated:
        values["the notified sessions that it runs itself"] = sorted(own_sessions)
    if test_selection is not None:
        values["its share of tests"] = test_selection
    return _digest_each(values)


def tool_digests(
    scope: JobScope, plugins: Iterable["Plugin"], image_ids: Mapping[str, str], masker: Masker
) -> dict[str, str]:
    """Return the digests of Lanes and its plugins, of the job's images, and of the host's programs and wheels.

    The programs in the repository are left to `repository_program_digests`.

    The names are stored with the key, so those that come from the job's commands and variables are masked.
    """
    values: dict[str, object] = {
        "the version of Lanes": (__version__, FORMAT),
        "the kind of machine": (sys.platform, os.uname().machine),
    }
    for plugin in plugins:
        values[f"the {plugin.kind} plugin {plugin.name}"] = (plugin.distribution, plugin.version)
    for role, image_id in image_ids.items():
        values[f"the image of the {role}"] = image_id
    if scope.definition.container:
        return _digest_each(values)

    outside = {}
    for word, path in scope.commands.programs.items():
        if not _is_in_repository(scope, path):
            outside[word] = path
        elif "/" not in word:  # No observer sees Lanes search the PATH, so its choice is in every key.
            values[f"the place of the program {masker.clean(word)}"] = os.path.relpath(path, scope.root)
    values |= _program_states(scope, outside, masker, "programs")
    for variable in _WHEEL_FOLDER_VARIABLES:
        for folder in scope.env.get(variable, "").replace(",", " ").split():
            path = os.path.join(scope.cwd, folder.removeprefix("file://"))
            if os.path.isdir(path):
                values[f"the list of files in {masker.clean(folder)}"] = sorted(os.listdir(path))
    return _digest_each(values)


def repository_program_digests(scope: JobScope, masker: Masker) -> dict[str, str]:
    """Return the digests of the programs in the repository that the job's commands name."""
    if scope.definition.container:
        return {}
    inside = {word: path for word, path in scope.commands.programs.items() if _is_in_repository(scope, path)}
    return _digest_each(_program_states(scope, inside, masker, "own programs"))


def _is_in_repository(scope: JobScope, program: str) -> bool:
    return Path(os.path.normpath(scope.cwd / program)).is_relative_to(scope.top)


def _program_states(scope: JobScope, programs: Mapping[str, str], masker: Masker, purpose: str) -> dict[str, object]:
    digests = scope.read_digests(filter(is_readable, programs.values()), purpose)
    states: dict[str, object] = {}
    for word, path in programs.items():
        # Some systems let a user run sudo but not read it. Its change time then stands in for its content.
        states[f"the program {masker.clean(word)}"] = digests.get(path) or os.stat(path).st_ctime_ns
    return states


def git_digests(scope: JobScope) -> dict[str, str]:
    """Return the digests of git's branch, refs and index if the job's commands use git, and otherwise nothing."""
    if _can_see_git(scope) and (scope.commands.has_any(*_HISTORY_READERS) or _builds_with_version_from_git(scope)):
        return git_state_digests(scope.top)
    return {}


def git_digests_for_scripts(scope: JobScope) -> dict[str, str]:
    """Return the same as `git_digests` if one of the job's Python scripts seems to run git.

    A narrow key does without this guess, because the observer shows whether git has run. Many a noxfile runs git only
    in its release session, and every CI run has a new commit.
    """
    return git_state_digests(scope.top) if _can_see_git(scope) and _has_script_with_git(scope) else {}


def _can_see_git(scope: JobScope) -> bool:
    return scope.covers_project and (scope.top / ".git").exists()


def git_state_digests(top: Path) -> dict[str, str]:
    """Return the digests of the branch, the refs and the index of the repository at `top`."""
    try:
        refs = git(top, "show-ref", "--head", ok=(0, 1))
        branch = git(top, "symbolic-ref", "--quiet", "HEAD", ok=(0, 1))
        index = git(top, "ls-files", "-z", "--stage")
    except JobError as error:
        raise Uncacheable(f"git's history cannot be read: {error}") from error
    return _digest_each({"git's history": (branch, refs), "git's index": index})


def _has_script_with_git(scope: JobScope) -> bool:
    commands = scope.commands
    scripts = {Path(path) for path in (*commands.files, *commands.programs.values()) if path.endswith(".py")}
    if scope.definition.nox or commands.has_any("nox"):
        scripts.add(scope.root / NOXFILE)
    return any(re.search(_GIT_IN_PYTHON, read_script(path)) for path in scripts)


def _builds_with_version_from_git(scope: JobScope) -> bool:
    """Return whether the job may build a package that takes its version from git's tags."""
    if not (scope.definition.nox or scope.commands.has_any(*_BUILDERS)):
        return False
    return any(map(takes_version_from_git, {scope.top, scope.root, scope.cwd, *map(Path, scope.commands.folders)}))


def awaited_job_digests(
    scope: JobScope,
    needed: Iterable[JobResult],
    awaited_jobs: Iterable[PlannedJob],
    run_folder: Path,
    coverage_folder_of: Callable[[PlannedJob], Path],
) -> dict[str, str]:
    """Return digests of the outcomes, definitions, keys and output files of the jobs that this job waits for.

    `needed` are the results of the jobs that it waits for directly. `awaited_jobs` also includes those that it waits
    for indirectly.
    """
    values: dict[str, object] = {}
    for result in needed:
        # All passing outcomes count alike, so a job that is `cached` this time causes no miss in those after it.
        values[f"the outcome of {result.id}"] = True if result.outcome in PASSING else result.outcome
        values |= _artifact_states(result, run_folder)
    for job in awaited_jobs:
        values[f"the definition of {job.id}"] = _definition_digest(job)
        # What the awaited job did outside the checkout is unknown, so a change to its own key must count too.
        with suppress(FileNotFoundError), open(f"{run_folder}/jobs/{job.folder}/{KEY_FILE}", "rb") as key_file:
            values[f"what {job.id} depends on"] = key_file.read()
        if scope.definition.workspace == "sandbox":
            continue
        for path, digest in scope.output_digests(job).items():
            # An artifact and its original in the checkout share one name, so the entry holds both digests.
            name = f"{path} from {job.id}"
            values[name] = (values.get(name), digest)
        coverage_folder = coverage_folder_of(job)
        if coverage_folder.is_dir():
            coverage_data = scope.read_digests(map(str, coverage_folder.iterdir()), "coverage data")
            values[f"the coverage data of {job.id}"] = sorted(coverage_data.values())
    return _digest_each(values)


def ended_job_digests(results: Iterable[JobResult], config_digest: str, run_folder: Path) -> dict[str, str]:
    """Return digests of the artifacts, keys and config of the jobs that have run on other machines.

    The plan has only the results of such jobs. It knows neither their definitions nor what they have waited for.
    """
    values: dict[str, object] = {}
    for result in results:
        values |= _artifact_states(result, run_folder)
        values[f"the config of {result.id}"] = config_digest
        folder = run_folder / result.dir
        key_files = [*folder.glob(KEY_FILE), *folder.glob(f"*/{KEY_FILE}")]  # Each shard has a subfolder.
        values[f"what {result.id} depends on"] = sorted(file.read_bytes() for file in key_files)
    return _digest_each(values)


def _artifact_states(result: JobResult, run_folder: Path) -> dict[str, object]:
    states: dict[str, object] = {}
    for artifact in result.artifacts:
        is_executable = os.access(run_folder / result.dir / "artifacts" / artifact.path, os.X_OK)
        states[f"{artifact.path} from {result.id}"] = (artifact.sha256, is_executable)
    return states


def _definition_digest(job: PlannedJob) -> str:
    """Return the digest of a job's definition. Each cell of a large matrix may ask for those of hundreds of others."""
    definition, digest = _definition_digests.get(job.id, (None, ""))
    if definition is not job.definition:
        digest = digest_of(job.definition)
        _definition_digests[job.id] = (job.definition, digest)
    return digest


def _digest_each(values: dict[str, object]) -> dict[str, str]:
    return {name: digest_of(value) for name, value in values.items()}
