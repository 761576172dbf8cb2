"""Daemons that are reached through ssh or TLS."""

import json
import ssl
import subprocess

import pytest

from lanes.errors import JobError
from lanes.executors.docker.client.ssh import ssh_command
from tests.executors.docker.helpers import left_by
from tests.executors.docker.proxy import Proxy
from tests.support import is_running, tool

SSH = "ssh://me@builder.invalid:2222"


def check_a_whole_job(project, api, busybox, env):
    project.write("big", b"x" * 3_000_000)
    project.jobs(f"job: {{container: '{busybox}', run: sleep 0.5; cp big copy; echo ran, artifacts: copy}}")
    run = project.run(env=env, expect=0)
    assert run.log("main/job") == "ran\n"
    assert [artifact["size"] for artifact in run.job("main/job")["artifacts"]] == [3_000_000]
    assert left_by(api, run.result["id"]) == []


def stand_in_ssh(project, script):
    """Return a PATH on which `ssh` is this script, so that no test connects anywhere."""
    folder = project.write("bin/ssh", f"#!/bin/sh\n{script}\n", executable=True).parent
    return f"{folder}:/usr/bin:/bin"


def test_a_job_runs_on_an_ssh_daemon(project, api, daemon, busybox, tmp_path):
    calls = tmp_path / "calls"
    dial = f"{tool('docker')} --host {daemon.endpoint.url} system dial-stdio"
    path = stand_in_ssh(project, f'echo $$ "$@" >> {calls}; exec {dial}')
    check_a_whole_job(project, api, busybox, {"DOCKER_HOST": SSH, "PATH": path})
    for pid, _, arguments in (line.partition(" ") for line in calls.read_text().splitlines()):
        assert arguments.endswith("-l me -p 2222 -- builder.invalid docker system dial-stdio")
        assert not is_running(pid)


def test_a_failed_login_is_quoted_and_a_missing_ssh_is_named(project, tmp_path):
    project.jobs("job: {container: any, run: 'true'}")
    path = stand_in_ssh(project, "echo 'Permission denied (publickey).' >&2; exit 255")
    output = project.run(env={"DOCKER_HOST": SSH, "PATH": path}, expect=2).output
    assert "Permission denied (publickey). Check that `ssh` logs in" in output
    assert "Install an OpenSSH client" in project.run(env={"DOCKER_HOST": SSH, "PATH": tmp_path}, expect=2).output


def test_the_parts_of_an_address_stay_text():
    assert ssh_command("ssh://-oProxyCommand=x/run/my docker;.sock")[-3:] == [
        "--",
        "-oproxycommand=x",
        "docker '--host=unix:///run/my docker;.sock' system dial-stdio",
    ]


@pytest.mark.parametrize("url", ["ssh://", "ssh://host:port", "ssh://me:hunter2@host", "ssh://host?x"])
def test_a_bad_address_is_refused_without_its_password(url):
    with pytest.raises(JobError, match=r"ssh://\[USER@\]HOST") as raised:
        ssh_command(url)
    assert "hunter2" not in str(raised.value)


def test_a_job_runs_on_a_tls_daemon(project, api, daemon, busybox, tmp_path):
    key, certificate = tmp_path / "server.key", tmp_path / "ca.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=daemon -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([tool("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Proxy(daemon.endpoint.socket_path, context) as proxy:
        env = {"DOCKER_HOST": proxy.url, "DOCKER_TLS_VERIFY": 1, "DOCKER_CERT_PATH": tmp_path}
        check_a_whole_job(project, api, busybox, env)


def test_a_broken_login_or_credential_helper_does_not_stop_a_run(project, api, busybox, tmp_path):
    config = {"auths": {"a.invalid": {"auth": ""}, "b.invalid": {"auth": "?"}}, "credsStore": "absent"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    check_a_whole_job(project, api, busybox, {"DOCKER_CONFIG": tmp_path})
