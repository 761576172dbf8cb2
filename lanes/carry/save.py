"""Implements `lanes caches save`, which fills the cache folder with what is safe to share and worth carrying."""

import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from lanes import run_dir, text
from lanes.app.duration_history import read_times
from lanes.carry import cache_folder, confidentiality, downloads
from lanes.carry.cache_folder import CacheFolder, Manifest, UnusableCache
from lanes.carry.state_archive import Members, list_members, pack, total_size
from lanes.carry.worthwhile_state import WorthwhileState
from lanes.config.load import load
from lanes.errors import LanesError
from lanes.plan.build import build
from lanes.plan.request import Plan, PlannedJob, Request
from lanes.preflight.machine_requirements import format_size
from lanes.results import RunResult
from lanes.secrets.masker import Masker
from lanes.secrets.scan_file import Unreadable, holds_secret
from lanes.system.file_status import hash_file
from lanes.workspace.cache_dirs import size_of

MAX_BYTES = 2_000_000_000  # This bounds the files in all archives together, before compression.


def save(project: Path, path: Path, run_folder: Path, is_private: bool, say: Callable[[str], None]) -> None:
    """Replace what the cache folder at `path` holds with the project's state after the run in `run_folder`.

    With `is_private`, keep only the durations. After any error, the folder holds nothing but a manifest.
    """
    folder = CacheFolder(path, project)
    folder.refuse_to_hold(run_folder)
    manifest = _new_manifest(project)
    try:
        _Saver(project, folder, manifest, _finished_run(run_folder), say).save(is_private)
    except BaseException as error:
        folder.clear()
        folder.write_manifest(_new_manifest(project))
        if not isinstance(error, Exception):
            raise
        say(f"Nothing was saved, and {path} is now empty: {error}")
    else:
        say(f"Saved {format_size(size_of(folder.path))} in {path}.")


def _new_manifest(project: Path) -> Manifest:
    now = time.time()
    return Manifest(platform=cache_folder.this_platform(), project=str(project), saved=now, downloads_since=now)


def _finished_run(run_folder: Path) -> RunResult:
    if (run_folder / run_dir.JOURNAL).exists():
        raise LanesError(f"The run in {run_folder} has not finished its teardown.")
    return run_dir.read_result(run_folder)


def _plan_of(result: RunResult, root: Path) -> Plan:
    """Plan the run's jobs again, because its result does not say which have secrets, or what they wait for."""
    project = load(root)
    if project.digest() != result.scope.config:
        raise LanesError("The config has changed since the run.")
    targets = dict.fromkeys(f"{job.lane}/{job.name}" for job in result.jobs)
    # A job that this machine would skip may have run on another, and have passed on what a job with a secret made.
    return build(project, Request(targets=tuple(targets)), os.environ, elsewhere=dict.fromkeys(project.jobs))


class _Saver:
    """One filling of the cache folder, which completes `manifest`."""

    def __init__(
        self, project: Path, folder: CacheFolder, manifest: Manifest, result: RunResult, say: Callable[[str], None]
    ) -> None:
        self._project = project
        self._folder = folder
        self._manifest = manifest
        self._result = result
        self._say = say
        self._plan = _plan_of(result, project)
        self._masker = Masker.for_environment(os.environ, self._plan.secret_names)
        self._state = WorthwhileState(project, result.started)
        self._private_jobs = confidentiality.private_jobs(self._plan, os.environ)
        for job in result.jobs:
            if job.id not in self._plan.jobs:
                self._private_jobs[job.id] = "the config no longer has it"
        self._remaining_bytes = MAX_BYTES

    def save(self, is_private: bool) -> None:
        jobs = self._public_jobs()
        private_index = confidentiality.private_index(os.environ)
        secret = self._secret_on_machine()
        self._folder.clear(keep_downloads=not (is_private or private_index or secret) and self._downloads_are_recent())

        times = read_times(self._project / ".lanes")
        self._manifest.job_seconds = {job.id: times[job.id] for job in jobs if job.id in times}
        results = self._select("test durations", jobs, self._state.test_durations)
        if is_private:
            self._say("Only durations are saved, because the machine's setup had secrets.")
        else:
            results |= self._select("results", jobs, self._state.results)
            if private_index:
                self._say(f"No downloads, environments or job caches are saved, because {private_index}.")
            else:
                self._save_packages(jobs, secret)
        self._pack(cache_folder.RESULTS, self._project, results)
        self._folder.write_manifest(self._manifest)

    def _public_jobs(self) -> list[PlannedJob]:
        """Return the jobs of the run whose state may be saved, and say why the others' is not."""
        jobs = []
        ids_by_reason: dict[str, list[str]] = {}
        for job in self._result.jobs:
            if job.id not in self._private_jobs:
                jobs.append(self._plan.jobs[job.id])
            elif job.started is not None:
                ids_by_reason.setdefault(self._private_jobs[job.id], []).append(job.id)
        for reason, ids in ids_by_reason.items():
            self._say(f"Nothing of {text.list_briefly(ids)} is saved, because {reason}.")
        return jobs

    def _secret_on_machine(self) -> str | None:
        """Return a clause that says why the files that all jobs share may owe something to a secret, or None."""
        for job in self._result.jobs:
            if job.started is not None and job.id in self._private_jobs:
                return f"{job.id} may have added to them"
        declared = sorted(name for name in self._plan.secret_names if os.environ.get(name))
        for name in (*declared, *confidentiality.credential_names(os.environ)):
            return f"${name} is set"
        return None

    def _downloads_are_recent(self) -> bool:
        """Return whether the downloads may grow for another run. If so, the new manifest gets their age."""
        with suppress(UnusableCache):
            since = self._folder.read_manifest().downloads_since
            if self._manifest.saved - since > downloads.MAX_AGE_SECONDS:
                return False
            self._manifest.downloads_since = since
        return True

    def _save_packages(self, jobs: list[PlannedJob], secret: str | None) -> None:
        """Save the environments, wheels, job caches and downloads. With a `secret`, leave out those that jobs share."""
        members = self._select("Nox environments", jobs, self._state.nox_environments)
        if secret:
            self._say(f"No downloads or wheels are saved, because {secret}.")
        else:
            if members:
                wheels = list_members(self._project, self._state.wheels())
                members |= self._admit("the project's wheels", self._project, wheels)
            built = self._admit("uv's cache", self._folder.downloads, downloads.built_packages(self._folder.downloads))
            self._pack(cache_folder.BUILT_PACKAGES, self._folder.downloads, built)
            downloads.keep_only_pip(self._folder.downloads)
        members |= self._select("caches", jobs, self._state.job_caches)
        self._pack(cache_folder.ENVIRONMENTS, self._project, members)

    def _select(self, kind: str, jobs: Iterable[PlannedJob], find: Callable[[PlannedJob], list[Path]]) -> Members:
        """Return what `find` lists for each job, as far as `_admit` allows."""
        members: Members = {}
        for job in jobs:
            members |= self._admit(f"the {kind} of {job.id}", self._project, list_members(self._project, find(job)))
        return members

    def _admit(self, label: str, base: Path, members: Members) -> Members:
        """Return the members, which lie below `base`, or none of them if they are too large or hold a secret."""
        size = total_size(members)
        if size > self._remaining_bytes:
            self._say(f"Left out {label}, with which the cache would exceed {format_size(MAX_BYTES)}.")
            return {}
        if self._masker and self._may_hold_secret(base, members):
            self._say(f"Left out {label}, where a file may hold a secret.")
            return {}
        self._remaining_bytes -= size
        return members

    def _may_hold_secret(self, base: Path, members: Members) -> bool:
        """Search the files for the secrets, which a job that has one may have left in the checkout for any other."""
        if self._masker.holds(os.fsencode("\n".join(members))):
            return True
        for name, status in members.items():
            path = base / name
            if stat.S_ISLNK(status.st_mode) and self._masker.holds(os.fsencode(os.readlink(path))):
                return True
            try:
                if stat.S_ISREG(status.st_mode) and holds_secret(path, self._masker):
                    return True
            except Unreadable:
                return True
        return False

    def _pack(self, name: str, base: Path, members: Members) -> None:
        if members:
            archive = self._folder.archive(name)
            pack(archive, base, members)
            self._manifest.archives[name] = hash_file(str(archive))
