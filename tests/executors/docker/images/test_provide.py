import base64
import json
import os
import subprocess
from contextlib import suppress

import pytest
import requests

from lanes.executors.docker.client.api_errors import NotFound
from tests.executors.docker.helpers import free_port, wait_for_log
from tests.support import tool, wait_until

LOGIN = {"username": "me", "password": "open-sesame"}
HTPASSWD = "me:$2b$04$SuqvCB/imDc9teigU1P72OdKJQJA1V2kZiPkWdxYwpvingvZ/wL5i\n"


@pytest.fixture
def registry(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}},
        "http": {"addr": address},
        "auth": {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(config))

    def answers():
        with suppress(requests.ConnectionError):
            return requests.get(f"http://{address}/v2/", proxies={"http": ""}).status_code == 401

    command = [tool("docker-registry"), "serve", tmp_path / "registry.yml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(answers)
            yield address
        finally:
            server.kill()


@pytest.fixture
def made(api):
    """Names of images to remove afterwards."""
    names = []
    yield names
    for name in reversed(names):
        with suppress(NotFound):
            api.remove_image(name)


def test_a_missing_image_is_pulled_with_the_users_login(project, api, busybox, registry, made, tmp_path):
    made.append(name := f"{registry}/tools:1")
    api.tag(busybox, f"{registry}/tools", "1")
    assert '"error"' not in api.push(name, auth_config=LOGIN)
    api.remove_image(name)
    project.jobs(f"there: {{container: '{name}', run: echo ran}}\nabsent: {{container: '{name}0', run: 'true'}}")
    env = {"DOCKER_CONFIG": tmp_path}

    refused = project.run("main/there", env=env, expect=1).job("main/there")
    assert refused["outcome"] == "error"
    assert "docker login" in refused["reason"]

    (tmp_path / "config.json").write_text(json.dumps({"credsStore": "absent"}))
    reason = project.run("main/there", env=env, expect=1).job("main/there")["reason"]
    assert "no basic auth credentials" in reason  # so it has tried without a login
    assert "docker-credential-absent failed" in reason

    login = base64.b64encode(":".join(LOGIN.values()).encode()).decode()
    (tmp_path / "config.json").write_text(json.dumps({"auths": {registry: {"auth": login}}}))
    run = project.run(env=env, expect=1)
    assert run.outcomes == {"main/there": "passed", "main/absent": "error"}
    assert f"pulling {name}" in run.output
    assert "Downloaded newer image" in run.log("main/there")
    assert f"could not pull the image {name}0" in run.job("main/absent")["reason"]


def test_the_classic_builder_gets_the_login_that_a_helper_has(project, api, busybox, registry, made, tmp_path):
    made.append(name := f"{registry}/tools:1")
    api.tag(busybox, f"{registry}/tools", "1")
    assert '"error"' not in api.push(name, auth_config=LOGIN)
    api.remove_image(name)
    answer = json.dumps({"Username": LOGIN["username"], "Secret": LOGIN["password"]})
    helper = project.write("bin/docker-credential-own", f"#!/bin/sh\necho '{answer}'\n", executable=True)
    (tmp_path / "config.json").write_text(json.dumps({"credHelpers": {registry: "own", "other.invalid": "absent"}}))
    folder = f"tools-{os.urandom(4).hex()}"
    project.write(f"{folder}/Dockerfile", f"FROM --platform=linux {name}\nENV WORD=built\n")  # the builder pulls it
    project.jobs(f"job: {{container: {{build: {folder}}}, run: echo $WORD}}")
    env = {"DOCKER_CONFIG": tmp_path, "DOCKER_BUILDKIT": 0, "PATH": f"{helper.parent}:{os.environ['PATH']}"}
    assert project.run(env=env, expect=0).log("main/job").endswith("built\n")
    made.extend(image["Id"] for image in api.images(filters={"label": f"lanes.image={folder}"}))


def test_an_image_is_built_once_and_again_when_its_base_changes(project, api, busybox, made):
    base, top = (f"docker/{name}-{os.urandom(4).hex()}" for name in ("base", "top"))
    project.write(f"{base}/Dockerfile", f"FROM {busybox}\nCOPY version /\n")
    project.write(
        f"{top}/Dockerfile", 'ARG BASE\r\nFROM ${BASE}\r\nARG WORD\r\nENV WORD=$WORD\r\nENTRYPOINT ["false"]\r\n'
    )
    build = f"{{context: {top}, base: {base}, args: {{WORD: built}}}}"
    project.jobs(f"job: {{container: {{build: {build}}}, run: echo $WORD $(cat /version), matrix: {{n: [1, 2]}}}}")

    def builds_for(version):
        project.write(f"{base}/version", version)
        run = project.run("-j", 2, expect=0)
        for folder in (base, top):
            made.extend(image["Id"] for image in api.images(filters={"label": f"lanes.image={folder}"}))
        assert all(run.log(job).endswith(f"built {version}\n") for job in run.outcomes)
        return run.output.count("building docker/")

    assert [builds_for("1"), builds_for("1"), builds_for("2")] == [2, 0, 2]


def test_a_build_that_times_out_is_ended_while_the_run_goes_on(project, api, busybox):
    marker = os.urandom(8).hex()
    project.write("tools/Dockerfile", f"FROM {busybox}\nRUN sleep 600 # {marker}\n")
    project.jobs(
        """
        job: {container: {build: tools}, run: 'true', timeout: 15s}
        later: {after: job, run: 'echo waiting; until [ -e go ]; do sleep 0.1; done'}
        """
    )
    run = project.start("run", "-j", 1)
    wait_for_log(run, "waiting")
    wait_until(lambda: marker not in str(api.containers(all=True)), 30)
    project.write("go", "")
    assert "RUN sleep 600" in run.wait(3).log("main/job")
