import json
import socket

import pytest

from lanes.results import Case
from tests.ci.github.api_server import TOKEN
from tests.report.replay import finished_job, finished_run


@pytest.fixture
def result(tmp_path):
    (tmp_path / "test_a.py").touch()
    text = "\n".join(["😀" * 1000] * 30)
    cases = [
        Case(name=f"test_{n}_{'x' * 300}", status="failed", message=text, file="test_a.py", line=n)
        for n in range(1, 121)
    ]
    return finished_run([finished_job(tmp_path, cases=cases)])


def test_a_check_takes_every_failure_once_within_the_limits(tmp_path, server, step_of, result):
    event = tmp_path / "event.json"
    event.write_text(json.dumps({"pull_request": {"number": 7, "head": {"sha": "b" * 40}}}))
    step = step_of(result, server.environ | {"GITHUB_EVENT_PATH": str(event)}, github_check=True, targets=("main",))
    assert [server.check[key] for key in ("name", "head_sha", "conclusion")] == ["Lanes main", "b" * 40, "failure"]
    assert [one["start_line"] for one in server.annotations] == list(range(1, 121))
    assert server.requests == 3
    assert step.commands == []


def test_a_rate_limit_is_waited_out(server, step_of, result):
    server.refusals = {
        1: (429, {"Retry-After": 0}),
        3: (403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 0}),
    }
    assert step_of(result, server.environ, github_check=True).commands == []
    assert len(server.annotations) == 120


@pytest.mark.parametrize(
    ("refusals", "environ", "requests", "cause"),
    [
        ({1: (403, {})}, {}, 1, "checks: write"),
        ({1: (429, {"Retry-After": 3600})}, {}, 1, "answered 429"),
        ({2: (502, {})}, {}, 2, "answered 502"),
        ({1: (301, {"Location": "/elsewhere"})}, {}, 1, "answered 301"),
        ({}, {"GITHUB_TOKEN": ""}, 0, "Set GITHUB_TOKEN"),
        ({}, {"GITHUB_TOKEN": f"{TOKEN}\n{TOKEN}"}, 0, "no usable answer"),
    ],
)
def test_without_a_check_the_step_reports(tmp_path, server, step_of, result, refusals, environ, requests, cause):
    server.refusals = dict(refusals)
    step = step_of(result, server.environ | environ, github_check=True)
    [notice] = step.all("notice")
    assert cause in notice["data"]
    assert TOKEN not in notice["data"]
    assert server.requests == requests
    assert len(step.all("error")) == 10
    assert "120 failed" in (tmp_path / "summary.md").read_text()


def test_a_stopped_run_does_not_wait_for_a_silent_server(tmp_path, server, step_of):
    result = finished_run([finished_job(tmp_path, outcome="cancelled")], outcome="cancelled", exit_code=143, signal=15)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        step = step_of(result, server.environ | {"GITHUB_API_URL": url}, github_check=True)
    assert "Timeout" in step.all("notice")[0]["data"]


def test_runs_of_different_cells_get_checks_of_different_names(server, step_of, result):
    step_of(result, server.environ, github_check=True, targets=("main",), matrix={"db": ("pg",)}, pythons=("3.12",))
    assert server.check["name"] == "Lanes main db=pg 3.12"
