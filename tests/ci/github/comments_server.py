"""The comments of pull request 7 on loopback, with GitHub's limits."""

import json
import re
from contextlib import contextmanager

from tests.ci.github.api_server import REFUSAL, ApiHandler, api_server

HEAD = "b" * 40
FIRST_ID = 3_000_000_000


def add_comment(server, body, own=True, minimized=False):
    comment_id = str(FIRST_ID + len(server.comments))
    comment = {"fullDatabaseId": comment_id, "body": body, "viewerDidAuthor": own, "isMinimized": minimized}
    server.comments.append(comment)
    return comment


class Handler(ApiHandler):
    def take(self, body):
        if self.path == self.server.graphql_path:
            return 200, self.page(body["query"], body["variables"])
        if len(body["body"]) > 65_536:
            return 422, REFUSAL
        request = (self.command, self.path.removeprefix(f"{self.server.rest_path}/repos/owner/name/issues/"))
        if request == ("POST", "7/comments"):
            return 201, {"id": int(add_comment(self.server, body["body"])["fullDatabaseId"])}
        for comment in self.server.comments:  # A token that may write can also edit the comments of others.
            if request == ("PATCH", f"comments/{comment['fullDatabaseId']}"):
                comment["body"] = body["body"]
                return 200, {"id": int(comment["fullDatabaseId"])}
        return 404, REFUSAL

    def page(self, query, variables):
        size = int(re.search(r"first: (\d+)", query)[1])
        if size > 100 or [variables[name] for name in ("owner", "name", "number")] != ["owner", "name", 7]:
            return {"data": None, "errors": [{"message": "Could not resolve to a PullRequest."}]}
        start = int(variables["after"] or 0)
        end = start + size
        page_info = {"hasNextPage": end < len(self.server.comments), "endCursor": str(end)}
        comments = {"nodes": self.server.comments[start:end], "pageInfo": page_info}
        return {"data": {"repository": {"pullRequest": {"headRefOid": self.server.head, "comments": comments}}}}


@contextmanager
def comments_server(event_file):
    event_file.write_text(json.dumps({"pull_request": {"number": 7, "head": {"sha": HEAD}}}))
    with api_server(Handler) as server:
        server.comments, server.head = [], HEAD
        server.rest_path, server.graphql_path = "", "/graphql"
        server.environ |= {
            "GITHUB_EVENT_NAME": "pull_request",
            "GITHUB_EVENT_PATH": str(event_file),
            "GITHUB_JOB": "tests",
            "GITHUB_RUN_ID": "99",
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_WORKFLOW_REF": "owner/name/.github/workflows/ci.yml@refs/pull/7/merge",
        }
        yield server
