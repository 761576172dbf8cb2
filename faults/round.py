"""One round, in a process of its own: `python -m faults.round SEED FOLDER PRODUCT EVIDENCE` prints its `Verdict`."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

import msgspec

from faults import checks, project
from faults.reports import Reports
from faults.scenario import Scenario, draw
from faults.stage import Stage, Stuck
from faults.strikes import FILLER, Striker, corrupt_cache

if TYPE_CHECKING:
    from faults.daemon import Docker


class Verdict(msgspec.Struct):
    landed: list[str] = []
    violations: list[str] = []  # each starts with the promise that it breaks, and a colon


class Round:
    def __init__(self, scenario: Scenario, stage: Stage) -> None:
        self.verdict = Verdict()
        self._scenario = scenario
        self._stage = stage
        self._docker: Docker | None = None
        [self._cached] = [job for job in scenario.jobs if job.kind == "cached"]

    def play(self) -> None:
        try:
            self._prepare()
            after = self._disturbed_run()
            self._note("false green", checks.false_greens(after))
            self._note("lost result", checks.lost_results(after))
            self._note("bad report", checks.bad_reports(after))
            self._note("left behind", checks.leftovers(self._stage))
            self._note("next run", self._next_run())
            self._note("secret shown", checks.leaks(self._stage))
        except Stuck as error:
            self.verdict.violations.append(f"stuck: {error}")
        finally:
            self._stage.kill_everything()
            self._note("left behind", iter(self._docker.remove_leftovers() if self._docker else ()))

    def _note(self, promise: str, violations: Iterator[str]) -> None:
        self.verdict.violations += [f"{promise}: {each}" for each in violations]

    def _prepare(self) -> None:
        stage, scenario = self._stage, self._scenario
        if scenario.uses_docker:
            from faults.daemon import Docker

            self._docker = Docker(stage.root)
            stage.env["DOCKER_HOST"] = self._docker.url
        project.write(stage.root, scenario, self._docker.image if self._docker else "")
        if scenario.warm:
            stage.finish(stage.start("run", self._cached.id))
            for mark in stage.marks.iterdir():
                mark.unlink()
        if not self._cached.passes:
            (stage.root / "input").write_text("1")
        if scenario.fault == "corrupt cache":
            corrupt_cache(stage.root / ".lanes", Random(scenario.seed))

    def _disturbed_run(self) -> checks.Aftermath:
        stage, scenario = self._stage, self._scenario
        with ExitStack() as daemon:
            env = {}
            if self._docker and scenario.fault == "daemon cut off":
                env["DOCKER_HOST"] = daemon.enter_context(self._docker.proxy).url
            run = stage.start_run("-j", str(scenario.slots), "--ci", scenario.ci, **env)
            striker = Striker(stage, scenario, run, cut=daemon.close)
            for strike in scenario.strikes:
                striker.strike(strike)
            code = stage.finish(run)
        (stage.base / scenario.disk / FILLER).unlink(missing_ok=True)
        self.verdict.landed = striker.landed if scenario.strikes else [scenario.fault]
        landed, reported = set(striker.landed), Reports(stage.run_folder()).result is not None
        # In these cases alone, no process of the run was able to finish its teardown.
        if landed & {"killed tree", "daemon cut off", "full disk"} or {"killed guardian", "SIGKILL"} <= landed:
            self._recover()
        marks = stage.read_marks()
        return checks.Aftermath(
            stage=stage,
            scenario=scenario,
            code=code,
            landed=landed,
            marks=marks,
            marks_before=marks if striker.marks_before is None else striker.marks_before,
            reports=Reports(stage.run_folder()),
            reported_late=not reported and code != 0,
        )

    def _recover(self) -> None:
        stage = self._stage
        command = ["teardown", str(stage.out)] if stage.out else ["sweep"]
        if code := stage.finish(stage.start(*command)):
            self.verdict.violations.append(f"left behind: lanes {command[0]} exited with {code}")

    def _next_run(self) -> Iterator[str]:
        """It has the cached job, which shows whether the disturbed run has stored something wrong."""
        stage, job = self._stage, self._cached
        if stage.out and stage.out.exists():
            shutil.copytree(stage.out, stage.out.with_name("replaced-out"))  # still to be searched for the secret
        code = stage.finish(stage.start_run(job.id))
        reports = Reports(stage.run_folder())
        if code != int(not job.passes) or set(reports.verdicts().values()) != {job.passes} or reports.absent:
            yield f"exit code {code} and {reports.verdicts()}, for the ending {job.ending!r}"
        else:
            yield from checks.lost_files(reports, job)


def main(seed: str, base: str, product: str, evidence: str) -> None:
    scenario = draw(int(seed))
    round = Round(scenario, Stage(Path(base), Path(product), scenario.disk, scenario.out))
    round.play()
    if round.verdict.violations and evidence:
        shutil.rmtree(Path(evidence, seed), ignore_errors=True)
        shutil.copytree(base, Path(evidence, seed), symlinks=True)
    sys.stdout.buffer.write(msgspec.json.encode(round.verdict))


if __name__ == "__main__":
    main(*sys.argv[1:])
