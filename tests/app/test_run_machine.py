"""`lanes run --machine` and the merge of its runs, each in a clone of its own and without a CI server."""

import json
import shutil
import sys
from collections import Counter

import pytest

from lanes.config.load import load
from lanes.pipeline.layout import lay_out
from tests.support import Project

# This program is `lanes`, told that it runs on the given system.
AS_SYSTEM = "import sys, lanes.system; lanes.system.OS = {!r}; from lanes.cli import console; sys.exit(console())"


class Pipeline:
    def __init__(self, project, folder):
        self._project, self._folder = project, folder
        self.parts = folder / "parts"
        self._env = {"TALLY": folder / "tally", "CI": "true"}

    def commit(self, config):
        self._project.write("lanes.yaml", config)
        self._project.commit()
        self.layout = lay_out(load(self._project.root))

    def clone(self):
        self._project.git("clone", "-q", ".", clone := self._folder / f"clone-{len(list(self._folder.iterdir()))}")
        return Project(clone)

    def run(self, machine_id, **env):
        system = self.layout.machine(machine_id).system
        arguments = ["--machine", machine_id, "--received", self.parts, "--out", self.parts / machine_id]
        program = (sys.executable, "-P", "-c", AS_SYSTEM.format(system))
        return self.clone().run(*arguments, env=self._env | env | {"SYSTEM": system}, program=program)

    def run_all(self, **env):
        for group in self.layout.groups:
            for machine in group.machines:
                self.run(machine.id, **env)

    def edit(self, machine_id, change):
        path = self.parts / machine_id / "result.json"
        change(result := json.loads(path.read_text()))
        path.write_text(json.dumps(result))

    def merge(self, *arguments, expect):
        out = self._folder / "merged"
        return self.clone().lanes(
            "merge", self.parts, "--out", out, "--finish", *arguments, env=self._env, expect=expect
        )

    @property
    def tally(self):
        return Counter(self._env["TALLY"].read_text().split())


@pytest.fixture
def pipeline(project, tmp_path):
    (tmp_path / "pipeline").mkdir()
    return Pipeline(project, tmp_path / "pipeline")


CHAIN = """
    lanes:
      build:
        jobs:
          wheel: {run: 'echo wheel >> $TALLY; echo plain > app.whl; test -z "$BREAK"', artifacts: app.whl}
          by-hand: {run: date, opt_in: true}
      sign:
        jobs:
          key: {run: echo key >> $TALLY; echo key > key.txt, artifacts: key.txt}
          sign: {run: echo sign >> $TALLY; echo signed >> app.whl, needs: [build/wheel, key], artifacts: app.whl}
      check:
        jobs:
          install: {run: echo install >> $TALLY; grep signed app.whl; cat key.txt, needs: sign/sign}
          clean: {run: echo clean >> $TALLY, after: build/wheel}
          optional: {run: date, needs: build/by-hand}
"""


def test_a_job_finds_the_artifacts_of_earlier_machines_as_it_would_in_one_checkout(pipeline):
    pipeline.commit(CHAIN)
    pipeline.run_all()
    merge = pipeline.merge(expect=0)
    assert pipeline.tally == Counter(["wheel", "key", "sign", "install", "clean"])
    assert {id for id, outcome in merge.outcomes.items() if outcome != "passed"} == {"build/by-hand", "check/optional"}
    own_run = json.loads((pipeline.parts / "sign-linux/result.json").read_text())
    assert [job["id"] for job in own_run["jobs"]] == ["sign/key", "sign/sign"]


def test_a_failure_blocks_only_the_jobs_that_need_it(pipeline):
    pipeline.commit(CHAIN)
    pipeline.run_all(BREAK="1")
    outcomes = pipeline.merge(expect=1).outcomes
    assert [outcomes[id] for id in ("sign/key", "sign/sign", "check/install", "check/clean")] == [
        *("passed", "blocked", "blocked", "passed")
    ]


def test_no_job_starts_on_results_that_are_missing_or_changed(pipeline, project):
    pipeline.commit(CHAIN)
    assert "there is no result from build (linux)" in pipeline.run("sign-linux").stderr
    assert "--received DIR" in project.run("--machine", "sign-linux", expect=2).stderr
    assert "cannot go with --shard" in project.run("--machine", "build-linux", "--shard=1/2", expect=2).stderr
    assert "'build-linux'" in project.run("--machine", "build", expect=2).stderr

    pipeline.run("build-linux")
    (pipeline.parts / "build-linux/jobs/build-wheel/artifacts/app.whl").write_text("another\n")
    run = pipeline.run("sign-linux")
    assert (run.code, run.outcomes["sign/sign"]) == (1, "error")

    project.commit()
    assert "is of the commit" in pipeline.run("sign-linux").stderr
    assert pipeline.tally["sign"] == 0


def test_the_merge_takes_the_machines_from_its_own_checkout(pipeline):
    pipeline.commit(
        """
        lanes:
          main: {jobs: {a: {run: date}}}
          added: {ci: {teamcity: {triggers: {schedule: 0 3 * * *}}}, jobs: {a: {run: date}}}
        """
    )
    pipeline.run("main-linux")
    pipeline.merge("--trigger=teamcity:push", expect=0)
    pipeline.merge("--lane=main", expect=0)
    for arguments in ([], ["--trigger=github:push"], ["--trigger=teamcity:manual"]):
        assert "no result from added (linux)" in pipeline.merge(*arguments, expect=1).output
    assert "starts no lane" in pipeline.merge("--trigger=github:tag", expect=2).stderr

    pipeline.edit("main-linux", lambda run: run["scope"].update(layout="other"))
    assert "computed other machines" in pipeline.merge("--lane=main", expect=1).output
    shutil.rmtree(pipeline.parts / "main-linux")
    pipeline.merge("--trigger=teamcity:push", expect=1)


def test_a_job_on_one_system_gets_the_artifacts_of_each_system(pipeline):
    pipeline.commit(
        """
        lanes:
          wheels:
            ci: {os: [linux, macos]}
            jobs:
              build: {run: date > app.whl, artifacts: app.whl}
              list: {run: 'ls "$LANES_NEEDS"/build/{linux,macos}/app.whl', after: build}
          release:
            jobs: {upload: {run: 'ls "$LANES_NEEDS"/build/{linux,macos}/app.whl', needs: wheels/build}}
        """
    )
    pipeline.run_all()
    ids = ["wheels/build@linux", "wheels/build@macos", "release/upload", "wheels/list"]
    assert pipeline.merge(expect=0).outcomes == dict.fromkeys(ids, "passed")


def test_shards_repeat_only_the_jobs_that_prepare_a_machine(pipeline, project):
    project.write("test_many.py", "".join(f"def test_{number}(): open('installed')\n" for number in range(4)))
    pipeline.commit(
        """
        lanes:
          main:
            shards: 2
            ci: {on_every_machine: install}
            jobs:
              install: {run: echo install >> $TALLY; touch installed}
              unit: {run: [pytest], suite: pytest, needs: install}
              generate: {run: echo generate >> $TALLY; touch generated}
              lint: {run: echo lint >> $TALLY; cat generated, needs: generate}
              types: {run: echo types >> $TALLY; cat generated, needs: generate}
              deploy: {run: echo deploy >> $TALLY; cat installed, needs: [unit, install]}
          staging:
            ci: {github: {environment: staging}}
            jobs: {deploy: {run: echo staging >> $TALLY, needs: main/unit}}
        """
    )
    pipeline.run_all()
    assert pipeline.merge(expect=0).result["tests"]["passed"] == 4
    assert pipeline.tally == Counter(["generate", "lint", "types", "deploy", "staging", *["install"] * 3])

    (pipeline.parts / "main-linux-2of2/jobs/main-unit/suite.json").unlink()
    assert "cannot be audited" in pipeline.run("staging-linux").stderr
    assert pipeline.tally["staging"] == 1


NOXFILE = """
    import os, sys, nox

    nox.options.default_venv_backend = "none"

    def count(name):
        with open(os.environ["TALLY"], "a") as tally:
            print(name, file=tally)

    @nox.session
    def generate(session):
        count("generate")
        open("generated", "w").close()

    @nox.session(requires=["generate"])
    @nox.parametrize("word", ["one", "two"])
    def tests(session, word):
        count(word)
        os.stat("generated")
        open("private.txt", "w").close()
        name = "".join([".cover", "age"])
        session.run(sys.executable, "-m", "coverage", "run", "app.py", word, env={"COVERAGE_FILE": name})
        session.notify("report")

    @nox.session
    def report(session):
        count("report")
        session.run(sys.executable, "-m", "coverage", "combine")
        session.run(sys.executable, "-m", "coverage", "report", "--fail-under=100")
"""


def test_nox_sessions_get_required_files_and_the_coverage_data_of_every_machine(pipeline, project):
    project.write("noxfile.py", NOXFILE)
    project.write("app.py", "import sys\nif sys.argv[1] == 'one':\n    print(1)\nelse:\n    print(2)\n")
    project.write(".coveragerc", "[run]\nrelative_files = true\n")
    pipeline.commit("lanes: {main: {ci: {spread: job}, jobs: {tests: {nox: tests}}}}")
    assert len(pipeline.layout.machines) == 2
    pipeline.run_all()
    merge = pipeline.merge(expect=0)
    assert merge.outcomes["main/report"] == "passed"
    assert {file["path"] for job in merge.result["jobs"] for file in job["artifacts"]} == {".coverage"}
    assert "left out" not in merge.output
    assert pipeline.tally == Counter(["generate", "generate", "one", "two", "report"])


@pytest.mark.parametrize(("skipped", "exit_code"), [("one", 0), ("one two", 1)])
def test_a_lane_is_red_only_if_its_suites_skip_themselves_on_every_machine(pipeline, project, skipped, exit_code):
    project.write(
        "noxfile.py",
        f"""
        import nox

        @nox.session(venv_backend="none")
        @nox.parametrize("word", ["one", "two"])
        def tests(session, word):
            if word in {skipped!r}:
                session.skip()
            session.run("pytest")
        """,
    )
    project.write("test_one.py", "def test_one(): pass\n")
    pipeline.commit("lanes: {main: {ci: {spread: job}, jobs: {tests: {nox: tests, suite: pytest}}}}")
    pipeline.run_all()
    assert ("No test ran" in pipeline.merge(expect=exit_code).output) == bool(exit_code)


def test_a_matrix_from_a_command_is_handed_over_cell_by_cell(pipeline):
    pipeline.commit(
        """
        lanes:
          build:
            jobs: {wheel: {matrix: {v: {from: seq 2}}, run: echo $MATRIX_V > $MATRIX_V.whl, artifacts: "*.whl"}}
          check:
            jobs:
              install: {matrix: {v: [1, 2]}, needs: build/wheel, run: 'grep $MATRIX_V "$LANES_NEEDS"/wheel/*.whl'}
        """
    )
    pipeline.run_all()
    assert list(pipeline.merge(expect=0).outcomes.values()) == ["passed"] * 4


@pytest.mark.parametrize(("broken", "outcome"), [("", "passed"), ("macos", "blocked")])
def test_a_job_needs_the_cells_that_the_command_printed_on_each_system(pipeline, broken, outcome):
    pipeline.commit(
        """
        lanes:
          wheels:
            ci: {os: [linux, macos]}
            jobs:
              build:
                matrix: {id: {from: echo $SYSTEM}}
                run: touch $MATRIX_ID.whl; test $MATRIX_ID != "$BROKEN"
                artifacts: "*.whl"
          release:
            jobs: {upload: {run: ls linux.whl macos.whl, needs: wheels/build}}
        """
    )
    pipeline.run_all(BROKEN=broken)
    assert pipeline.merge(expect=int(bool(broken))).outcomes["release/upload"] == outcome


def test_a_release_is_skipped_if_the_build_of_one_system_was(pipeline, project):
    noxfile = """
        import os, nox

        @nox.session(venv_backend="none")
        def probe(session):
            if os.environ["SYSTEM"] == "macos":
                session.skip()
    """
    project.write("noxfile.py", noxfile)
    pipeline.commit(
        """
        lanes:
          wheels:
            ci: {os: [linux, macos]}
            jobs: {probe: {nox: probe}, build: {run: touch $SYSTEM.whl, needs: probe, artifacts: "*.whl"}}
          release:
            jobs: {upload: {run: date, needs: wheels/build}}
        """
    )
    pipeline.run_all()
    outcomes = pipeline.merge(expect=0).outcomes
    assert (outcomes["wheels/build@macos"], outcomes["release/upload"]) == ("skipped", "skipped")


def test_a_job_keeps_its_own_systems_file_beside_a_job_that_gets_those_of_all(pipeline):
    pipeline.commit(
        """
        lanes:
          build:
            ci: {os: [linux, macos]}
            jobs: {app: {run: echo $SYSTEM > app.bin; touch $SYSTEM.bin, artifacts: "*.bin"}}
          check:
            ci: {os: [linux, macos]}
            jobs:
              own: {run: grep $SYSTEM app.bin, needs: build/app}
              all: {run: 'grep macos "$LANES_NEEDS/app/macos/app.bin"; ls macos.bin', needs: build/app, os: linux}
        """
    )
    pipeline.run_all()
    assert set(pipeline.merge(expect=0).outcomes.values()) == {"passed"}


def test_jobs_that_a_preparation_connects_share_a_shard_and_one_that_nothing_needs_still_runs(pipeline):
    pipeline.commit(
        """
        lanes:
          main:
            shards: 2
            ci: {on_every_machine: [install, login]}
            jobs:
              build: {run: echo build >> $TALLY}
              install: {run: echo install >> $TALLY, needs: build}
              check: {run: echo check >> $TALLY, needs: install}
              login: {run: echo login >> $TALLY}
              live: {run: echo live >> $TALLY, needs: login, opt_in: LIVE}
        """
    )
    pipeline.run_all()
    pipeline.merge(expect=0)
    assert pipeline.tally == Counter(["build", "install", "check", "login"])


def test_a_session_that_is_switched_off_needs_none_of_those_that_it_requires(pipeline, project):
    project.write("noxfile.py", NOXFILE)
    pipeline.commit("lanes: {main: {jobs: {tests: {nox: tests, opt_in: LIVE}, lint: {run: date}}}}")
    pipeline.run_all()
    assert pipeline.merge(expect=0).outcomes["main/lint"] == "passed"


def test_an_empty_shard_does_not_hide_that_a_suite_skipped_itself(pipeline, project):
    project.write("noxfile.py", "import nox\n@nox.session(venv_backend='none')\ndef tests(session): session.skip()\n")
    project.write("one.test", "")
    pipeline.commit(
        """
        suites: {scripts: {files: "*.test"}}
        lanes: {main: {shards: 2, jobs: {tests: {nox: tests, suite: scripts}}}}
        """
    )
    pipeline.run_all()
    assert "No test ran" in pipeline.merge(expect=1).output


@pytest.mark.parametrize(("nightly", "exit_code"), [("date", 1), ("pytest --cov", 0)])
def test_a_threshold_without_data_is_excused_only_by_a_measuring_lane_that_was_not_due(pipeline, nightly, exit_code):
    pipeline.commit(
        f"""
        coverage: {{fail_under: 100}}
        lanes:
          main: {{jobs: {{a: {{run: date}}}}}}
          nightly: {{ci: {{github: {{triggers: []}}}}, jobs: {{a: {{run: {nightly}}}}}}}
        """
    )
    pipeline.run("main-linux")
    pipeline.merge("--trigger=github:push", expect=exit_code)


def test_an_artifact_with_the_longest_name_travels_past_a_matrix_from_a_command(pipeline):
    pipeline.commit(
        f"""
        lanes:
          first: {{jobs: {{a: {{run: touch {"n" * 255}, artifacts: "n*"}}}}}}
          second: {{jobs: {{a: {{run: date, needs: first/a, matrix: {{v: {{from: seq 2}}}}}}}}}}
          third: {{jobs: {{a: {{run: date, needs: second/a}}}}}}
          fourth: {{jobs: {{a: {{run: ls {"n" * 255}, needs: third/a}}}}}}
        """
    )
    pipeline.run_all()
    pipeline.merge(expect=0)


def test_repeated_jobs_run_on_machines_and_at_the_merge(pipeline):
    pipeline.commit("""
        lanes:
          build:
            jobs:
              make: {repeat: 2, cache: true, run: echo make >> $TALLY; echo $LANES_TRIAL > out, artifacts: out}
          main:
            ci: {spread: [n]}
            jobs:
              use:
                matrix: {n: [a, b]}
                repeat: 3
                pass_rate: 0.6
                needs: build/make
                run: echo use >> $TALLY; grep -v $LANES_TRIAL out
              last: {repeat: 2, after: use, run: echo last >> $TALLY}
        """)
    pipeline.run_all()
    merge = pipeline.merge(expect=0)
    assert pipeline.tally == {"make": 2, "use": 6, "last": 2}
    assert [job["trials"]["passed"] for job in merge.result["jobs"]] == [2, 2, 2, 2]
    for job in merge.result["jobs"]:
        assert all((merge.folder / trial["dir"] / "output.log").exists() for trial in job["trial_results"])
