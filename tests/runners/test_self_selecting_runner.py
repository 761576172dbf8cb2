"""A build that selects its own tests, as Gradle does."""

import pytest

from tests.runners.support import configure

SPLIT = {"compat": "com.acme.compat.*", "typo": "*Upgarde*", "main": "rest"}


def build(*classes, body="", **keys):
    cases = "".join(f"<testcase classname='com.acme.{name}' name='works'>{body}</testcase>" for name in classes)
    return {"run": f'echo "<testsuite>{cases}</testsuite>" > "$LANES_JUNIT"', "suite": "gradle"} | keys


@pytest.fixture(scope="module")
def run(module_project):
    lanes = {
        "compat": {"right": build("$LANES_JOB_LANE.OldTest", matrix={"jdk": ["21"]})},
        "typo": {"idle": build("UpgradeTest", body="<skipped/>")},
        "main": {
            "right": build("CoreTest"),
            "skips": build("compat.OldTest", body="<skipped/>", min_tests=0),
            "foreign": build("CoreTest", "compat.OldTest", retries=1),
            "local": build("PlaygroundTest"),
            "silent": {"run": ["true"], "suite": "gradle"},
        },
    }
    configure(module_project, lanes, gradle={"split": SPLIT, "local_only": "*Playground*"})
    return module_project.run(expect=1)


@pytest.mark.parametrize("job", ["compat/right[jdk=21]", "main/right", "main/skips"])
def test_a_build_that_keeps_to_its_lane_passes(run, job):
    assert run.outcomes[job] == "passed"


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ("main/foreign", "gives to 'compat': com.acme.compat.OldTest.works"),
        ("main/local", "gives to 'local_only'"),
        ("main/silent", "it wrote no JUnit"),
        ("typo/idle", "'*Upgarde*' for 'typo' matches no test"),
    ],
)
def test_any_other_is_an_error(run, job, cause):
    assert (run.outcomes[job], run.job(job)["attempts"]) == ("error", 1)
    assert cause in run.job(job)["reason"]
