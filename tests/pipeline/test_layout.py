import json
import random
from collections import Counter

import pytest

from lanes.config.load import load
from lanes.errors import UsageError
from lanes.pipeline.layout import lay_out
from lanes.pipeline.placement import awaited_systems
from lanes.pipeline.triggers import lane_triggers


def layout_of(project, config):
    project.write("lanes.yaml", config)
    return lay_out(load(project.root))


def jobs_by_machine(layout):
    return {machine.name: [job.name for job in machine.jobs] for machine in layout.machines.values()}


def sources(layout):
    return {machine.id: machine.sources for machine in layout.machines.values() if machine.sources}


def test_the_pythons_of_nox_tox_and_the_key_each_get_a_machine(project):
    project.write(
        "noxfile.py",
        """
        import nox

        @nox.session(python=["3.12", "pypy3.11"])
        def tests(session): ...
        """,
    )
    project.write("tox.ini", "[tox]\nenv_list = py312, py313\n")
    config = """
        lanes:
          main:
            jobs:
              tests: {nox: tests}
              old: {tox: py313}
              smoke: {python: [py312, 3.13t], run: date}
              image: {python: 3.9, container: python, run: date}
              lint: {run: date}
    """
    layout = layout_of(project, config)
    assert {machine.name: machine.pythons for machine in layout.machines.values()} == {
        "main (linux, Python 3.12)": ["3.12"],
        "main (linux, PyPy 3.11)": ["pypy3.11"],
        "main (linux, Python 3.13)": ["3.13"],
        "main (linux, Python 3.13t)": ["3.13t"],
        "main (linux, Python 3.9)": [],
        "main: lint (linux)": [],
    }
    assert jobs_by_machine(layout)["main (linux, Python 3.12)"] == ["tests-3.12", "smoke[python=py312]"]


@pytest.mark.parametrize(
    ("ci", "names"),
    [
        ("{spread: []}", ["main (linux)"]),
        ("{spread: db}", ["main (linux, db=pg)", "main (linux, db=my)"]),
        (
            "{spread: [db, python], os: [linux, macos], exclude: [{os: macos, db: pg}, {os: linux, python: py313}]}",
            None,
        ),
        (
            "{os: [linux, macos], exclude: {os: macos, python: py313}}",
            ["main (linux, Python 3.12)", "main (linux, Python 3.13)", "main (macos, Python 3.12)"],
        ),
    ],
)
def test_spread_and_exclude_choose_the_machines(project, ci, names):
    config = (
        f"lanes: {{main: {{ci: {ci}, jobs: {{a: {{run: date, python: [3.12, 3.13], matrix: {{db: [pg, my]}}}}}}}}}}"
    )
    if names is None:
        with pytest.raises(UsageError, match=r"leaves no machine for main/a\[.*3.13"):
            layout_of(project, config)
    else:
        assert list(jobs_by_machine(layout_of(project, config))) == names


def test_a_build_on_one_system_goes_to_all_and_a_release_gets_the_builds_of_all(project):
    config = """
        lanes:
          main:
            ci: {os: [linux, macos]}
            jobs:
              sdist: {run: date, os: linux, artifacts: dist}
              wheel: {run: date, needs: sdist, artifacts: wheels}
              test: {run: date, needs: wheel}
          release:
            jobs: {upload: {run: date, needs: main/test}}
    """
    layout = layout_of(project, config)
    builders = ["main-linux-sdist", "main-linux-wheel-test", "main-macos"]
    assert sources(layout) == {builders[1]: builders[:1], builders[2]: builders[:1], "release-linux": builders}
    assert {group.id: group.needs for group in layout.groups} == {
        "main": [],
        "main_2": ["main"],
        "release": ["main", "main_2"],
    }


AFTER = """
    lanes:
      main:
        ci: {os: [linux, macos]}
        jobs:
          clean: {run: date}
          unit: {python: [3.12, 3.13], run: date, after: clean, artifacts: out}
          log: {python: [3.12, 3.13], run: date, after: unit}
          report: {python: 3.13, run: ls $LANES_NEEDS, after: [unit]}
          notify: {run: date, needs: report, os: linux}
          everywhere: {run: date, after: unit, os: [linux, macos]}
      one:
        jobs:
          first: {run: date}
          second: {run: date, after: first}
      other:
        jobs: {summary: {run: date, after: one/second}}
      deploy:
        ci: {github: {environment: live}}
        jobs: {push: {run: date, after: one/second}}
"""


def test_only_a_job_that_gathers_the_results_of_other_machines_waits_for_the_merge(project):
    layout = layout_of(project, AFTER)
    assert sorted(layout.placement.deferred) == ["main/notify", "main/report", "other/summary"]
    machines = jobs_by_machine(layout)
    assert machines["main (macos, Python 3.12)"] == ["unit[python=3.12]", "log[python=3.12]"]
    assert machines["one (linux)"] == ["first", "second"]
    assert sources(layout)["deploy-linux"] == ["one-linux"]
    assert sources(layout)["main-macos-everywhere"] == ["main-macos-3.12", "main-macos-3.13"]


@pytest.mark.parametrize(
    "ci",
    [
        "{github: {setup: pip install old}}",
        "{github: {runs_on: {linux: gpu}}}",
        "{github: {env: {MODE: nightly}}}",
        "{teamcity: {agents: {linux: {env.POOL: gpu}}}}",
        "{timeout: 10m}",
    ],
)
def test_a_gathering_job_keeps_the_machine_that_its_lane_describes(project, ci):
    config = f"""
        lanes:
          main: {{ci: {{os: [linux, macos]}}, jobs: {{unit: {{run: pytest}}}}}}
          report: {{ci: {ci}, jobs: {{sum: {{run: date, after: main/unit}}}}}}
    """
    layout = layout_of(project, config)
    assert (layout.placement.deferred, sources(layout)) == ([], {"report-linux": ["main-linux", "main-macos"]})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("{run: date}", "run: make test"),
        ("{run: date, artifacts: out}", "run: make test"),
        ("{run: pytest}", "run: make test"),
        ("{run: date, artifacts: out}", "run: pytest"),
        ("{run: date, artifacts: out}", "run: make test, junit: out.xml"),
    ],
)
def test_after_takes_no_system_away_from_tests(project, first, second):
    config = f"lanes: {{main: {{ci: {{os: [linux, macos]}}, jobs: {{a: {first}, b: {{{second}, after: a}}}}}}}}"
    assert jobs_by_machine(layout_of(project, config)) == {"main (linux)": ["a", "b"], "main (macos)": ["a", "b"]}


def test_a_check_for_each_python_keeps_its_machines_after_shards_and_after_a_matrix_without_outputs(project):
    config = """
        lanes:
          sharded: {shards: 2, jobs: {unit: {run: [pytest], suite: pytest}}}
          main:
            ci: {os: [linux, macos]}
            jobs:
              smoke: {python: [3.12, 3.13], run: date, needs: sharded/unit}
              check: {run: make check, after: smoke}
    """
    assert {job.systems for job in layout_of(project, config).jobs.values() if job.lane == "main"} == {
        ("linux", "macos")
    }


def test_a_job_that_follows_another_lane_stays_with_the_job_that_prepares_its_machine(project):
    config = """
        lanes:
          build: {jobs: {wheel: {run: date, artifacts: dist}}}
          main: {jobs: {install: {run: npm ci}, e2e: {run: npm test, needs: install, after: build/wheel}}}
    """
    assert jobs_by_machine(layout_of(project, config))["main (linux)"] == ["install", "e2e"]


def test_toxs_coverage_environments_follow_every_machine_and_delay_none(project):
    ini = (
        "[testenv:combine]\nbase_python = 3.13\ndepends = py*\ncommands = coverage combine\n"
        "[testenv:report]\nbase_python = 3.13\ndepends = combine\ncommands = coverage report"
    )
    project.write("tox.ini", f"[tox]\nenv_list = py312, py313\n[testenv:py{{312,313}}]\ncommands = pytest\n{ini}")
    jobs = ", ".join(f"{name}: {{tox: {name}}}" for name in ("py312", "py313", "combine", "report"))
    layout = layout_of(project, f"lanes: {{main: {{ci: {{os: [linux, macos]}}, jobs: {{{jobs}}}}}}}")
    assert (layout.placement.deferred, sources(layout)) == (["main/combine", "main/report"], {})


def test_a_job_of_a_lane_that_is_not_due_starts_without_the_rest_of_that_lane(project):
    config = """
        lanes:
          nightly:
            ci: {github: {triggers: {schedule: 0 3 * * *}}}
            jobs: {wheel: {run: date}, slow: {run: date}}
          main:
            jobs: {test: {run: date, needs: nightly/wheel}}
    """
    layout = layout_of(project, config)
    assert [machine.name for machine in layout.machines_for(["main"])] == ["nightly: wheel (linux)", "main (linux)"]
    assert len(layout.machines_for(["nightly"])) == 2


def test_a_matrix_from_a_command_stays_on_one_machine_and_the_command_does_not_run(project):
    config = "lanes: {main: {jobs: {a: {run: date, python: [3.12, 3.13], matrix: {v: {from: exit 1}}}}}}"
    [machine] = layout_of(project, config).machines.values()
    assert machine.pythons == ["3.12", "3.13"]


@pytest.mark.parametrize(
    ("ci", "message"),
    [
        ("{spread: dv}", "no such matrix axis.*db, job"),
        ("{exclude: {system: linux}}", "'system' in 'ci.exclude'"),
        ("{on_every_machine: instal}", "'install'"),
        ("{os: macos, github: {container: alpine}}", "only on Linux"),
    ],
)
def test_a_name_that_the_lane_lacks_is_refused(project, ci, message):
    with pytest.raises(UsageError, match=message):
        layout_of(project, f"lanes: {{main: {{ci: {ci}, jobs: {{install: {{run: date, matrix: {{db: [a, b]}}}}}}}}}}")


def random_config(chance):
    lanes = {}
    for name in "abc":
        ci = {"os": chance.choice([["linux"], ["macos"], ["linux", "macos"]]), "on_every_machine": []}
        ci["spread"] = chance.choice([["python"], ["python"], ["job"], []])
        if chance.random() < 0.3:
            ci["github"] = {"triggers": chance.sample(["push", "pull_request"], 1)}
        lanes[name] = {"ci": ci, "shards": chance.choice([1, 1, 3]), "jobs": {}}
    earlier = []
    for number in range(chance.randint(2, 9)):
        lane = chance.choice("abc")
        job = {"run": "date"}
        for key, value in {"python": ["3.12", "3.13"], "suite": "pytest", "artifacts": "out"}.items():
            if chance.random() < 0.3:
                job[key] = value
        if chance.random() < 0.2:
            job["os"] = chance.choice(lanes[lane]["ci"]["os"])
        elif "suite" not in job and chance.random() < 0.15:
            lanes[lane]["ci"]["on_every_machine"].append(f"j{number}")
        for other in chance.sample(earlier, min(len(earlier), chance.randint(0, 2))):
            job.setdefault(chance.choice(["needs", "after"]), []).append(other)
        lanes[lane]["jobs"][f"j{number}"] = job
        earlier.append(f"{lane}/j{number}")
    return json.dumps({"lanes": {name: lane for name, lane in lanes.items() if lane["jobs"]}})


def test_every_job_has_one_place_and_gets_what_it_waits_for_in_any_config(project):
    for seed in range(300):
        project.write("lanes.yaml", random_config(random.Random(seed)))
        layout = lay_out(config := load(project.root))
        placement = layout.placement
        first_shards = [machine for machine in layout.machines.values() if (machine.shard or (1,))[0] == 1]
        places = Counter((job.id, machine.system) for machine in first_shards for job in machine.jobs)
        for job in layout.jobs.values():
            if job.id not in placement.preparations:
                expected = 0 if job.id in placement.deferred else 1
                assert [places[job.id, system] for system in job.systems] == [expected] * len(job.systems), seed
        started = set()
        for group in layout.groups:
            for machine in group.machines:
                assert started.issuperset(machine.sources), seed
                given = [machine, *map(layout.machine, machine.sources)]
                results = {(job.id, other.system) for other in given for job in other.jobs}
                for job in machine.jobs:
                    for awaited in map(layout.jobs.get, placement.awaited(job.id)):
                        if job.id not in placement.preparations:
                            systems = awaited_systems(job, machine.system, awaited)
                            assert {(awaited.id, system) for system in systems} <= results, seed
            started.update(machine.id for machine in group.machines)
        for event in ("push", "pull_request", "merge_group"):
            lanes = {lane for lane in layout.lanes if event in lane_triggers(config, lane, "github")}
            started_by_server = [machine for machine in layout.machines.values() if lanes & set(machine.started_by)]
            assert layout.machines_for(lanes) == started_by_server, seed
        for lane in layout.lanes:
            due = layout.machines_for([lane])
            ran = {job.id for machine in due for job in machine.jobs}
            ran |= {job.id for job in layout.merge_jobs_for([lane])}
            assert ran >= {job.id for job in layout.jobs.values() if lane in job.planned_by}, seed
