"""Builds with BuildKit, and with the classic builder where there is none."""

import io
import json
import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from lanes.executors.docker.client.api_errors import Refused
from tests.executors.docker.helpers import wait_for_log
from tests.support import wait_until

CLASSIC = {"DOCKER_BUILDKIT": "0"}


@pytest.fixture
def folder(api):
    """The name of a build context. Its images are removed afterwards."""
    name = f"tools-{os.urandom(4).hex()}"
    yield name
    for suffix in ("", "-base"):
        for image in api.images(filters={"label": f"lanes.image={name}{suffix}"}):
            with suppress(Refused):  # it has gone with its child, or goes with it
                api.remove_image(image["Id"], force=True)


@pytest.fixture(params=["buildkit", "classic"])
def builder(request, tmp_path):
    """The environment that selects each builder. It has a Docker config folder of its own."""
    if request.param == "buildkit":
        return request.getfixturevalue("with_buildkit")
    (tmp_path / "config").mkdir()
    return CLASSIC | {"DOCKER_CONFIG": tmp_path / "config"}


def test_buildkit_syntax_works_on_a_base_that_was_just_built(project, busybox, folder, with_buildkit):
    project.write(f"{folder}-base/Dockerfile", f"FROM {busybox}\nARG WORD\nRUN echo $WORD > /word\n")
    project.write(f"{folder}/script", "#!/bin/sh\ncat /word /made\n")
    project.write(
        f"{folder}/Dockerfile",
        """
        ARG BASE
        FROM ${BASE}
        ARG TARGETOS
        COPY --chmod=755 script /
        RUN --mount=type=cache,target=/cache echo os=$TARGETOS > /made
        """,
    )
    build = f"{{context: {folder}, base: {folder}-base, args: {{WORD: '--a,b=c'}}}}"
    project.jobs(f"job: {{container: {{build: {build}}}, run: /script}}")
    assert project.run(env=with_buildkit, expect=0).log("main/job").endswith("--a,b=c\nos=linux\n")
    assert project.run(env=with_buildkit, expect=0).log("main/job") == "--a,b=c\nos=linux\n"


@pytest.mark.parametrize(
    ("env", "why"), [(CLASSIC, "$DOCKER_BUILDKIT turns it off"), ({"PATH": "/absent"}, "no `docker` command")]
)
def test_without_buildkit_its_syntax_is_refused_before_any_job_starts(project, busybox, env, why):
    project.write("tools/Dockerfile", f"FROM {busybox}\nRUN <<END\ntouch /made\nEND\n")
    project.jobs("job: {container: {build: tools}, run: 'true'}")
    output = " ".join(project.run(env=env, expect=2).output.split())
    assert "a here-document on line 2, which only BuildKit understands" in output
    assert why in output


def test_the_image_gets_the_files_that_the_ignore_file_leaves(project, busybox, folder, builder):
    project.write(f"{folder}/Dockerfile", f"FROM {busybox}\nCOPY . /app\n")
    project.write(f"{folder}/.dockerignore", "build\n**/tests\nDockerfile\n.dockerignore\n")
    for name in ("BUILD", "build/out", "src/Tests/case", "src/tests/case", ".lanes/log"):
        project.write(f"{folder}/{name}", "1")
    (project / folder / "link").symlink_to("BUILD")
    project.jobs(
        f"job: {{container: {{build: {folder}}}, run: 'cd /app; echo files $(find . ! -type d | sort) $(cat link)'}}"
    )
    assert project.run(env=builder, expect=0).log("main/job").endswith("files ./BUILD ./link ./src/Tests/case 1\n")

    before = (project / folder / "BUILD").stat()
    os.utime(project.write(f"{folder}/BUILD", "2"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.run(env=builder, expect=0).log("main/job").endswith("case 2\n")


def test_a_new_parent_is_noticed_although_only_the_builder_knows_its_name(project, api, busybox, folder, with_buildkit):
    project.write(f"{folder}/Dockerfile", f"FROM lanes/{folder}:$TARGETOS\nENV A=b\n")
    project.jobs(f"job: {{container: {{build: {folder}}}, run: echo version $VERSION}}")
    for version in "12":
        dockerfile = io.BytesIO(f"FROM {busybox}\nENV VERSION={version}\n".encode())
        list(api.build(fileobj=dockerfile, tag=f"lanes/{folder}:linux", labels={"lanes.image": folder}, rm=True))
        assert project.run(env=with_buildkit, expect=0).log("main/job").endswith(f"version {version}\n")


def test_a_new_image_is_noticed_although_only_a_trigger_of_the_parent_names_it(project, api, busybox, folder):
    """It uses the classic builder, because the BuildKit of older daemons ignores `--from` in a trigger."""

    def build(tag, instruction):
        dockerfile = io.BytesIO(f"FROM {busybox}\n{instruction}\n".encode())
        list(api.build(fileobj=dockerfile, tag=f"lanes/{folder}:{tag}", labels={"lanes.image": folder}, rm=True))

    build("parent", f"ONBUILD COPY --from=lanes/{folder}:tool /version /version")
    project.write(f"{folder}/Dockerfile", f"FROM lanes/{folder}:parent\nENV A=b\n")
    project.jobs(f"job: {{container: {{build: {folder}}}, run: cat /version}}")
    for version in "12":
        build("tool", f"RUN echo version {version} > /version")
        assert project.run(env=CLASSIC, expect=0).log("main/job").endswith(f"version {version}\n")


def test_the_parent_of_a_stage_that_buildkit_skips_is_not_pulled(project, busybox, folder, with_buildkit):
    with socket.socket() as no_registry:
        no_registry.bind(("127.0.0.1", 0))
        absent = f"127.0.0.1:{no_registry.getsockname()[1]}/absent"
        project.write(f"{folder}/Dockerfile", f"FROM {absent} AS docs\nFROM {busybox}\nENV A=b\n")
        project.jobs(f"job: {{container: {{build: {folder}}}, run: 'true'}}")
        project.run(env=with_buildkit, expect=0)


def test_no_credential_helper_is_asked_when_every_image_is_there(project, busybox, folder, builder):
    helper = project.write("bin/docker-credential-expired", '#!/bin/sh\ntouch "$0.asked"; exit 1\n', executable=True)
    config = {"credHelpers": {"unrelated.invalid": "expired"}, "credsStore": "absent"}
    Path(builder["DOCKER_CONFIG"], "config.json").write_text(json.dumps(config))
    project.write(f"{folder}/Dockerfile", f"FROM {busybox}\nENV A=b\n")
    project.jobs(f"job: {{container: {{build: {folder}}}, run: 'true'}}")
    project.run(env=builder | {"PATH": f"{helper.parent}:{os.environ['PATH']}"}, expect=0)
    assert not Path(f"{helper}.asked").exists()


def test_a_failed_build_says_why_and_keeps_its_output(project, api, busybox, builder):
    marker = os.urandom(8).hex()
    project.write("tools/Dockerfile", f"FROM {busybox}\nRUN echo no space $((6 * 7)); exit 9 # {marker}\n")
    project.jobs("job: {container: {build: tools}, run: 'true'}")
    run = project.run(env=builder, expect=1)
    job = run.job("main/job")
    assert job["outcome"] == "error"
    assert "could not build tools" in job["reason"]
    assert "code: 9" in job["reason"]
    assert "no space 42" in run.log("main/job")
    assert marker not in str(api.containers(all=True))


def test_a_stop_ends_a_build(project, busybox, builder):
    seconds = f"600.{os.getpid()}"
    project.write("tools/Dockerfile", f"FROM {busybox}\nRUN echo began $((6 * 7)); sleep {seconds}; true\n")
    project.jobs("job: {container: {build: tools}, run: 'true'}")
    run = project.start("run", env=builder)
    wait_for_log(run, "began 42")
    began = time.monotonic()
    run.signal(signal.SIGTERM)
    assert run.wait().outcomes == {"main/job": "cancelled"}
    assert time.monotonic() - began < 15
    wait_until(lambda: not [each for each in psutil.process_iter(["cmdline"]) if seconds in str(each.info)], 30)
