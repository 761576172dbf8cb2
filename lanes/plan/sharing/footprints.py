"""Puts together what each job of a plan claims in the checkout, and what it gets for itself."""

from __future__ import annotations

import os
import time
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from lanes.plan.request import Plan, PlannedJob
from lanes.plan.sharing.claim import EXCLUSIVE, Claim
from lanes.plan.sharing.coverage_files import CoverageUse, coverage_use
from lanes.plan.sharing.glob_overlap import may_overlap
from lanes.plan.sharing.job_commands import JobCommands, read_script
from lanes.plan.sharing.junit_outputs import is_one_file, names_its_reports, written_paths

if TYPE_CHECKING:
    from lanes.plan.sharing.venvs import VenvUse

_BUILD_FOLDER = "the project's build folder"
# Jobs without one of these words do not pay for the import of the rules that would look further.
_VENV_WORDS = ("uv ", "UV_", "venv", "virtualenv", "poetry ", "pdm ")
_BUILD_WORDS = ("install", "build", "wheel", "setup.py", "sync")


class Footprint(Struct, frozen=True, kw_only=True):
    claim: Claim
    coverage: CoverageUse | None = None
    venv: VenvUse | None = None
    builds_outside_nox: bool = False


class Footprints:
    """The footprint of each job of a plan, by its id."""

    _latest: tuple[Plan, Footprints] | None = None

    def __init__(self, plan: Plan) -> None:
        self.read_at = time.time()  # before any job has started
        runnable = {id: job for id, job in plan.jobs.items() if job.settled is None and not job.definition.container}
        self._plan = plan
        self._commands = {id: JobCommands(job, plan.root) for id, job in runnable.items()}
        self._in_checkout = {
            id: each for id, each in self._commands.items() if each.job.definition.workspace_kind == "checkout"
        }
        self._venvs = self._venv_uses()
        self.by_job = {id: self._footprint(job) for id, job in plan.jobs.items()}

    @classmethod
    def of(cls, plan: Plan) -> Footprints:
        """Read the jobs' commands once. Slots inherit the answer, so they agree with the scheduler."""
        if cls._latest is None or cls._latest[0] is not plan:
            cls._latest = plan, cls(plan)
        return cls._latest[1]

    def _venv_uses(self) -> dict[str, VenvUse]:
        for commands in self._in_checkout.values():
            text = f"{commands.text} {commands.job.definition.env}"
            if commands.python_version or any(word in text for word in _VENV_WORDS):
                from lanes.plan.sharing.venvs import venv_uses

                return venv_uses(self._plan, self._in_checkout)
        return {}

    def _footprint(self, job: PlannedJob) -> Footprint:
        definition, commands = job.definition, self._commands.get(job.id)
        locks = frozenset(definition.locks)
        builds = _Builds(commands)
        if commands is None or job.id not in self._in_checkout:
            # Only its own workers can get in its way.
            needs_lock = builds.outside_nox and definition.workers > 1
            return Footprint(claim=Claim(serial=definition.serial, locks=locks), builds_outside_nox=needs_lock)

        declared = {*definition.junit, *definition.artifacts.paths}
        written = written_paths(commands)
        outputs: set[str] = set(declared)
        # A path with a wildcard that fits one of the job's own outputs is taken to be that output.
        writes = {path for path in written if not any(may_overlap(path, glob) for glob in declared)}
        if builds.packages and not any(may_overlap(commands.as_glob("dist"), glob) for glob in declared):
            writes.add(commands.as_glob("dist"))

        has_company = len(self._in_checkout) > 1 and not definition.serial
        coverage = coverage_use(commands, has_company)
        if coverage:
            # Private data is copied into the checkout at the job's end.
            (writes if coverage.private else outputs).update(coverage.globs)

        resources = {(_BUILD_FOLDER, builds.mode)} if builds.mode else set()
        if venv := self._venvs.get(job.id):
            resources.add((venv.path, venv.mode))

        claim = Claim(
            serial=definition.serial,
            locks=locks,
            outputs=frozenset(outputs),
            writes=frozenset(writes),
            resources=frozenset(resources),
            in_checkout=True,
            names_no_report=not names_its_reports(definition.junit, written),
            takes_any_report=not all(map(is_one_file, definition.junit)),
            may_report_anywhere=not (definition.junit or "LANES_JUNIT" in commands.text),
        )
        # The cells of a matrix run the same programs, and one that Lanes cannot read may build the project.
        may_build = has_company and bool(job.label) and not definition.nox and _is_package(commands.folder)
        return Footprint(claim=claim, coverage=coverage, venv=venv, builds_outside_nox=builds.outside_nox or may_build)


@cache
def _is_package(folder: Path) -> bool:
    return (folder / "setup.py").exists() or "[build-system]" in read_script(folder / "pyproject.toml")


class _Builds:
    """How a job builds the project in its source folder.

    Builders that run in Python, and whatever a Nox session starts, wait for a lock that covers just the build.
    uv cannot be made to take that lock, so elsewhere its jobs take turns with those.
    """

    def __init__(self, commands: JobCommands | None) -> None:
        self.mode = ""  # of its claim on the build folder
        self.outside_nox = False
        self.packages = False  # it writes to dist/
        if commands is None or not any(word in commands.text for word in _BUILD_WORDS):
            return
        from lanes.injected.build_lock import builds_in_place

        folder = str(commands.folder)
        in_session = [words for words in commands.in_session if builds_in_place(words, folder)]
        elsewhere = [words for words in commands.elsewhere if builds_in_place(words, folder)]
        by_uv = [words for words in elsewhere if "uv" in map(os.path.basename, words) and "run" not in words]
        by_python = [words for words in elsewhere if words not in by_uv]
        by_uv = [words for words in by_uv if "pip" in words or "build" in words]
        self.outside_nox = bool(by_python)
        for words in (*in_session, *elsewhere):
            has_own_folder = any(word.partition("=")[0] in ("-o", "--outdir", "--out-dir") for word in words)
            self.packages = self.packages or ("build" in words and "install" not in words and not has_own_folder)
        # The lock reaches a builder through PYTHONPATH.
        may_miss_lock = by_python and ("PYTHONPATH=" in commands.text or any("-I" in words for words in by_python))
        # uv's installs wait for each other by a lock of uv's own, but for nothing else.
        is_beyond_uv_lock = by_uv and (in_session or by_python or any("build" in words for words in by_uv))
        if may_miss_lock or is_beyond_uv_lock:
            self.mode = EXCLUSIVE
        elif by_uv:
            self.mode = "under uv's lock"
        elif in_session or by_python:
            self.mode = "under the build lock"
