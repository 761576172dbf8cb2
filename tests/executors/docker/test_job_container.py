"""Users, mounts, caches and secrets."""

import base64
import json
import socket
import subprocess
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import psutil
import pytest

from lanes.executors.docker import cache_volumes
from tests.executors.docker.helpers import containers_of, wait_for_log
from tests.support import Project

WAIT = "echo waiting; until [ -e /tmp/go ]; do sleep 0.1; done"


def let_go(api, container):
    api.exec_start(api.exec_create(container, ["touch", "/tmp/go"]), detach=True)


def test_two_different_users_each_own_their_side_and_only_the_socket_is_mounted(caller, api, daemon, python):
    caller.write("source/private.txt", "old\n").chmod(0o600)
    caller.write(
        "ping.py",
        r"""
        import socket
        daemon = socket.socket(socket.AF_UNIX)
        daemon.connect("/var/run/docker.sock")
        daemon.sendall(b"GET /_ping HTTP/1.0\r\n\r\n")
        print(daemon.recv(99).split()[1].decode())
        """,
    )
    caller.jobs(
        f"""
        plain:
          container: {{image: "{python}", user: "2345:2345"}}
          run: |
            echo new >> source/private.txt; touch source/added ~/at-home; id -u > $LANES_JOB_DIR/uid
            find /lanes -perm -o+w; {WAIT}
          artifacts: source
        socket:
          container: {{image: "{python}", user: "2345:2345", docker_socket: true}}
          run: python ping.py; {WAIT}
        """
    )
    caller.own_everything()
    run = caller.start("run", "-j", 2)
    wait_for_log(run, "waiting", "main-plain")
    mounts = {}
    for container in containers_of(api, wait_for_log(run, "waiting", "main-socket")):
        mounts[container["Labels"]["lanes.job"]] = [m["Source"] for m in api.inspect_container(container)["Mounts"]]
        let_go(api, container["Id"])
    folder = run.wait(0).job_folder("main/plain")

    assert mounts == {"main/plain": [], "main/socket": [daemon.endpoint.socket_path]}
    assert (run.log("main/plain"), run.log("main/socket")) == ("waiting\n", "200\nwaiting\n")
    assert (folder / "uid").read_text() == "2345\n"
    assert (folder / "artifacts/source/private.txt").read_text() == "old\nnew\n"
    assert {path.lstat().st_uid for path in caller.root.rglob("*")} == {caller.uid}


def test_caches_are_volumes_that_each_cell_keeps(project, busybox):
    project.jobs(
        f"""
        job:
          container: {{image: "{busybox}", user: "${{{{ matrix.user }}}}"}}
          matrix: {{user: [app, "1234"]}}
          caches: [~/.cache/tool, build/cache, /var/cache/tool]
          run: |
            touch ~/.cache/beside build/beside
            for cache in ~/.cache/tool build/cache /var/cache/tool; do printf x >> $cache/runs; cat $cache/runs; done
            echo " $HOME"
        """
    )
    try:
        project.run(expect=0)
        run = project.run(expect=0)
        assert [run.log(job) for job in run.outcomes] == ["xxxxxx /home/app\n", "xxxxxx /lanes/home\n"]
        assert len(cache_volumes.caches(project.root)) == 6
    finally:
        for volume in cache_volumes.caches(project.root):
            cache_volumes.clear(volume)
    assert cache_volumes.caches(project.root) == []


@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_cache_is_mounted_in_a_project_below_the_top_of_a_repository(project, busybox, is_ignored):
    """A folder that its repository ignores is copied alone, which shows only after the container has started."""
    job = f"{{container: '{busybox}', caches: [cache], run: 'pwd; grep -c \" $PWD/cache \" /proc/mounts'}}"
    project.write("sub/lanes.yaml", f"lanes:\n  main:\n    jobs:\n      job: {job}\n")
    project.write(".gitignore", "sub/\n" if is_ignored else "")
    subprocess.run(["git", "init", "-q", project.root], check=True)
    inner = Project(project / "sub")
    try:
        assert inner.run(expect=0).log("main/job") == ("/lanes/work\n1\n" if is_ignored else "/lanes/work/sub\n1\n")
    finally:
        inner.close()
        for volume in cache_volumes.caches(inner.root):
            cache_volumes.clear(volume)


def test_a_workspace_that_cannot_be_prepared_leaves_no_container(project, api, busybox):
    project.jobs(f"job: {{container: '{busybox}', run: 'true', patches: [{{file: absent, regex: a, to: b}}]}}")
    run = project.run(expect=None)
    assert run.outcomes == {"main/job": "error"}
    assert "absent" in run.job("main/job")["reason"]
    assert api.containers(all=True, filters={"label": f"lanes.project={project.root}"}) == []


@contextmanager
def serving(address, folder):
    with HTTPServer((address, 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_a_secret_reaches_the_job_and_nothing_else(project, api, busybox, tmp_path):
    token, key = "s3cr3t-" + tmp_path.name, "key-in-the-url"
    (tmp_path / key).write_text("through the gateway\n")
    project.jobs(
        f"""
        job:
          container: "{busybox}"
          secrets: [TOKEN, URL]
          services: {{echo: {{image: "{busybox}", command: [nc, -l, -p, 7, -e, sh, -c, "cat >&2"], ready: {{tcp: 7}}}}}}
          run: |
            echo ${{#TOKEN}} $TOKEN $URL | tee out.txt $LANES_JOB_DIR/own.txt; printf %s $TOKEN | base64
            echo $TOKEN | nc $ECHO_HOST 7; wget -qO- $URL; {WAIT}
          artifacts: out.txt
        """,
        top="publish: published",
    )
    with serving(
        api.inspect_network("bridge")["IPAM"]["Config"][0]["Subnet"].split("/")[0][:-1] + "1", tmp_path
    ) as port:
        run = project.start("run", env={"TOKEN": token, "URL": f"http://localhost:{port}/{key}"})
        run_id = wait_for_log(run, "waiting")
    inspected = [api.inspect_container(container) for container in containers_of(api, run_id)]
    [job] = [container for container in inspected if "lanes.service" not in container["Config"]["Labels"]]
    seen = json.dumps([inspected, [api.exec_inspect(each) for each in job["ExecIDs"]]])
    seen += str([process.info for process in psutil.process_iter(["cmdline"])])
    let_go(api, job["Id"])
    seen += run.wait(0).output
    for path in (
        path for folder in (run.folder, project / "published") for path in folder.rglob("*") if path.is_file()
    ):
        seen += path.read_text(errors="replace")
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                seen += str([archive.read(name) for name in archive.namelist()])

    assert run.log("main/job").startswith(f"{len(token)} *** ***\n")
    assert "through the gateway" in run.log("main/job")
    assert (run.job_folder("main/job") / "services/echo.log").read_text() == "***\n"
    assert [secret for secret in (token, key, base64.b64encode(token.encode()).decode()) if secret in seen] == []


def test_a_gateway_on_loopback_only_fails_the_preflight(project, busybox):
    project.jobs(f"job: {{container: '{busybox}', pass_env: [API_*], run: 'true'}}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        run = project.run(env={"API_URL": f"http://localhost:{server.getsockname()[1]}"}, expect=2)
    assert "$API_URL" in run.output
    assert "Make it listen on 0.0.0.0" in run.output
