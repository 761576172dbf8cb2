import re
import shutil
import signal
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.executors.docker.helpers import free_port, left_by
from tests.support import REPOSITORY, tool, wait_until

SLOW_SERVER = "sleep 1; mkdir /www; echo served > /www/index.html; httpd -p 8080 -h /www; echo up on 8080; sleep 600"
KINDS = {
    "tcp": "{tcp: 8080}",
    "http": "{http: /index.html}",
    "run": "{run: [wget, -qO-, 'http://127.0.0.1:8080']}",
    "log": r"{log: 'up on \d+'}",
}
FETCH = "busybox wget -Y off -qO- http://$MY_WEB_HOST:$MY_WEB_PORT_HTTP; echo $MY_WEB_HOST"


def web(image, ready, command=SLOW_SERVER):
    return f"{{my-web: {{image: '{image}', command: {command}, ports: {{http: 8080}}, ready: {ready}}}}}"


@pytest.fixture(scope="module")
def run(shared_project, busybox, no_shell):
    never = {
        "silent": web(busybox, "{tcp: 8080, timeout: 1s}", "echo thinking; sleep 600"),
        "own-loopback": web(busybox, "{tcp: 8080, timeout: 2s}", "'httpd -f -p 127.0.0.1:8080'"),
        "not-found": web(busybox, "{http: 8080/absent, timeout: 2s}", "httpd -f -p 8080"),
        "refusing": web(busybox, "{run: exit 7, timeout: 1s}", "sleep 600"),
        "dying": web(busybox, "{log: never}", "echo bad settings; exit 3"),
    }
    jobs = [f"{kind}: {{run: {FETCH}, services: {web(busybox, ready)}}}" for kind, ready in KINDS.items()]
    jobs += [f"{name}: {{run: echo started, services: {services}}}" for name, services in never.items()]
    jobs += [
        f"inside: {{run: {FETCH}, container: '{busybox}', services: {web(busybox, KINDS['tcp'])}}}",
        f"no-shell: {{run: 'true', services: {web(no_shell, KINDS['tcp'], '[/httpd, -f, -p, 8080]')}}}",
    ]
    shared_project.jobs("\n".join(jobs))
    return shared_project.run("-j", 4, expect=1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_host_job_starts_once_its_service_is_ready(run, kind):
    assert run.log(f"main/{kind}") == "served\n127.0.0.1\n"
    assert (run.job_folder(f"main/{kind}") / "services/my-web.log").read_text() == "up on 8080\n"


def test_a_container_job_finds_its_service_by_name(run):
    assert run.log("main/inside") == "served\nmy-web\n"


def test_a_service_needs_no_shell(run):
    assert run.job("main/no-shell")["outcome"] == "passed"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("silent", "not ready after 1s: nothing listens on port 8080"),
        ("own-loopback", "on its own loopback only"),
        ("not-found", "GET /absent gives status 404"),
        ("refusing", "exits with 7"),
        ("dying", "exited with 3 before it was ready, saying 'bad settings'"),
    ],
)
def test_a_service_that_never_gets_ready_is_an_error(run, name, cause):
    job = run.job(f"main/{name}")
    assert (job["outcome"], run.log(f"main/{name}")) == ("error", "")
    assert cause in job["reason"]


def test_its_log_is_kept_and_nothing_is_left(run, api):
    assert (run.job_folder("main/silent") / "services/my-web.log").read_text() == "thinking\n"
    assert left_by(api, run.result["id"]) == []


def test_hold_keeps_published_ports_up_until_ctrl_c(project, api, busybox):
    project.jobs(
        f"""
        held:
          container: {{image: "{busybox}", ports: {{debug: 5005}}}}
          run: echo debugger > index.html; httpd -p 5005; sleep 1
          timeout: 0.5s
          services: {web(busybox, KINDS["tcp"])}
        """
    )
    run = project.start("run", "--hold")
    wait_until(lambda: "held until Ctrl-C" in run.output)
    info = (run.folder / "jobs/main-held/session-info.txt").read_text()
    for name, answer in (("debug", b"debugger\n"), ("http", b"served\n")):
        [address] = re.findall(rf"{name}: (127\.0\.0\.1:\d+)", info)
        assert address in run.output
        assert build_opener(ProxyHandler({})).open(f"http://{address}").read() == answer
    listed = api.containers(filters={"label": f"lanes.run={run.folder.resolve().name}"})
    assert {port["IP"] for container in listed for port in container["Ports"]} == {"127.0.0.1"}
    run.signal(signal.SIGINT)
    assert run.wait(130).outcomes == {"main/held": "passed"}
    assert left_by(api, run.result["id"]) == []


def test_a_remote_daemon_serves_a_container_job_and_refuses_a_host_job(project, proxy, busybox):
    services = web(busybox, KINDS["http"])
    project.jobs(
        f"""
        inside: {{run: ({FETCH}) > out, container: '{busybox}', artifacts: out, services: {services}}}
        host: {{run: {FETCH}, services: {services}}}
        gateway: {{run: 'true', container: '{busybox}', pass_env: URL}}
        """
    )
    env = {"DOCKER_HOST": proxy.remote_url, "URL": "http://localhost:1"}
    refusal = project.run(env=env, expect=2).output
    assert "Give the job a 'container', or use a local daemon" in refusal
    assert "$URL names this machine's loopback address" in refusal
    run = project.run("main/inside", env=env | {"HTTP_PROXY": f"http://127.0.0.1:{free_port()}"}, expect=0)
    assert (run.job_folder("main/inside") / "artifacts/out").read_text() == "served\nmy-web\n"


def test_the_example_passes_against_postgresql(project, postgres):
    tool("psql")
    shutil.copytree(REPOSITORY / "examples/postgres", project.root, dirs_exist_ok=True, ignore=lambda *_: [".lanes"])
    project.write("lanes.yaml", (project / "lanes.yaml").read_text().replace("postgres:17", postgres))
    run = project.run(expect=0)
    report = run.job_folder("database/report")
    assert run.result["tests"]["passed"] == 2
    assert (report / "artifacts/accounts.csv").read_text() == "name,balance\ncash,100\nsavings,0\n"
    assert "ready to accept connections" in (report / "services/db.log").read_text()
