"""Nox's `requires` and `session.notify` as edges between jobs."""

import json
import random
import textwrap

import pytest

from lanes.system import OS
from tests.support import NOX

HEADER = """
import os, sys, nox

nox.options.default_venv_backend = "none"

def note(session, *more):
    with open(os.environ["ORDER"], "a") as file:
        print(session.name, *session.posargs, *more, file=file)

def pytest(session):
    session.run(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
"""
BUILD_TEST_REPORT = """
    @nox.session(default=False)
    def build(session):
        note(session)
        open("built", "w").close()

    @nox.session(requires=["build"])
    @nox.parametrize("n", [1, 2, 3])
    def tests(session, n):
        assert os.path.exists("built")
        note(session)
        session.notify("report", ["--from", str(n)])

    @nox.session(default=False)
    def report(session):
        note(session)
        assert not os.path.exists("broken")
    """
TESTS = ["tests(n=1)", "tests(n=2)", "tests(n=3)"]


class NoxProject:
    def __init__(self, project):
        self.project = project
        self._order = project.root.parent / "order"
        self.env = {"ORDER": self._order, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def write(self, sessions, jobs):
        self.project.write("noxfile.py", HEADER + textwrap.dedent(sessions))
        self.project.jobs(jobs)

    def run(self, *args, expect=0):
        return self.project.run(*args, expect=expect, env=self.env)

    def order(self):
        """The sessions that have run since the last call."""
        lines = self._order.read_text().splitlines() if self._order.exists() else []
        self._order.unlink(missing_ok=True)
        return lines


@pytest.fixture
def nox(project):
    return NoxProject(project)


def test_a_required_and_a_notified_session_each_run_once_as_a_job(nox):
    nox.write(BUILD_TEST_REPORT, "tests: {nox: tests}")
    run = nox.run("-j", "3")
    first, *middle, last = nox.order()
    assert (first, sorted(middle), last) == ("build", TESTS, "report --from 1")
    assert run.outcomes == {f"main/{name}": "passed" for name in ["build", *TESTS, "report"]}

    nox.run("main/tests(n=2)")
    assert nox.order() == ["build", "tests(n=2)", "report --from 2"]
    nox.run("main/report")
    assert nox.order() == ["report"]


def test_failed_runs_a_notified_job_again_with_its_posargs(nox):
    nox.write(BUILD_TEST_REPORT, "tests: {nox: tests}")
    nox.project.write("broken", "")
    assert nox.run(expect=1).job("main/report")["rerun"] == "lanes run main/report -- --from 1"
    nox.order()
    nox.run("--failed", expect=1)
    (nox.project / "broken").unlink()
    nox.run("--failed")
    assert nox.order() == ["report --from 1"] * 2


def test_a_notified_session_that_is_a_job_runs_last_and_keeps_its_own_arguments(nox):
    nox.write(BUILD_TEST_REPORT, "summary: {nox: report, args: [own]}\nunit: {nox: tests}\nmake: {nox: build}")
    run = nox.run("-j", "4")
    order = nox.order()
    assert (order[0], order[-1], len(order), len(run.outcomes)) == ("build", "report own", 5, 5)
    assert nox.run("main/unit(n=3)").outcomes["main/summary"] == "passed"
    assert nox.order()[-1] == "report --from 3"


def test_the_merge_runs_a_notified_session_and_the_pipeline_knows_it(nox):
    nox.write(BUILD_TEST_REPORT, "tests: {nox: tests}")
    for shard in (1, 2):
        nox.run("--shard", f"{shard}/2", "--out", f"../part{shard}")
    assert sorted(nox.order()) == ["build", "build", *TESTS]
    merge = ("merge", "../part1", "../part2", "--out", "../all")
    assert "main/report" in nox.project.lanes(*merge, expect=1).output
    assert nox.project.lanes(*merge, "--finish", expect=0, env=nox.env).outcomes["main/report"] == "passed"
    assert nox.order() == ["report --from 1"]

    config = nox.project / "lanes.yaml"
    config.write_text(config.read_text().replace("    jobs:", "    shards: 2\n    jobs:"))
    nox.project.commit()
    nox.project.lanes("ci", "github", expect=0)
    assert "--finish" in "".join(path.read_text() for path in (nox.project / ".github/workflows").iterdir())


def test_a_cached_notifier_still_notifies(nox):
    sessions = """
        @nox.session
        def tests(session):
            note(session)
            session.notify("report", ["x"])

        @nox.session
        def report(session):
            note(session)
        """
    nox.write(sessions, "tests: {nox: tests, cache: true}\nreport: {nox: report}")
    nox.project.write(".gitignore", "__pycache__\n.lanes\n")
    nox.project.commit()
    nox.run("main/tests")
    assert nox.run("main/tests").outcomes == {"main/tests": "cached", "main/report": "passed"}
    assert nox.order() == ["tests", "report x", "report x"]


def test_a_session_that_is_not_notified_does_not_run_and_neither_does_what_it_requires(nox):
    sessions = """
        @nox.session
        def tests(session):
            if session.posargs:
                session.notify("publish")
                session.error("too late")

        @nox.session(requires=["build"])
        def publish(session):
            note(session)

        @nox.session
        def build(session):
            note(session)
        """
    nox.write(sessions, "tests: {nox: tests}")
    run = nox.run()
    assert (nox.order(), run.job("main/publish")["skipped_for"]) == ([], "not_notified")
    assert nox.run("--", "go", expect=1).outcomes["main/publish"] == "passed"
    assert nox.order() == ["build go", "publish go"]


def test_a_required_session_that_skips_lets_the_job_run_and_one_that_fails_blocks_it(nox):
    sessions = """
        @nox.session
        @nox.parametrize("how", ["skip", "error"], ids=["skip", "error"])
        def prepare(session, how):
            note(session, os.environ["SHARED"], os.environ.get("OWN"))
            getattr(session, how)("no")

        @nox.session(requires=["prepare(skip)"])
        def runs(session): ...

        @nox.session(requires=["prepare"])
        def waits(session): ...
        """
    nox.write(sessions, "runs: {nox: runs, env: {SHARED: s, OWN: a}}\nwaits: {nox: waits, env: {SHARED: s, OWN: b}}")
    run = nox.run(expect=1)
    assert (run.outcomes["main/runs"], run.outcomes["main/waits"]) == ("passed", "blocked")
    assert sorted(nox.order()) == ["prepare(error) s b", "prepare(skip) s None"]


def test_a_required_job_that_the_config_skips_does_not_take_the_tests_with_it(nox):
    nox.write(
        BUILD_TEST_REPORT, "build: {nox: build, secrets: [{name: ABSENT, if_missing: skip}]}\nt: {nox: tests(n=1)}"
    )
    nox.run()
    assert nox.order() == ["build", "tests(n=1)", "report --from 1"]


@pytest.mark.parametrize("workspace", ["checkout", "copy"])
def test_workers_do_not_repeat_related_sessions_and_a_copy_gets_their_files(nox, workspace):
    sessions = """
        @nox.session
        def build(session):
            note(session)
            open("built", "w").close()

        @nox.session(requires=["build"])
        def tests(session):
            assert os.path.exists("built")
            session.notify("report")
            pytest(session)
            open(f"data{os.environ['LANES_WORKER']}", "w").close()

        @nox.session
        def report(session):
            note(session, *sorted(name for name in os.listdir() if name.startswith("data")))
            session.error("too low")
        """
    nox.write(sessions, f"tests: {{nox: tests, suite: pytest, workers: 2, workspace: {workspace}}}")
    nox.project.write("test_it.py", "def test_a(): ...\ndef test_b(): ...")
    run = nox.run(expect=1)
    assert nox.order() == ["build", "report data1 data2"]
    assert run.result["tests"]["passed"] == 2
    assert "session report aborted: too low" in run.output
    assert len(run.outcomes) == (3 if workspace == "checkout" else 1)


def test_a_retry_repeats_neither_the_required_nor_the_notified_session(nox):
    sessions = BUILD_TEST_REPORT.replace("str(n)])", 'str(n)]); assert os.environ["LANES_ATTEMPT"] == "2"')
    nox.write(sessions, "t: {nox: tests(n=1), retries: 1}")
    assert nox.run().outcomes["main/t"] == "flaky"
    assert nox.order() == ["build", "tests(n=1)", "tests(n=1)", "report --from 1"]


def test_a_notification_that_the_code_does_not_show_runs_once_all_the_same(nox):
    sessions = BUILD_TEST_REPORT.replace("session.notify(", "getattr(session, 'no' + 'tify')(")
    nox.write(sessions, "tests: {nox: tests}")
    nox.project.write("broken", "")
    assert "session report failed" in nox.run("-j", "3", expect=1).output
    assert [line.split()[0] for line in nox.order()].count("report") == 1


def test_a_retry_that_does_not_notify_again_does_not_clear_the_notified_sessions_failure(nox):
    sessions = """
        @nox.session
        def tests(session):
            if os.environ["LANES_ATTEMPT"] == "1":
                session.notify("report")

        @nox.session
        def report(session):
            session.error("too low")
        """
    nox.write(sessions, "tests: {nox: tests, workspace: copy, retries: 1}")
    assert "too low" in nox.run(expect=1).job("main/tests")["reason"]


def test_bisect_and_collect_only_leave_a_notified_session_out(nox):
    sessions = """
        @nox.session
        def tests(session):
            session.notify("report")
            session.run(sys.executable, "-m", "pytest", *session.posargs)

        @nox.session
        def report(session):
            note(session)
        """
    nox.write(sessions, "tests: {nox: tests, suite: pytest, matrix: {v: [1, 2, 3]}}")
    nox.project.write("test_it.py", "import os\ndef test_it(): assert os.environ['MATRIX_V'] != '3'")
    nox.run("main/tests", "--matrix", "v=1", "--", "--collect-only")
    assert nox.order() == []
    assert nox.project.run("main/tests", "--bisect", "v", env=nox.env).outcomes["main/tests[v=3]"] == "failed"


def test_one_lanes_unused_notified_job_does_not_stand_in_for_another_lanes(nox):
    nox.project.write(
        "noxfile.py", HEADER + textwrap.dedent(BUILD_TEST_REPORT).replace("session.notify", "n > 1 and session.notify")
    )
    nox.project.write("lanes.yaml", "lanes: {a: {jobs: {t: {nox: tests(n=1)}}}, b: {jobs: {t: {nox: tests(n=2)}}}}")
    nox.run("a", "--out", "../a")
    nox.run("b", "--shard", "1/1", "--out", "../b")
    nox.order()
    nox.project.lanes("merge", "../a", "../b", "--out", "../all", "--finish", expect=0, env=nox.env)
    assert nox.order() == ["report --from 2"]


def test_a_notified_job_that_one_lane_has_run_runs_again_for_the_lane_that_deferred_it(nox):
    sessions = BUILD_TEST_REPORT.replace('not os.path.exists("broken")', '"2" not in session.posargs')
    nox.project.write("noxfile.py", HEADER + textwrap.dedent(sessions))
    nox.project.write("lanes.yaml", "lanes: {a: {jobs: {t: {nox: tests(n=1)}}}, b: {jobs: {t: {nox: tests(n=2)}}}}")
    nox.run("a", "--out", "../a")
    nox.run("b", "--shard", "1/1", "--out", "../b")
    merge = ("merge", "../a", "../b", "--out", "../all")
    assert "a/report" in nox.project.lanes(*merge, expect=1).result["problems"][0]
    outcomes = nox.project.lanes(*merge, "--finish", expect=1, env=nox.env).outcomes
    assert (outcomes[f"a/report@{OS}"], outcomes["a/report"]) == ("passed", "failed")


def test_the_merge_acts_on_the_notification_of_a_job_that_its_own_machine_would_skip(nox):
    sessions = BUILD_TEST_REPORT.replace("session.notify", "n > 1 and session.notify")
    nox.write(sessions, "one: {nox: tests(n=1)}\ntwo: {nox: tests(n=2), opt_in: SLOW}")
    nox.project.run("--shard", "1/1", "--out", "../part", expect=0, env=nox.env | {"SLOW": "1"})
    nox.order()
    nox.project.lanes("merge", "../part", "--out", "../all", "--finish", expect=0, env=nox.env)
    assert nox.order() == ["report --from 2"]


def planned(nox, *args):
    jobs = json.loads(nox.project.lanes("plan", "--json", *args, expect=0).stdout)["jobs"]
    return {job["id"].removeprefix("main/"): job for job in jobs}


def test_python_templates_and_names_that_are_computed(nox):
    nox.project.write("helpers.py", "def finish(session):\n    session.notify('from-helper')\n")
    sessions = """
        nox.options.default_venv_backend = "virtualenv"
        sys.path.insert(0, os.path.dirname(__file__))
        import helpers

        LATER = ["from-loop"]

        for name in ("from-helper", "from-loop", "from-variable", "by-a", "by-b", "unrelated"):
            nox.session(name=name, default=False)(lambda session: None)

        @nox.session(python=["3.1", "3.10"])
        def build(session): ...

        @nox.session(python=["3.1", "3.10"])
        def report(session): ...

        @nox.session(python=["3.1", "3.10"], requires=["build-{python}"])
        @nox.parametrize("kind", ["a", "b"], ids=["a", "b"])
        def tests(session, kind):
            helpers.finish(session)
            for later in LATER:
                session.notify(later)
            target = "from-" + "variable"
            session.notify(target=target)
            session.notify(f"report-{session.python}")
            session.notify(f"by-{kind}")
        """
    nox.write(sessions, "tests: {nox: tests}")
    jobs = planned(nox, "main/tests-3.1(a)")
    notified = {"from-helper", "from-loop", "from-variable", "report-3.1", "by-a"}
    assert jobs.keys() == {"build-3.1", "tests-3.1(a)", *notified}
    assert jobs["tests-3.1(a)"]["needs"] == ["main/build-3.1"]


def random_noxfile(seed):
    """Sessions that require earlier ones, and notify any, in ways that the code shows or hides."""
    choose = random.Random(seed)
    names = [f"s{number}" for number in range(6)]
    source = ""
    for position, name in enumerate(names):
        requires = [other for other in names[:position] if choose.random() < 0.2]
        source += f"@nox.session(requires={requires})\ndef {name}(session):\n    note(session)\n"
        for other in choose.sample(names, choose.choice([0, 1, 1, 2])):
            target = choose.choice([repr(other), repr(other), f"{other[::-1]!r}[::-1]"])
            source += f"    if len('x') == {choose.choice([1, 1, 0])}: session.notify({target})\n"
        source += f"    {choose.choice(['pass'] * 6 + ['session.skip()', 'session.error()'])}\n"
    return source, choose.sample(names, 2)


@pytest.mark.parametrize("seed", range(8))
def test_lanes_runs_the_sessions_that_nox_runs_and_has_its_verdict(nox, seed):
    source, selected = random_noxfile(seed)
    nox.write(source, "\n".join(f"{name}: {{nox: {name}}}" for name in selected))
    plain = nox.project.lanes("-s", *selected, program=NOX, env=nox.env)
    expected = sorted(nox.order())
    nox.run("-j", "3", expect=plain.code)
    assert sorted(nox.order()) == expected
