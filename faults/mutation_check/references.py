"""Runs plain pytest and pytest-testmon on a mutation. Lanes plays no part in these results, so they are kept."""

import hashlib
import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import msgspec

from benchmarks.source_packages import KEPT, PYTEST, TESTMON, kept_environment
from faults.mutation_check.mutations import Mutation
from faults.mutation_check.projects import ADDITIONS, Checkout, Project
from faults.mutation_check.verdicts import HUNG, Oracle, Verdict
from faults.mutation_check.watchdog import run_watched

_SCRIPTS = Path(__file__).with_name("scripts")
_FORMAT = 1  # Raise this when the kept results would come out differently.


class References:
    """Gives the results of the reference runs for one project, in a checkout that Lanes never sees."""

    def __init__(self, project: Project, folder: Path) -> None:
        self._project = project
        self._folder = folder
        self._testmon_record = folder / "testmon-record"

    @cached_property
    def _checkout(self) -> Checkout:
        return Checkout(self._project, self._folder)

    def oracle(self, mutation: Mutation) -> Oracle:
        return msgspec.json.decode(self._kept("pytest", mutation, self._run_oracle), type=Oracle)

    def testmon(self, mutation: Mutation) -> Verdict:
        return msgspec.json.decode(self._kept(TESTMON, mutation, self._run_testmon), type=Verdict)

    def _kept(self, tool: str, mutation: Mutation, run: Callable[[Mutation], object]) -> bytes:
        project = self._project
        additions = ADDITIONS.get(project.name, ())
        key = repr((_FORMAT, tool, PYTEST, sys.version_info[:2], project, mutation.contents, *additions))
        path = KEPT / "mutations" / f"{project.name}-{project.version}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            draft = path.with_name(f"{path.name}.{os.getpid()}")
            draft.write_bytes(msgspec.json.encode(run(mutation)))
            draft.rename(path)
        return path.read_bytes()

    def _run_oracle(self, mutation: Mutation) -> Oracle:
        programs = kept_environment(PYTEST)
        with self._checkout.changed(mutation.contents, drop_bytecode=True):
            full, events = self._run([programs / "pytest"])
            if full.has_hung or not full.has_started:
                return Oracle(full, full)
            files = list(dict.fromkeys(events["file"]))
            script = [programs / "python", _SCRIPTS / "pytest_per_file.py"]
            per_file, events = self._run(script, TEST_FILES="\n".join(files))
        has_started = per_file.has_hung or len(events["started"]) == len(files)
        return Oracle(full, msgspec.structs.replace(per_file, has_started=has_started))

    def _run_testmon(self, mutation: Mutation) -> Verdict:
        """Run pytest-testmon, starting from its record of the unchanged project."""
        command: list[str | Path] = [kept_environment(PYTEST, TESTMON) / "pytest", "--testmon"]
        root = self._checkout.root
        if not self._testmon_record.exists():
            if not self._run(command)[0].is_green:
                raise RuntimeError(f"pytest-testmon is red on the unchanged {self._project.name}")
            self._testmon_record.mkdir()
            for path in root.glob(".testmondata*"):
                shutil.copy(path, self._testmon_record)
        for path in root.glob(".testmondata*"):
            path.unlink()
        for path in self._testmon_record.iterdir():
            shutil.copy(path, root)
        with self._checkout.changed(mutation.contents, drop_bytecode=True):
            return self._run(command)[0]

    def _run(self, command: Sequence[str | Path], **variables: str) -> tuple[Verdict, dict[str, list[str]]]:
        """Run a command that takes pytest's arguments. Return its verdict, and what its plugin has logged."""
        checkout, log = self._checkout, self._folder / "outcomes"
        log.write_text("")
        env = {**checkout.env, **variables, "OUTCOME_LOG": str(log)}
        env["PYTHONPATH"] = os.pathsep.join([str(checkout.import_root), str(_SCRIPTS)])
        argv = [*command, "-p", "outcome_log", *self._project.arguments]
        code = run_watched(argv, checkout.root, env, self._folder / "output.log")
        events = defaultdict(list)
        if code is None:
            return HUNG, events
        for line in log.read_text(encoding="utf-8").split("\n")[:-1]:
            event, _, name = line.partition(" ")
            events[event].append(name)
        files = frozenset(test.partition("::")[0] for test in events["test"])
        verdict = Verdict(
            is_green=code == 0,
            has_started=bool(events["started"]),
            tests=len(events["test"]),
            failed=frozenset(events["failed"]),
            files=files,
            files_run=files,
        )
        return verdict, events
