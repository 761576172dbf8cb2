import json
import signal
import socket
import subprocess
import sys

import pytest

from tests.support import is_running
from tests.trajectory.suite import SERVER, assert_table, graded, server

CALL = "assert: {tool: echo, expect: {not_error: true}}"


def test_a_misbehaving_server_ends_with_its_stderr_shown_and_nothing_left(project):
    modes = {
        "chatter": ("60s", "passed", "Listening!"),
        "crash": ("60s", "error", "exited with code 7 before it answered tools/call echo"),
        "flood": ("3s", "error", "a word on stdout"),
        "hang": ("3s", "error", "did not answer initialize within 3s"),
    }
    files = {
        mode: f"timeout: {timeout}, server: {{command: sh, args: [-c, {json.dumps(f'exec {server(mode)}')}]}}, {CALL}"
        for mode, (timeout, _, _) in modes.items()
    }
    for mode, case in graded(project, files, expect=1).items():
        shown, (_, status, words) = case.message + case.details + case.output, modes[mode]
        assert (case.status, words in shown, "a word on stderr" in shown) == (status, True, True), case
        assert not any(map(is_running, (project / f"{mode}.pids").read_text().split()))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_server_too(project, number):
    project.write("a.yaml", CALL)
    command = project.start("assert", "a.yaml", "--server", server("hang"), "--timeout", "10m")
    pids = project.wait_for("hang.pids").split()
    command.signal(number)
    assert command.wait().code in (-number, 128 + number)
    assert command.stderr == ""
    assert not any(map(is_running, pids))


def test_a_server_that_cannot_start_is_an_error(project):
    table = [
        (f"server: {{command: no-such-server}}, {CALL}", "error", "'no-such-server'"),
        (CALL, "error", "no server"),
    ]
    assert_table(project, table, expect=1)


def test_a_credential_that_a_server_repeats_is_masked(project):
    files = {"a": "assert: {tool: env, args: {name: MY_TOKEN}, expect: {equals: other}}"}
    case = graded(project, files, "--server", server(), env={"MY_TOKEN": "tok-91b4c07e55"})["a"]
    assert 'got "***"' in case.message
    assert "91b4c07e55" not in (project / "out.xml").read_text()


@pytest.fixture
def web_server():
    with subprocess.Popen([sys.executable, SERVER.with_name("web_server.py")], stdout=subprocess.PIPE) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        process.kill()


def test_http_and_sse(project, web_server):
    def check(transport, url, total=5, word="${WORD}", timeout="60s"):
        where = f"{{transport: {transport}, url: '{url}', headers: {{Authorization: 'Bearer {word}'}}}}"
        call = f"tool: add, args: {{a: 2, b: 3}}, capture_progress: true, expect: {{equals: {total}, min_progress: 1}}"
        return f"timeout: {timeout}, server: {where}, assert: {{{call}}}"

    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        silent_url, closed_url = (f"http://127.0.0.1:{each.getsockname()[1]}/" for each in (silent, closed))
        table = []
        for transport, url in ("http", f"{web_server}/mcp"), ("sse", f"{web_server}/sse"):
            table += [
                (check(transport, url), "passed", ""),
                (check(transport, url, total=6), "failed", 'got "5"'),
                (check(transport, url, word="wrong"), "error", "401"),
                (check(transport, f"{web_server}/nowhere"), "error", ""),
                (check(transport, closed_url), "error", "initialize failed"),
                (check(transport, silent_url, timeout="500ms"), "error", "did not answer"),
            ]
        assert_table(project, table, env={"WORD": "let-me-in", "NO_PROXY": "127.0.0.1"})
