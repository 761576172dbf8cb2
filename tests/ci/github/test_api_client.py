import threading

import pytest

from lanes.ci.github.api_client import ApiClient, UnknownOutcomeError
from tests.ci.github.api_server import ApiHandler, api_server


def test_an_answer_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    given_up = threading.Event()

    class Trickle(ApiHandler):
        def answer(self):
            self.reply(201, {"Content-Length": 1010}, b'{"id": 17}')
            for _ in range(1000):
                given_up.wait(0.02)
                self.wfile.write(b" ")

        do_POST = answer

    with api_server(Trickle) as server:
        with pytest.raises(UnknownOutcomeError, match="Timeout"):
            ApiClient(server.environ, "checks", timeout=0.2).write("POST", "check-runs", {})
        given_up.set()
