"""Lanes does not change pytest's answer, however it splits, retries or caches a suite.

`DIFFERENTIAL_SEEDS=1-200` runs a longer search.
"""

import json
import os
import sys

import pytest

from lanes.junit.reader import read_cases
from tests.differential.generator import RandomProject

FIRST_SEED, LAST_SEED = map(int, os.environ.get("DIFFERENTIAL_SEEDS", "1-3").split("-"))

MODES = {
    "workers": {"workers": 3, "worker_mode": "pytest"},
    "commands": {"workers": 3, "worker_mode": "command"},
    "command-retries": {"retries": 1, "workers": 2, "worker_mode": "command", "env": {"FLAKY": "1"}},
    "retries": {"retries": 1, "workers": 2, "worker_mode": "pytest", "env": {"FLAKY": "1"}},
    "cache": {"cache": True},
    "copy": {"workspace": "copy"},
}


def statuses(junit):
    """Every test has a name of its own, so a repeated one has run twice."""
    found = [(case.name.rpartition(".")[2], case.status) for case in read_cases(junit)]
    assert len(found) == len(dict(found))
    return dict(found)


class Comparison:
    def __init__(self, project, seed):
        self.project = project
        self.generated = RandomProject(project, seed)
        self.history = []
        job = {"run": ["pytest", "-q"], "suite": "pytest", "group_by": self.generated.group_by}
        lanes = {"modes": {"jobs": {name: job | keys for name, keys in MODES.items()}}, "sharded": {"jobs": {"t": job}}}
        project.write("lanes.yaml", json.dumps({"lanes": lanes}))
        project.commit()

    def start(self, *arguments, **options):
        # Python takes a compiled file for current if an edit within the same second has kept the size.
        env = self.generated.env | {"PYTHONDONTWRITEBYTECODE": "1"}
        return self.project.lanes(*arguments, env=env, **options)

    def ask_pytest(self):
        plain = self.start("-m", "pytest", "-q", "--junitxml=../plain.xml", program=[sys.executable])
        assert plain.code in (0, 1), plain.output
        self.expected = statuses(self.project / "../plain.xml")
        self.red = plain.code == 1

    def assert_agrees(self, run, id, green=("passed", "cached")):
        context = f"{id} after {self.history}:\n{run.output}"
        assert statuses(run.job_folder(id) / "junit.xml") == self.expected, context
        assert run.outcomes[id] in (["failed"] if self.red else green), context

    def compare_modes(self):
        run = self.start("run", "modes", expect=int(self.red))
        has_flaked = any(self.expected.get(name) == "passed" for name in self.generated.flaky)
        for name, keys in MODES.items():
            id = f"modes/{name}"
            if "retries" not in keys:
                self.assert_agrees(run, id)
                continue
            self.assert_agrees(run, id, green=["flaky"] if has_flaked else ["passed", "flaky"])
            marked = {case.name for case in read_cases(run.job_folder(id) / "junit.xml") if case.flaky}
            assert marked <= self.generated.flaky

    def compare_shards(self):
        for shard in (1, 2):
            self.start("run", "sharded", f"--shard={shard}/2", "--out", f"../shards/{shard}")
        merged = self.start("merge", "../shards", "--lane=sharded", "--out", "../merged", expect=int(self.red))
        self.assert_agrees(merged, "sharded/t")

    def compare_failed(self, before):
        """`--failed` runs what had failed and what that failure had kept from running, and each as pytest would."""
        run = self.start("run", "modes/workers", "modes/commands", "--failed")
        context = f"--failed after {self.history}:\n{run.output}"
        waited = {name for name in self.generated.dependents if before.get(name) == "skipped"}
        for id in ("modes/workers", "modes/commands"):
            found = statuses(run.job_folder(id) / "junit.xml")
            assert found == {name: self.expected[name] for name in found}, context
            assert {name for name, status in before.items() if status == "failed"} <= found.keys(), context
            assert {name for name in waited if self.expected[name] != "skipped"} <= found.keys(), context
            assert (run.outcomes[id] == "failed") == ("failed" in found.values()), context
        assert run.code == int("failed" in found.values()), context


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_lanes_agrees_with_plain_pytest(project, seed):
    comparison = Comparison(project, seed)
    comparison.ask_pytest()
    comparison.compare_shards()
    comparison.compare_modes()
    # The project starts with a broken prerequisite. Once it is repaired, the next edit meets a cached pass.
    for change in (comparison.generated.repair, comparison.generated.edit, comparison.generated.edit):
        before, was_red = comparison.expected, comparison.red
        comparison.history.append(change())
        comparison.ask_pytest()
        if was_red:
            comparison.compare_failed(before)
        comparison.compare_modes()
        if not comparison.red:  # A cache that never hit would agree too.
            assert comparison.start("run", "modes/cache", expect=0).outcomes == {"modes/cache": "cached"}
    comparison.compare_shards()
