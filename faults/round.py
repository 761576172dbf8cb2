"""Runs one round of the fault campaign.

`python -m faults.round SEED FOLDER PRODUCT EVIDENCE` prints the `RoundResult` as JSON.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

import msgspec

from faults import damage, guarantees, next_run, sample_project
from faults.injector import FILLER_FILE, Injector
from faults.run_reports import Reports
from faults.scenario import Scenario, draw_scenario
from faults.testbed import Testbed, WaitTimedOut

if TYPE_CHECKING:
    from faults.docker_access import DockerAccess


class RoundResult(msgspec.Struct):
    effective: list[str] = []  # The faults that took effect.
    reused_tests: int = 0  # How many results the disturbed run took from a record of --changed.
    violations: list[str] = []  # Each starts with the guarantee that was broken, and a colon.


class Round:
    """Prepares a project, runs Lanes on it while injecting faults, and checks the guarantees."""

    def __init__(self, scenario: Scenario, testbed: Testbed) -> None:
        self.round_result = RoundResult()
        self._scenario = scenario
        self._testbed = testbed
        self._docker: DockerAccess | None = None

    def run(self) -> None:
        try:
            self._prepare()
            observed = self._disturbed_run()
            self.round_result.reused_tests = len(observed.reports.reused_tests)
            self._record("false green", guarantees.false_greens(observed))
            self._record("lost result", guarantees.lost_results(observed))
            self._record("bad report", guarantees.bad_reports(observed))
            self._record("left behind", guarantees.leftovers(self._testbed))
            self._record("next run", next_run.wrong_results(self._testbed, self._scenario))
            self._record("secret shown", guarantees.leaks(self._testbed))
        except WaitTimedOut as error:
            self.round_result.violations.append(f"stuck: {error}")
        finally:
            self._testbed.kill_everything()
            self._record("left behind", iter(self._docker.remove_leftovers() if self._docker else ()))

    def _record(self, guarantee: str, violations: Iterator[str]) -> None:
        self.round_result.violations += [f"{guarantee}: {each}" for each in violations]

    def _prepare(self) -> None:
        testbed, scenario = self._testbed, self._scenario
        if scenario.uses_docker:
            from faults.docker_access import DockerAccess

            self._docker = DockerAccess(testbed.root)
            testbed.env["DOCKER_HOST"] = self._docker.url
        sample_project.write(testbed.root, scenario, self._docker.image if self._docker else "")
        self._warm_up()
        sample_project.edit(testbed.root, scenario)
        if scenario.fault == "corrupt environment":
            damage.corrupt_environments(testbed.root / ".nox", Random(scenario.seed), scenario.damaged_share)
        elif scenario.damaged_share:
            damage.corrupt_state(testbed.root / ".lanes", Random(scenario.seed), scenario.damaged_share)

    def _warm_up(self) -> None:
        """Run the jobs that the scenario wants to have passed before."""
        testbed, scenario = self._testbed, self._scenario
        warm = {"cached": scenario.warm_cache, "suite": scenario.warm_record, "session": scenario.warm_environment}
        if not (jobs := [f"main/{kind}" for kind, is_warm in warm.items() if is_warm]):
            return
        root = testbed.root
        if scenario.fault == "foreign record":
            root = shutil.copytree(root, root.with_name("other checkout"))
        if code := testbed.finish(testbed.start("run", *jobs, *scenario.options, cwd=root)):
            self.round_result.violations.append(f"lost result: the undisturbed first run exited with {code}")
        if root != testbed.root:
            shutil.copytree(root / ".lanes", testbed.root / ".lanes", symlinks=True)
        testbed.clear_markers()

    def _disturbed_run(self) -> guarantees.Observations:
        """Run Lanes while injecting the scenario's faults, and return what was observed."""
        testbed, scenario = self._testbed, self._scenario
        with ExitStack() as daemon:
            env = {}
            if self._docker and scenario.fault == "daemon cut off":
                env["DOCKER_HOST"] = daemon.enter_context(self._docker.proxy).url
            run = testbed.start_run("-j", str(scenario.slots), *scenario.options, **env)
            injector = Injector(testbed, scenario, run, cut_off_daemon=daemon.close)
            for injection in scenario.injections:
                injector.inject(injection)
            code = testbed.finish(run)
        (testbed.base / scenario.disk / FILLER_FILE).unlink(missing_ok=True)
        self.round_result.effective = injector.effective if scenario.injections else [scenario.fault]
        effective, reported = set(injector.effective), Reports(testbed.run_folder()).result is not None
        # In these cases alone, no process of the run was able to finish its teardown.
        if effective & {"killed tree", "daemon cut off", "full disk"} or {"killed guardian", "SIGKILL"} <= effective:
            self._recover()
        markers = testbed.read_markers()
        return guarantees.Observations(
            testbed=testbed,
            scenario=scenario,
            code=code,
            effective=effective,
            markers=markers,
            markers_before_fault=markers if injector.markers_before_fault is None else injector.markers_before_fault,
            reports=Reports(testbed.run_folder()),
            reported_late=not reported and code != 0,
        )

    def _recover(self) -> None:
        """Run the command that a user would run to clean up after a dead run."""
        testbed = self._testbed
        command = ["teardown", str(testbed.out)] if testbed.out else ["sweep"]
        if code := testbed.finish(testbed.start(*command)):
            self.round_result.violations.append(f"left behind: lanes {command[0]} exited with {code}")


def main(seed: str, base: str, product: str, evidence: str) -> None:
    scenario = draw_scenario(int(seed))
    round = Round(scenario, Testbed(Path(base), Path(product), scenario.disk, scenario.out))
    round.run()
    if round.round_result.violations and evidence:
        shutil.rmtree(Path(evidence, seed), ignore_errors=True)
        shutil.copytree(base, Path(evidence, seed), symlinks=True)
    sys.stdout.buffer.write(msgspec.json.encode(round.round_result))


if __name__ == "__main__":
    main(*sys.argv[1:])
