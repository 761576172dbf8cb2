import json

import pytest

from lanes.errors import JobError
from lanes.executors.docker.client.daemon import Daemon
from tests.executors.docker import sample_images
from tests.support import unavailable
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
    ]
    assert_table(project, table, "--fixture", "fixture", env={"WORD": "hi", "LANES_RUN_ID": project.root})
    assert api.containers(all=True, filters={"label": f"lanes.run={project.root}"}) == []
    assert not (project / "fixture/new").exists()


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
