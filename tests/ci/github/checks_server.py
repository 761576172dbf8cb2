"""The Checks API on loopback, with its documented limits."""

from contextlib import contextmanager

from tests.ci.github.api_server import REFUSAL, ApiHandler, api_server

CONCLUSIONS = {"success", "failure", "neutral", "cancelled", "skipped", "timed_out", "action_required"}


def is_valid(output):
    return (
        output["title"]
        and 0 < len(output["summary"].encode()) <= 65_535
        and len(output["annotations"]) <= 50
        and all(
            one["path"]
            and 1 <= one["start_line"] <= one["end_line"]
            and one["annotation_level"] in ("notice", "warning", "failure")
            and 0 < len(one["message"].encode()) <= 64_000
            and len(one["title"]) <= 255
            for one in output["annotations"]
        )
    )


class Handler(ApiHandler):
    def take(self, body):
        if self.path != "/repos/owner/name/check-runs" + ("/17" if self.command == "PATCH" else ""):
            return 404, REFUSAL
        if not is_valid(body["output"]) or body.get("conclusion", "success") not in CONCLUSIONS:
            return 422, REFUSAL
        self.server.check |= body
        self.server.annotations += body["output"]["annotations"]
        return 201 if self.command == "POST" else 200, {"id": 17}


@contextmanager
def checks_server():
    with api_server(Handler) as server:
        server.check, server.annotations = {}, []
        yield server
