"""The connection to a daemon that answers badly, and runs that end while a container starts."""

import json
import signal
import socketserver
import tempfile
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from lanes.errors import JobError
from lanes.executors.docker import labels
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.client.socket_client import has_containers
from tests.executors.docker.helpers import containers_of, left_by
from tests.support import wait_until


@contextmanager
def answering(reply):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            request, *_ = iter(self.rfile.readline, b"\r\n")
            self.wfile.write(b"HTTP/1.0 200 OK\r\nApi-Version: 1.41\r\n\r\nOK" if b"/_ping" in request else reply)

    with tempfile.TemporaryDirectory() as folder, socketserver.UnixStreamServer(f"{folder}/s", Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"unix://{folder}/s"
        server.shutdown()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (b'HTTP/1.0 500 Oops\r\n\r\n{"message": "the disk is full."}', "could not look: the disk is full. Try again."),
        (b"HTTP/1.1 403 Forbidden\r\n\r\nnot through this proxy\n", "could not look: not through this proxy. Try"),
        (b"HTTP/1.0 502 Bad Gateway\r\n\r\n", "could not look: status 502"),
        (b"HTTP/1.0 301 Moved Permanently\r\n\r\n", "could not look: status 301"),  # a name with // in it
        (b"", "lost the Docker daemon .* it gave no answer"),
        (b"SSH-2.0\r\n", "lost the Docker daemon .* it gave no answer"),
        (b'HTTP/1.0 200 OK\r\n\r\n{"Id": "sha', "lost the Docker daemon .* its answer was cut off"),
    ],
)
@pytest.mark.parametrize("trying", [Daemon.trying, Daemon.trying_early])
def test_a_bad_answer_is_explained(monkeypatch, reply, message, trying):
    with answering(reply) as url:
        monkeypatch.setenv("DOCKER_HOST", url)
        with pytest.raises(JobError, match=message), trying(Daemon(), "look", "Try again.") as api:
            api.inspect_image("any")


def test_containers_are_found_by_the_label_of_their_run(api, busybox):
    run_id = uuid.uuid4().hex
    container = api.create_container(busybox, "true", labels={labels.RUN: run_id})
    try:
        assert has_containers(run_id)
        assert not has_containers(f"{run_id}-other")
    finally:
        api.remove_container(container)


def test_a_run_without_containers_imports_no_http_library(project):
    project.jobs("job: {run: sleep 0.3}")
    run = project.run(expect=0, env={"PYTHONPROFILEIMPORTTIME": 1})
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert has_containers.__module__ in imported
    assert imported.isdisjoint({"docker", "requests", "http.client"})


@pytest.mark.parametrize("config", [{}, {"HttpHeaders": {"X-Team": "ci"}}], ids=["plain", "custom headers"])
def test_a_single_job_imports_the_sdk_only_once_its_container_is_starting(project, busybox, proxy, tmp_path, config):
    Path(tmp_path, "config.json").write_text(json.dumps(config))
    project.jobs(f"job: {{container: '{busybox}', run: 'true'}}")
    proxy.hang_at(r"POST \S*/attach")
    env = {"DOCKER_HOST": proxy.socket_url, "DOCKER_CONFIG": tmp_path, "PYTHONPROFILEIMPORTTIME": 1}
    run = project.start("run", env=env)
    wait_until(proxy.has_hung.is_set)
    has_imported_sdk = "docker.api.client" in run.stderr
    proxy.die()
    run.wait(1)
    project.lanes("teardown", expect=0)
    assert has_imported_sdk == bool(config)  # Only the SDK sends the headers.


def test_a_workspace_that_fails_while_the_container_starts_leaves_nothing(project, api, busybox):
    project.jobs(f"job: {{container: '{busybox}', workspace: sandbox, files: absent, run: 'true'}}")
    run = project.run(expect=1)
    assert "matches no file" in run.job("main/job")["reason"]
    assert left_by(api, run.result["id"]) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_while_the_container_starts_leaves_nothing(project, api, busybox, number):
    project.jobs(f"job: {{container: '{busybox}', run: sleep 600}}")
    run = project.start("run")
    wait_until(lambda: run.folder.exists() and containers_of(api, run.folder.resolve().name))
    run.signal(number)
    assert run.wait_for_guardian().outcomes == {"main/job": "cancelled"}
    assert left_by(api, run.result["id"]) == []


def test_the_users_proxies_reach_the_job_unless_it_has_its_own(project, busybox, tmp_path):
    proxies = {"default": {"httpProxy": "http://me:pa55-word-0@proxy.invalid:1", "noProxy": "localhost"}}
    Path(tmp_path, "config.json").write_text(json.dumps({"proxies": proxies}))
    project.jobs(f"job: {{container: '{busybox}', env: {{NO_PROXY: db}}, run: echo $http_proxy $NO_PROXY}}")
    run = project.run(expect=0, env={"DOCKER_CONFIG": tmp_path})
    assert run.log("main/job") == "http://me:***@proxy.invalid:1 db\n"
