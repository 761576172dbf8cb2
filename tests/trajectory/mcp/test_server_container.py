import json
import signal
import uuid

import psutil
import pytest

from lanes.errors import JobError
from lanes.executors.docker.client.daemon import Daemon
from tests.executors.docker import sample_images
from tests.executors.docker.helpers import free_port
from tests.support import is_running, unavailable, wait_until
from tests.trajectory import samples
from tests.trajectory.suite import SERVER, assert_table


@pytest.fixture
def api():
    with Daemon() as daemon:
        try:
            daemon.api.ping()
        except JobError as error:
            unavailable(str(error))
        yield daemon.api


def test_a_server_in_a_container_works_on_a_copy_of_the_fixture_and_is_removed(project, api):
    project.write("fixture/server.py", SERVER.read_bytes())
    image = sample_images.make(api, sample_images.python)

    def check(request, mode="", timeout="90s"):
        arguments = f"['{{{{fixture}}}}/server.py', '{mode}']"
        server = f"{{docker: '{image}', command: python, args: {arguments}, env: {{A: '${{WORD}}'}}}}"
        return f"timeout: {timeout}, server: {server}, assert: {{{request}}}"

    write = "tool: write, args: {path: '{{fixture}}/new', text: hi}, expect: "
    table = [
        (check("tool: env, args: {name: A}, expect: {equals: hi}"), "passed", ""),
        (check(write + "{file_contains: {'{{fixture}}/new': hi}}"), "passed", ""),
        (check(write + "{file_not_exists: ['{{fixture}}/new']}"), "failed", "exists"),
        (check(write + "{file_not_exists: [/tmp/elsewhere]}"), "error", "only files below {{fixture}}"),
        (check(write + "{not_error: true}", mode="hang", timeout="8s"), "error", ""),
        (check(write + "{not_error: true}", mode="crash"), "error", "exited with code 7"),
    ]
    assert_table(project, table, "--fixture", "fixture", env={"WORD": "hi", "LANES_RUN_ID": project.root})
    assert api.containers(all=True, filters={"label": f"lanes.run={project.root}"}) == []
    assert not (project / "fixture/new").exists()


def test_the_images_user_can_change_the_fixture_and_its_links_and_folders_come_back(project, api):
    project.write("fixture/server.py", SERVER.read_bytes())
    project.write("fixture/start", "cd /fixture; mkdir empty; ln -s server.py link; exec python server.py")
    project.write("Dockerfile", f"FROM {sample_images.make(api, sample_images.python)}\nUSER app\n")
    image = f"lanes-test/as-app:{uuid.uuid4().hex}"
    assert "error" not in str(list(api.build(str(project.root), tag=image, rm=True)))
    request = f"server: {{docker: '{image}', command: sh, args: [-e, /fixture/start]}}, assert: {{tool: echo, expect: "
    table = [
        (request + "{file_contains: {'{{fixture}}/link': import}}}", "passed", ""),
        (request + "{file_not_exists: ['{{fixture}}/empty']}}", "failed", "exists"),
    ]
    try:
        assert_table(project, table, "--fixture", "fixture", "--timeout", "90s")
    finally:
        api.remove_image(image)


def test_an_image_that_cannot_be_pulled_is_an_error(project, api):
    image = f"127.0.0.1:{free_port()}/absent:1"
    check = f"server: {{docker: '{image}'}}, assert: {{tool: echo, expect: {{not_error: true}}}}"
    assert_table(project, [(check, "error", f"could not pull the image {image}")])


class HungServer:
    """A project with one live check, whose server in a container never answers and ignores the end of its input."""

    def __init__(self, project, api):
        self._api = api
        self._marker = uuid.uuid4().hex
        image = sample_images.make(api, sample_images.busybox)
        server = f"{{docker: '{image}', command: sh, args: [-c, 'sleep 600; : {self._marker}']}}"
        project.write("live.yaml", f"{{timeout: 10m, server: {server}, assert: {{tool: echo, expect: {{equals: a}}}}}}")
        project.jobs("job: {assertions: live.yaml}")

    def containers(self):
        return [container for container in self._api.containers(all=True) if self._marker in container["Command"]]

    def wait_until_running(self):
        wait_until(lambda: [container["State"] for container in self.containers()] == ["running"])

    def kill_relay_and(self, command):
        """Kill the command and the relay at once, so that neither can remove the container."""
        leader = psutil.Process(command.process.pid)
        [relay] = [child for child in leader.children(recursive=True) if "stdio_relay" in " ".join(child.cmdline())]
        relay.suspend()
        command.signal(signal.SIGKILL)
        relay.kill()
        wait_until(lambda: not is_running(relay.pid))


@pytest.fixture
def hung_server(project, api):
    server = HungServer(project, api)
    yield server
    for container in server.containers():
        api.remove_container(container, force=True)


def test_the_container_is_removed_when_lanes_assert_is_killed(project, hung_server):
    command = project.start("assert", "live.yaml")
    hung_server.wait_until_running()
    command.signal(signal.SIGKILL)
    wait_until(lambda: not hung_server.containers())


def test_sweep_removes_the_container_only_once_lanes_assert_is_dead(project, hung_server):
    command = project.start("assert", "live.yaml")
    hung_server.wait_until_running()
    project.lanes("sweep", expect=0)
    assert hung_server.containers()

    hung_server.kill_relay_and(command)
    command.wait()
    assert "Removed the container lanes-mcp-" in project.lanes("sweep", expect=0).stdout
    assert hung_server.containers() == []


def test_the_container_is_removed_when_a_run_is_killed(project, hung_server):
    run = project.start("run")
    hung_server.wait_until_running()
    [container] = hung_server.containers()
    assert container["Labels"]["lanes.job"] == "main/job"
    hung_server.kill_relay_and(run)
    run.wait_for_guardian()
    assert hung_server.containers() == []


def test_an_agent_in_a_container_runs_without_prompts(project, api):
    project.write("run.jsonl", samples.cursor())
    project.write("agent", '#!/bin/sh\n[ "$4" = --force ] && cat run.jsonl\n', executable=True)
    project.write("rules.yaml", "trajectory: [{type: presence, tools: [find]}]")
    project.write("live.yaml", "assert: {tool: echo, expect: {not_error: true}}")
    container = {"image": sample_images.make(api, sample_images.busybox)}
    agent = {"vendor": "cursor", "prompt": "Go.", "bin": "./agent"}
    jobs = {"agent": {"agent": agent, "assertions": "rules.yaml"}, "live": {"assertions": "live.yaml"}}
    project.write("lanes.yaml", json.dumps({"defaults": {"container": container}, "lanes": {"main": {"jobs": jobs}}}))
    run = project.run("main/agent", "main/live", expect=1)
    assert run.outcomes == {"main/agent": "passed", "main/live": "error"}
    assert "cannot run in a job's container" in run.job("main/live")["reason"]
