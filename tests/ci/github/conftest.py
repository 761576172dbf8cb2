import io

import pytest

from lanes.ci.github.github_reporter import GitHubReporter
from lanes.plan.request import Request
from tests.ci.github.checks_server import checks_server
from tests.ci.github.runner import Step
from tests.report.replay import replay


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with checks_server() as running:
        yield running


@pytest.fixture
def step_of(tmp_path):
    """Reports a run whose folder and checkout are `tmp_path`, with its step summary in summary.md."""

    def report(result, environ=(), secrets=(), **request):
        stream = io.StringIO()
        environ = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"), **dict(environ)}
        replay(GitHubReporter(stream, Request(**request), environ, secrets), result, tmp_path)
        return Step(stream.getvalue())

    return report
