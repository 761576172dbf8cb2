"""Containers without a network, and what an agent in a container is told."""

import json
import socket

from tests.executors.docker.helpers import left_by
from tests.trajectory import samples

SERVE = "mkdir /www; echo served > /www/index.html; httpd -f -p 8080 -h /www"


def define(project, **jobs):
    project.write("lanes.yaml", json.dumps({"lanes": {"main": {"jobs": jobs}}}))


def test_a_container_without_a_network_has_only_loopback(project, busybox):
    script = 'ls /sys/class/net; echo "$API"; httpd -p 127.0.0.1:8080 -h .; busybox wget -Y off -qO- "$API/page"'
    project.write("page", "own server\n")
    keys = {"run": script, "pass_env": ["API"]}
    define(
        project,
        none={"container": {"image": busybox, "network": "none"}} | keys,
        false={"container": {"image": busybox, "network": False}} | keys,
        default={"container": busybox, "run": "ls /sys/class/net"},
    )
    run = project.run(expect=0, env={"API": "http://127.0.0.1:8080"})
    assert run.log("main/none") == run.log("main/false") == "lo\nhttp://127.0.0.1:8080\nown server\n"
    assert "eth0" in run.log("main/default")


def test_such_a_container_reaches_its_services_but_not_the_host(project, api, busybox):
    """The host would have the first address of the container's network. The server there is the test's own."""
    with socket.create_server(("0.0.0.0", 0)) as server:
        script = f"""
            busybox wget -Y off -qO- http://$WEB_HOST:$WEB_PORT_HTTP
            host=$(busybox hostname -i | busybox sed 's/[0-9]*$/1/')
            busybox nc -w 1 $host {server.getsockname()[1]} -e /bin/true && echo reached || echo unreachable
        """
        services = {"web": {"image": busybox, "command": SERVE, "ports": {"http": 8080}, "ready": {"http": "/"}}}
        define(
            project,
            offline={"container": {"image": busybox, "network": "none"}, "services": services, "run": script},
            online={"container": busybox, "services": services, "run": script},
        )
        run = project.run(expect=0)
    assert run.log("main/online").split() == ["served", "reached"]
    assert run.log("main/offline").split()[0] == "served"
    assert run.log("main/offline").split()[-1] == "unreachable"
    assert left_by(api, run.folder.name) == []


def test_ports_need_a_network(project):
    define(project, a={"container": {"image": "x", "network": "none", "ports": {"debug": 5005}}, "run": "true"})
    assert "cannot publish 'ports'" in project.run(expect=2).output


def test_nothing_in_the_container_of_an_agent_names_the_eval(project, busybox):
    project.write("rules.yaml", "trajectory: [{type: order, tools: [find, apply_edit]}]")
    project.write("transcript", samples.claude_stream())
    project.write("agent", "#!/bin/sh\n{ env; busybox hostname; } >&2; touch $TMPDIR/x ~/x && cat transcript", True)
    job = {
        "workspace": "sandbox",
        "files": ["agent", "transcript"],
        "container": {"image": busybox, "user": "4321", "network": "none"},
        "agent": {"vendor": "claude", "bin": "./agent", "prompt": "Go."},
        "assertions": "rules.yaml",
        "matrix": {"case": ["tricky"]},
        "env": {"OWN": "kept"},
        "check": '[ "$MATRIX_CASE" = tricky ]',
    }
    define(project, scenario=job)
    run = project.run("main/scenario", expect=0)
    log = run.log("main/scenario[case=tricky]")
    seen = "\n".join(line for line in log.lower().splitlines() if not line.startswith("lanes: "))
    assert "own=kept" in seen
    assert [word for word in ("lanes", "scenario", "tricky") if word in seen] == []
    assert run.job("main/scenario[case=tricky]")["confinement"] == "hidden"
