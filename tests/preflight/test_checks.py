import socket
import sys

import pytest

from lanes.config.model.publish_settings import Publish
from lanes.config.model.require import Require
from lanes.preflight import missing_secrets
from tests.publish.server import serving


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


@pytest.mark.parametrize("command", ["run", "doctor"])
def test_all_problems_come_at_once_and_no_job_starts(project, closed_port, command):
    with serving() as store:
        project.write(
            "lanes.yaml",
            f"""
            publish: {{to: "{store.url}", token: STORE}}
            lanes:
              main:
                require:
                  disk: 900000GB
                  commands: [sh, no-such-tool, ci/absent]
                  http: ["{store.url}", "{store.url}/unwell", "http://127.0.0.1:{closed_port}/"]
                jobs:
                  plain: {{run: touch ran}}
                  deploy: {{run: touch ran, secrets: [UNSET, BLANK, {{name: RAW, if_missing: skip}}]}}
            """,
        )
        done = project.lanes(command, expect=2, env={"BLANK": "", "RAW": "%credentialsJSON:1234%"})
    for problem in (
        "9 problems",
        "UNSET, for main/deploy: it is not set",
        "BLANK, for main/deploy: it is empty",
        "RAW, for main/deploy: it is still a reference",
        "STORE, for publishing: it is not set",
        "900TB of disk, for main: only",
        "no-such-tool, for main: it is not on the PATH",
        "ci/absent, for main: there is no such",
        "unwell, for main: it answered 503",
        f"{closed_port}/, for main: Connection refused",
    ):
        assert problem in done.stderr
    assert not (project / "ran").exists()
    assert not (project / ".lanes/runs").exists()


OPTIONAL = """
    publish: {to: "http://127.0.0.1:%d", token: STORE, if_missing: skip}
    lanes:
      main:
        require: {disk: 1KB, commands: [sh]}
        jobs:
          anyway: {run: 'test -z "$KEY"', secrets: [{name: KEY, if_missing: run}]}
          opted: {run: "false", opt_in: true, secrets: [UNSET]}
      live:
        require: {commands: [no-such-tool]}
        jobs:
          call: {run: "false", secrets: [{name: KEY, if_missing: skip}]}
          follow: {run: "false", needs: call, secrets: [UNSET]}
    """


def test_a_skipped_job_needs_nothing(project, closed_port):
    project.write("lanes.yaml", OPTIONAL % closed_port)
    run = project.run(expect=0)
    assert run.outcomes == {
        "main/anyway": "passed",
        "main/opted": "skipped",
        "live/call": "skipped",
        "live/follow": "skipped",
    }
    assert run.job("live/call")["reason"] == "the secret KEY is not set"
    assert run.job("live/follow")["reason"] == "it needs live/call, which was skipped"


def test_doctor_says_what_it_checked_and_looks_only_at_the_named_lanes(project, closed_port):
    project.write("lanes.yaml", OPTIONAL % closed_port)
    said = project.lanes("doctor", "main", expect=0, env={"KEY": "hunter2-hunter2"}).stdout
    assert "ok    secret KEY, for main/anyway\n" in said
    assert "ok    command sh, for main\n" in said
    assert "skip  publishing: the secret STORE is not set\n" in said
    assert "ok    secret STORE" not in said
    assert said.endswith("ready for 1 job.\n")


@pytest.mark.parametrize(
    "value", ["%credentialsJSON:ab-12%", "credentialsJSON:ab-12", "${{ secrets.X }}", " %env.X%\n", "$(X)"]
)
def test_a_reference_is_no_secret(monkeypatch, value):
    monkeypatch.setenv("KEY", value)
    assert "still a reference" in missing_secrets.problem("KEY", "run")


@pytest.mark.parametrize("value", ["%41bc%", "pa$(s)", "${word}"])
def test_a_password_may_have_the_signs_of_a_reference(monkeypatch, value):
    monkeypatch.setenv("KEY", value)
    assert missing_secrets.problem("KEY", "fail") == ""


@pytest.mark.parametrize(
    ("section", "keys", "says"),
    [
        (Publish, {"to": "https:///path"}, "http:// or https://"),
        (Publish, {"to": "https://me:word@repo.invalid"}, "has a login"),
        (Publish, {"to": "repo.invalid/path", "token": "T"}, "a folder takes no 'token'"),
        (Publish, {"to": " "}, "is empty"),
        (Require, {"http": ("localhost:80",)}, "http:// or https://"),
    ],
)
def test_an_address_that_cannot_work_is_refused(section, keys, says):
    with pytest.raises(ValueError, match=says):
        section(**keys)


def test_a_publishing_address_that_no_publisher_handles_is_refused(project):
    project.write("lanes.yaml", "publish: gs://bucket\nlanes: {main: {jobs: {a: {run: touch ran}}}}")
    assert "'gs'" in project.run(expect=2).stderr
    assert not (project / "ran").exists()


@pytest.mark.parametrize("command", ["run", "doctor"])
def test_a_secret_in_a_failed_check_is_masked(project, command):
    lane = "{require: {commands: [tool-s3cr3t-value]}, jobs: {a: {run: 'true', secrets: [PLAIN]}}}"
    project.write("lanes.yaml", f"lanes: {{main: {lane}}}")
    output = project.lanes(command, env={"PLAIN": "s3cr3t-value"}, expect=2).output
    assert "command tool-***" in output
    assert "s3cr3t-value" not in output


def test_with_nothing_to_check_no_client_is_imported(project):
    project.jobs("a: {run: 'true'}")
    said = project.run(expect=0, program=(sys.executable, "-X", "importtime", "-m", "lanes")).stderr
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "lanes.preflight.checks" in imported
    assert not imported & {
        "requests",
        "docker",
        "lanes.preflight.machine_requirements",
        "lanes.publish.upload",
        "lanes.secrets.scan_file",
    }
