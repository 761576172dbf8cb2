"""Tests that belong together stay together, and a skip that a split has caused is no pass."""

import pytest

from tests.runners.support import (
    configure,
    counts,
    for_both_modes,
    in_both_modes,
    notes,
    passing,
    pytest_job,
    run_scenarios,
    write_tests,
)

DEPENDENCY = "-ppytest_dependency"
ORDER = "-ppytest_order.plugin"
FILLERS = "@pytest.mark.parametrize('n', range(8))\ndef test_filler(n): note('worker ' + os.environ['LANES_WORKER'])\n"
# Each step passes only if the one before it ran in the same process.
STEPS = """
import sys
done = vars(sys).setdefault("done", [])
def step(number, chain="a"):
    assert done.count(chain) == number
    done.append(chain)
"""
FLOW = """
@pytest.mark.dependency()
def test_create():
    note("create")
    assert {create}
@pytest.mark.dependency(depends=["test_create"])
def test_update():
    note("update")
    assert {update}
def test_other(): note("other")
"""
HIDDEN_FLOW = """
@pytest.mark.dependency()
def test_create():
    note("create")
    assert {create}
def test_update(request):
    __import__("pytest_dependency").depends(request, ["test_create"])
    note("update")
    assert {update}
"""
BINDS_ON_REQUEST = """
import os
def pytest_itemcollected(item):
    if "BIND" in os.environ:
        item.add_marker("xdist_group")
"""
BROKEN_UPDATE = FLOW.format(create=True, update=False)


def steps(*marks, indent="", chain="a"):
    """Return one test for each marker, each of which needs the one before."""
    self = "self" if indent else ""
    lines = []
    for number, mark in enumerate(marks):
        lines += [f"@pytest.mark.{mark}"] if mark else []
        lines.append(f"def test_{chain}{number}({self}): step({number}, {chain!r})")
    return "".join(f"{indent}{line}\n" for line in lines)


def second_file(source):
    return {"test_other.py": f"import pytest\n{STEPS}{source}"}


def in_class(name, *marks):
    return f"class Test{name.upper()}:\n" + steps(*marks, indent="    ", chain=name)


TOGETHER = {
    "xdist-group": (
        steps("xdist_group('db')", "xdist_group(name='db')"),
        [],
        second_file("@pytest.mark.xdist_group('db')\ndef test_last(): step(2)"),
    ),
    "dependency-names": (steps("dependency(name='first')", "dependency(depends=['first'])"), [DEPENDENCY], {}),
    "dependency-class": (
        in_class("a", "dependency", "dependency(depends=['test_a0'], scope='class')"),
        [DEPENDENCY],
        {},
    ),
    "dependency-session": (
        steps("dependency"),
        [DEPENDENCY],
        second_file("@pytest.mark.dependency(depends=['test_it.py::test_a0'], scope='session')\ndef test_b(): step(1)"),
    ),
    "dependency-call": (
        "from pytest_dependency import depends\n"
        + steps("")
        + "def test_a1(request): depends(request, ['test_a0']); step(1)\n",
        [DEPENDENCY, "-oautomark_dependency=true"],
        {},
    ),
    "dependency-fixture": (
        steps("dependency") + "def test_a1(created): step(1)\n",
        [DEPENDENCY],
        {
            "conftest.py": "import pytest, pytest_dependency\n@pytest.fixture\n"
            "def created(request): pytest_dependency.depends(request, ['test_a0'])"
        },
    ),
    "order-labels": (
        steps("order(before='test_a1')", ""),
        [ORDER],
        second_file("@pytest.mark.order(after='test_it.py::test_a1')\ndef test_b(): step(2)"),
    ),
    "order-class-label": (
        "@pytest.mark.order(after='TestA')\nclass TestB:\n    def test_b(self): step(2)\n" + in_class("a", "", ""),
        [ORDER],
        {},
    ),
    "order-indexes": (
        steps("order('first')", "order(1)"),
        [ORDER],
        second_file("@pytest.mark.order(index=-1)\ndef test_b(): step(2)"),
    ),
    "order-prefix": (steps("m1", "m2"), [ORDER, "--order-marker-prefix=m"], {}),
}
SCENARIOS = {
    **{
        name: (STEPS + source + FILLERS, pytest_job(*args, workers=2), files)
        for name, (source, args, files) in TOGETHER.items()
    },
    "order-scope": (
        "".join(f"class Test{name}:\n  @pytest.mark.order(1)\n  def test(self): note(os.getpid())\n" for name in "AB"),
        pytest_job(ORDER, "--order-scope=class", workers=2, worker_mode="command"),
    ),
    "by-class": (STEPS + in_class("a", "", "", "") + in_class("b", "", ""), pytest_job(workers=2, group_by="class")),
    "by-file": (
        STEPS + in_class("a", "", "") + "def test_last(): step(2)\n",
        pytest_job(workers=2, group_by="file"),
        second_file(steps("", "", chain="b")),
    ),
    "retry-group": (
        STEPS + steps("xdist_group") + "@pytest.mark.xdist_group\ndef test_b(): step(1); assert not first_time('b')\n",
        pytest_job(retries=1),
    ),
    "retry-twice": (
        """
        def test_a(): assert not first_time("a")
        def test_b(): assert os.environ["LANES_ATTEMPT"] == "3"
        """,
        pytest_job(retries=2, group_by="file"),
    ),
    "retry-dependent": (FLOW.format(create=True, update="not first_time('u')"), pytest_job(DEPENDENCY, retries=1)),
    "retry-prerequisite": (FLOW.format(create="not first_time('c')", update=False), pytest_job(DEPENDENCY, retries=1)),
    "retry-hidden": (HIDDEN_FLOW.format(create=True, update="not first_time('u')"), pytest_job(DEPENDENCY, retries=1)),
    "hidden": (HIDDEN_FLOW.format(create=True, update=False), pytest_job(DEPENDENCY, workers=2)),
    "skips-in-plain-pytest": (
        """
        @pytest.mark.dependency()
        def test_skips(): pytest.skip()
        @pytest.mark.dependency()
        def test_deselected(): pass
        @pytest.mark.parametrize("name", ["test_skips", "test_deselected", "test_later", "no_such_test"])
        def test_needs(request, name): __import__("pytest_dependency").depends(request, [name])
        @pytest.mark.dependency()
        def test_later(): pass
        """,
        pytest_job(DEPENDENCY, "--deselect=test_it.py::test_deselected"),
    ),
    "same-ids": (
        passing("same"),
        pytest_job("-c", "config/pytest.ini", "test_it.py", "test_other.py", workers=2, retries=1),
        {
            "config/pytest.ini": "[pytest]",
            "test_other.py": "import os\ndef test_same(): assert os.environ['LANES_ATTEMPT'] == '2'",
        },
    ),
    "same-ids-xdist": (
        passing("same"),
        pytest_job("-c", "config/pytest.ini", "test_it.py", "test_other.py", "-pxdist.plugin", "-n1"),
        {"config/pytest.ini": "[pytest]", "test_other.py": "def test_same(): assert 0"},
    ),
}


@pytest.fixture(scope="module")
def run(module_project):
    return run_scenarios(module_project, for_both_modes(SCENARIOS))


def summary(run, name):
    job = run.job(f"main/{name}")
    return job["outcome"], counts(job)


@pytest.mark.parametrize("name", TOGETHER)
@in_both_modes
def test_a_declared_group_runs_in_one_worker_and_in_its_order(run, name, mode):
    job = run.job(f"main/{name}-{mode}")
    assert (job["outcome"], job["tests"]["skipped"]) == ("passed", 0), run.log(job["id"])
    # With automark_dependency, a call of depends() may name any test of the module. In one pytest, a quick worker may
    # take all tests of the other.
    if name != "dependency-call" and mode == "command":
        assert set(notes(run, job["id"])) == {"worker 1", "worker 2"}


def test_indexes_bind_only_within_the_order_scope(run):
    assert len(set(notes(run, "main/order-scope"))) == 2


@in_both_modes
def test_group_by_keeps_a_class_or_a_file_together(run, mode):
    assert summary(run, f"by-class-{mode}") == summary(run, f"by-file-{mode}") == ("passed", {"passed": 5})


def test_a_retry_runs_the_whole_group(run):
    assert summary(run, "retry-group") == ("flaky", {"passed": 2, "flaky": 1})
    assert "passed alone" not in run.job("main/retry-group")["reason"]
    assert summary(run, "retry-twice") == ("flaky", {"passed": 2, "flaky": 2})


@pytest.mark.parametrize("name", ["retry-dependent", "retry-hidden"])
def test_a_retry_brings_the_prerequisite_along(run, name):
    assert summary(run, name)[0] == "flaky"
    assert [note for note in notes(run, f"main/{name}") if note != "other"] == ["create", "update"] * 2


def test_a_retry_that_clears_a_prerequisite_runs_its_dependent(run):
    assert summary(run, "retry-prerequisite") == ("failed", {"passed": 2, "flaky": 1, "failed": 1})


def test_a_skip_for_a_prerequisite_in_another_worker_is_an_error(run):
    job = run.job("main/hidden-command")
    assert (job["outcome"], job["audit"]["missing"]) == ("error", ["test_it.py::test_update"])
    assert "test_it.py::test_update needs test_it.py::test_create" in job["reason"]


def test_such_a_skip_cannot_hide_a_failure_wherever_a_pool_runs_the_tests(run):
    assert run.outcomes["main/hidden-pytest"] in ("error", "failed")


def test_a_skip_that_plain_pytest_makes_too_stays_a_skip(run):
    assert summary(run, "skips-in-plain-pytest") == ("passed", {"passed": 1, "skipped": 5, "deselected": 1})


@in_both_modes
def test_tests_that_share_pytests_id_are_told_apart(run, mode):
    assert summary(run, f"same-ids-{mode}") == ("flaky", {"passed": 2, "flaky": 1})
    assert notes(run, f"main/same-ids-{mode}") == ["same"]
    assert summary(run, "same-ids-xdist") == ("failed", {"passed": 1, "failed": 1})
    assert run.job("main/same-ids-xdist")["failures"][0]["id"] == "test_other.py::test_same"


def test_failed_runs_prerequisites_and_the_tests_that_waited_for_them(project):
    fixed = "os.path.exists('../fixed')"
    scenarios = {
        "dependent": (BROKEN_UPDATE, pytest_job(DEPENDENCY, workers=2)),
        "dependent-command": (BROKEN_UPDATE, pytest_job(DEPENDENCY, workers=2, worker_mode="command")),
        "prerequisite": (FLOW.format(create=fixed, update=False), pytest_job(DEPENDENCY)),
        "hidden": (HIDDEN_FLOW.format(create=True, update=False), pytest_job(DEPENDENCY)),
        "own-hook": (
            f"def test_create(): note('create'); assert {fixed}\n"
            "def test_update(request): request.session.testsfailed and pytest.skip(); note('update'); assert 0",
            pytest_job(),
        ),
    }
    run_scenarios(project, scenarios, expect=1)
    project.write("fixed", "")
    again = project.run("--failed", expect=1)
    for name in scenarios:
        assert (summary(again, name), notes(again, f"main/{name}")) == (
            ("failed", {"passed": 1, "failed": 1}),
            ["create", "update"],
        )


def test_failed_runs_the_whole_share_if_a_test_that_had_failed_now_skips(project):
    needs_create = """
        made = []
        def test_create(): made.append(1)
        def test_update(): made or pytest.skip(); assert 0
    """
    scenarios = {
        "undeclared": (needs_create, pytest_job()),
        "given-up": (
            passing("a") + "def test_b(): os.path.exists('../fixed') and pytest.skip(); assert 0",
            pytest_job(),
        ),
        "beside-a-failure": (needs_create + "    def test_z(): assert os.path.exists('../fixed-too')", pytest_job()),
    }
    run_scenarios(project, scenarios, expect=1)
    project.write("fixed", "")
    again = project.run("--failed", expect=1)
    assert summary(again, "undeclared") == ("failed", {"passed": 1, "failed": 1})
    assert summary(again, "given-up") == ("passed", {"passed": 1, "skipped": 1})
    assert summary(again, "beside-a-failure") == ("failed", {"skipped": 1, "failed": 1})
    project.write("fixed-too", "")
    assert summary(project.run("--failed", expect=1), "beside-a-failure") == ("failed", {"passed": 2, "failed": 1})


@in_both_modes
def test_a_skip_under_the_depends_marker_is_an_error_if_the_prerequisite_did_not_run(project, mode):
    # The second test does what pytest-depends would. That plugin breaks others in the same environment.
    source = """
        made = []
        def test_create(): made.append(1)
        @pytest.mark.depends(on=["test_create"])
        def test_update(): made or pytest.skip()
        def test_other(): pass
    """
    write_tests(project, "test_it.py", source)
    jobs = {"whole": pytest_job(workers=3, worker_mode=mode), "cut": pytest_job(suite="cut")}
    configure(project, {"main": jobs}, cut={"runner": "pytest", "local_only": "*create"})
    run = project.run(expect=1)
    assert summary(run, "whole") == ("passed", {"passed": 3})
    assert run.outcomes["main/cut"] == "error"
    assert "test_it.py::test_update needs test_it.py::test_create" in run.job("main/cut")["reason"]


def test_a_filter_and_a_lane_bring_the_prerequisite_along_unless_it_is_local_only(project):
    write_tests(project, "test_it.py", BROKEN_UPDATE)
    lanes = {lane: {"unit": pytest_job(DEPENDENCY, suite="all")} for lane in ("main", "slow")}
    configure(project, lanes, all={"runner": "pytest", "split": {"slow": "*update", "main": "rest"}})
    run = project.run(expect=1)
    assert (notes(run, "main/unit"), notes(run, "slow/unit")) == (["create", "other"], ["create", "update"])
    assert (run.outcomes, run.result["problems"]) == ({"main/unit": "passed", "slow/unit": "failed"}, [])

    configure(project, {"main": {"unit": pytest_job(DEPENDENCY)}})
    assert notes(project.run("--filter", "*update", expect=1), "main/unit") == ["create", "update"]

    configure(project, {"main": lanes["main"]}, all={"runner": "pytest", "local_only": "*create"})
    run = project.run(expect=1)
    assert (run.outcomes, notes(run, "main/unit")) == ({"main/unit": "error"}, ["other"])


def test_shards_keep_groups_together_and_have_to_agree_on_them(project):
    write_tests(project, "test_it.py", FLOW.format(create=True, update=True))
    configure(project, {"main": {"unit": pytest_job(DEPENDENCY)}})
    project.write("conftest.py", BINDS_ON_REQUEST)
    shards = [project.run("--shard", f"{index}/2", "--out", f"../parts/{index}", expect=0) for index in (1, 2)]
    assert [notes(shard, "main/unit") for shard in shards] == [["create", "update"], ["other"]]
    assert counts(project.lanes("merge", "../parts", "--out", "../whole", expect=0).result) == {"passed": 3}

    project.run("--shard", "1/2", "--out", "../parts/1", env={"BIND": "1"}, expect=0)
    merged = project.lanes("merge", "../parts", "--out", "../whole", expect=1)
    assert "its shards grouped the tests differently" in merged.output
