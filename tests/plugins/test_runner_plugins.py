import pytest

PASSED = "return [Case(id=test, name=test, status='passed') for test in batch.tests]"


def runner(listing="return ['a', 'b']", command="return BatchCommand(results='stdout')", cases=PASSED):
    return f"""
    class Plugin:
        def list_tests(self, job):
            {listing}

        def command_for(self, job, batch):
            {command}

        def read_cases(self, job, batch, text):
            {cases}
    """


@pytest.mark.parametrize(
    "source",
    [
        "class Plugin: pass",
        runner(listing="sys.exit(0)"),
        runner(listing="return 'ab'"),
        runner(command="return None"),
        runner(cases="raise KeyError('oops')"),
        runner(cases=f"{PASSED} * 2"),
        runner(cases="return [Case(id=test, name=test, status='fine') for test in batch.tests]"),
    ],
)
def test_a_broken_runner_is_named_and_the_job_is_an_error(project, install, source):
    project.jobs("a: {run: ['true'], suite: acme}")
    job = project.run(env=install("runners", source), expect=1).job("main/a")
    assert job["outcome"] == "error"
    assert "'acme' (from acme-tools 2.5)" in job["reason"]


def test_a_runner_cannot_pass_a_command_that_failed(project, install):
    project.jobs("a: {run: ['false'], suite: acme}")
    project.run(env=install("runners", runner()), expect=1)


def test_a_new_version_of_a_runner_is_a_cache_miss(project, install):
    project.jobs("a: {run: ['true'], suite: acme, inputs: lanes.yaml, trust_inputs: true}")
    outcomes = [
        project.run(env=install("runners", runner(), version=version), expect=0).outcomes["main/a"]
        for version in ("1", "1", "2")
    ]
    assert outcomes == ["passed", "cached", "passed"]
