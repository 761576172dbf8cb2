"""Which variables a cached job gets, and which of them are in its key."""

from tests.cache.support import notes, rerun, warm


def test_a_cached_job_inherits_what_an_uncached_one_does_less_the_identifiers_of_a_ci_run(bare):
    bare.jobs(
        """
        plain: {}
        cached: {cache: true}
        trusting: {inputs: lanes.yaml, trust_inputs: true}
        asking: {cache: true, pass_env: GITHUB_RUN_ID}
        ignoring: {cache: true, ignore_env: GITHUB_RUN_*}
        sandbox: {cache: true, workspace: sandbox}
        """,
        top="""defaults: {run: 'echo "$DATABASE_URL,$GITHUB_RUN_ID,$BUILD_ID"'}""",
    )
    env = {"DATABASE_URL": "db", "GITHUB_RUN_ID": "1", "BUILD_ID": "own"}
    run = bare.run(expect=0, env=env)
    assert {job.removeprefix("main/"): run.log(job).strip() for job in run.outcomes} == {
        "plain": "db,1,own",
        "cached": "db,,own",
        "trusting": "db,,own",
        "asking": "db,1,own",
        "ignoring": "db,1,own",
        "sandbox": ",,",
    }
    assert rerun(bare.run(expect=0, env=env | {"GITHUB_RUN_ID": "2"})) == ["asking", "plain"]


def test_a_miss_names_the_variable_unless_it_is_ignored_or_the_inputs_are_trusted(bare):
    bare.jobs(
        """
        a: {cache: true}
        ignoring: {cache: true, ignore_env: [FLAVOUR, 'MY_*']}
        trusting: {inputs: lanes.yaml, trust_inputs: true}
        listing: {inputs: lanes.yaml, trust_inputs: true, pass_env: FLAVOUR}
        """,
        top="defaults: {run: 'true'}",
    )
    warm(bare, env={"FLAVOUR": "mild", "MY_OLD": ""})
    run = bare.run(expect=0, env={"FLAVOUR": "hot", "MY_NEW": ""})
    assert rerun(run) == ["a", "listing"]
    assert notes(run) == "cache miss: $FLAVOUR changed, $MY_NEW is new, $MY_OLD is gone"


def test_another_terminal_is_a_hit_and_a_session_handle_counts_as_set_or_unset(bare):
    def session(number):
        return dict.fromkeys(("SSH_AUTH_SOCK", "DISPLAY", "TMUX_PANE", "WINDOWID", "SHLVL", "_", "PWD"), number)

    bare.jobs("a: {run: 'true', cache: true}")
    bare.run(expect=0, env=session(1) | {"OLDPWD": None})
    assert rerun(bare.run(expect=0, env=session(2) | {"OLDPWD": "/"})) == []
    assert notes(bare.run(expect=0, env=session(2) | {"DISPLAY": None})) == "cache miss: $DISPLAY is gone"


def test_a_narrowed_pass_stays_narrowed_and_is_never_served_as_a_whole_one(project):
    project.write("test_a.py", "def test_good(): pass\ndef test_bad(): assert False")
    project.jobs("a: {run: [pytest], suite: pytest, inputs: test_a.py, trust_inputs: true, ignore_env: '*'}")
    first, hit = (project.run(expect=0, env={"PYTEST_ADDOPTS": "-k good"}) for _ in range(2))
    assert hit.outcomes == {"main/a": "cached"}
    assert hit.result["scope"]["narrowed"] == first.result["scope"]["narrowed"] != []
    assert hit.job("main/a")["tests"] == first.job("main/a")["tests"]
    assert project.run(expect=1).outcomes == {"main/a": "failed"}


def test_a_pass_of_the_tests_that_failed_last_is_not_stored(project):
    project.write("test_a.py", "def test_fixed(): pass\ndef test_bad(): assert False")
    for name in ("suite", "plain", "configured"):
        project.write(f".pytest_cache/{name}/v/cache/lastfailed", '{"test_a.py::test_fixed": true}')
    project.write("pytest.ini", "[pytest]\naddopts = --lf")
    project.jobs("""
        configured: {run: pytest -o cache_dir=.pytest_cache/configured, cache: true}
        suite: {run: [pytest, --lf, -o, cache_dir=.pytest_cache/suite], suite: pytest, cache: true}
        plain: {run: pytest --lf -o cache_dir=.pytest_cache/plain, cache: true}
        """)
    assert "not cached: an earlier run's results have selected its tests" in notes(project.run(expect=0), "main/suite")
    assert set(project.run(expect=1).outcomes.values()) == {"failed"}
