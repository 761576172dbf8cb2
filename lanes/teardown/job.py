"""The teardown of a job that its slot could not finish, in the slot's order."""

from collections.abc import Mapping
from pathlib import Path

from lanes.containers.ownership import give_back
from lanes.engine import artifacts
from lanes.engine.journal import Released, Resource, Working
from lanes.events import JobFinished
from lanes.host.dumps import dump
from lanes.publish.publisher import publish_job
from lanes.results import JobResult
from lanes.system.files import remove_drafts, remove_tree
from lanes.teardown import evidence, tests
from lanes.teardown.processes import Orphans
from lanes.teardown.remains import Remains
from lanes.words import some

# Folders below a job's. Each is checked for secrets by itself, so a teardown that lacks them withholds no more.
LATE = "recovered"  # what could be saved only after the job had finished
STRAYS = "strays"  # dumps of the containers that tests started

_FETCHED = "fetched-junit"  # in the scratch folder: a container's declared JUnit files


class JobTeardown:
    def __init__(self, run: Remains, result: JobResult) -> None:
        self.result = result
        self.finished = result.id in run.account.finished
        self._run = run
        self._folder = run.folder / result.dir
        self._working = run.account.working.get(result.id) or Working(result.id, "", (), (), {}, False)
        # The first folder that a job puts on record, and the last that it removes.
        self._scratch = next((path for each in self._resources(True)[-1:] if (path := Path(each.name)).is_dir()), None)
        self._changed = not self.finished
        self._checked = True

    def end_processes(self) -> None:
        orphans = Orphans(self._run.id, self.result.id, self._working.keep_processes)
        if running := orphans.running():
            with self._run.step(self.result.notes):
                (self._folder / "dumps").mkdir(parents=True, exist_ok=True)
                dump(running, self._folder / "dumps", self._run.masker.clean, timed_out=False)
            with self._run.step(self.result.notes):
                orphans.end()

    def collect(self) -> None:
        """Also removes its containers, as soon as their files are saved."""
        folder = self._folder / LATE if self.finished else self._folder
        for resource in self._resources(folders=False):
            from lanes.containers.leftovers import TestResults, save_and_remove

            scratch = None if self.finished else self._scratch
            results = TestResults(scratch / _FETCHED, scratch, tests.IN_SCRATCH) if scratch else None
            with self._run.step(self.result.notes):
                save_and_remove(resource.kind, resource.name, self._run.id, folder, self._working.project, results)
                self._release(resource)
        for own in (self._folder, *self._own_folders()):
            with self._run.step(self.result.notes):
                give_back(own, self._run.root, anyones=True)
        if not self.finished:
            if self._working.has_teardown:
                self._note("its teardown may not have run: the process that had its environment was killed")
            with self._run.step(self.result.notes):
                remove_drafts(self._folder)
                self._keep_artifacts()
            with self._run.step(self.result.notes):
                self._keep_tests()
        self._check(folder, self._working.secrets)

    def remove_strays(self) -> None:
        """Any job of the run may have started them."""
        from lanes.containers.leftovers import remove_run

        with self._run.step(self.result.notes):
            remove_run(self._run.id, self._folder / STRAYS, self._run.masker)
        everyones = {name: mark for each in self._run.account.working.values() for name, mark in each.secrets.items()}
        self._check(self._folder / STRAYS, everyones)

    def finish(self) -> None:
        run, result = self._run, self.result
        if self._checked and not self.finished:
            with run.step(result.notes):
                result.artifacts = artifacts.listed(self._folder, run.masker.clean)
                tests.count(result, self._folder / "junit.xml")
        if self._checked and self._changed and (target := run.account.opened.publish):
            with run.step(result.problems):
                publish_job(target, run.root, run.folder, run.id, result.dir, scratch=self._scratch)
        for resource in self._resources(folders=True):
            with run.step(result.notes):
                if not run.is_reused(resource):
                    remove_tree(Path(resource.name))
                self._release(resource)
        if self._checked:
            run.journal.note(JobFinished(result))

    def _keep_artifacts(self) -> None:
        written = self._written("artifacts", self._working.artifacts)
        artifacts.keep(written, Path(self._working.workspace), self._folder / "artifacts", self._folder, self._note)

    def _keep_tests(self) -> None:
        if self._scratch and not (target := self._folder / "junit.xml").exists():
            declared = self._written("JUnit files", self._working.junit)
            declared |= evidence.written_since(self._scratch / _FETCHED, ("**",), 0)
            for flaw in tests.save(self._working, self._scratch, declared, target, self._run.masker.clean):
                self._note(flaw)

    def _written(self, what: str, patterns: tuple[str, ...]) -> dict[str, Path]:
        if not patterns:
            return {}
        workspace = Path(self._working.workspace)
        if self._run.superseded and not any(map(workspace.is_relative_to, self._own_folders())):
            self._note(f"its {what} were not collected, because a later run may have written over them")
            return {}
        return evidence.written_since(workspace, patterns, self._working.since)

    def _check(self, folder: Path, secrets: Mapping[str, str]) -> None:
        if not folder.is_dir():
            return
        self._changed, findings = True, None
        with self._run.step(self.result.notes):
            findings = evidence.check(folder, self._run.masker, self._run.id, secrets)
        if findings is None:
            self._checked = self._run.all_checked = False
            return
        if findings.masked:
            self._note(f"a secret was masked in {some(findings.masked)}")
        if findings.withheld:
            self._note(f"withheld {some(findings.withheld)}")

    def _resources(self, folders: bool) -> list[Resource]:
        """Newest first: a network can go only after its containers."""
        everyones = reversed(self._run.account.resources)
        return [each for each in everyones if each.job == self.result.id and (each.kind == "folder") == folders]

    def _own_folders(self) -> list[Path]:
        return [Path(each.name) for each in self._resources(folders=True) if not self._run.is_reused(each)]

    def _release(self, resource: Resource) -> None:
        del self._run.account.resources[resource]
        self._run.journal.note(Released(resource))

    def _note(self, text: str) -> None:
        if (note := self._run.masker.clean(text)) not in self.result.notes:
            self.result.notes.append(note)
            self._run.remarks.append(f"{self.result.id}: {note}")
