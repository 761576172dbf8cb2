"""Keeps the run's summary in one comment on the pull request, for `--github-comment`.

Comments are listed with GraphQL, which says whether each is minimized, and whether the token's account wrote it. The
REST API does not tell a workflow's token which account it has. Comments are written with REST:
https://docs.github.com/en/rest/issues/comments
"""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from lanes.ci.github.api_client import ApiClient, ApiError, UnknownOutcomeError
from lanes.ci.github.comment_body import comment_marker, render_comment
from lanes.ci.github.event_payload import PullRequest, read_pull_request
from lanes.plan.request import Request
from lanes.results import RunResult

MAX_PAGES = 30  # GitHub takes no more than 2,500 comments on a pull request.

# See https://docs.github.com/en/graphql/reference/objects#issuecomment
COMMENTS_QUERY = """
query ($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      headRefOid
      comments(first: 100, after: $after) {
        nodes { fullDatabaseId body viewerDidAuthor isMinimized }
        pageInfo { hasNextPage endCursor }
      }
    }
  }
}
"""


class _Comment(Struct, rename="camel"):
    full_database_id: int
    body: str
    viewer_did_author: bool
    is_minimized: bool


class _PageInfo(Struct, rename="camel"):
    has_next_page: bool
    end_cursor: str | None


class _CommentPage(Struct, rename="camel"):
    nodes: list[_Comment | None]
    page_info: _PageInfo


class _PullRequestState(Struct, rename="camel"):
    head_ref_oid: str
    comments: _CommentPage


class _Repository(Struct, rename="camel"):
    pull_request: _PullRequestState


class _QueryData(Struct):
    repository: _Repository


def write_comment(request: Request, environ: Mapping[str, str], result: RunResult, folder: Path) -> str:
    """Create or update the comment, unless the results say nothing about the pull request's present head.

    Return a sentence that says what was done. A failure raises `ApiError`.
    """
    pull_request = read_pull_request(environ)
    if pull_request is None:
        return "No comment was written, because the workflow's event has no pull request."
    if result.outcome == "cancelled":
        return "No comment was written, because the run was cancelled."
    # With this event, GITHUB_SHA is a commit of the base, and actions/checkout takes it by default.
    if environ.get("GITHUB_EVENT_NAME") == "pull_request_target" and result.scope.commit == environ.get("GITHUB_SHA"):
        return "No comment was written, because the run tested the base and not the pull request."
    client = ApiClient(environ, "pull-requests")
    marker = comment_marker(request, environ, result)
    body = render_comment(request, environ, result, folder, pull_request.head.sha)
    try:
        return _create_or_update(client, pull_request, marker, body)
    except UnknownOutcomeError:
        # The second attempt lists the comments again, so it finds a comment that the first has created after all.
        return _create_or_update(client, pull_request, marker, body)


def _create_or_update(client: ApiClient, pull_request: PullRequest, marker: str, body: str) -> str:
    """Put `body` into the comment that has the marker, or else into a new one, and say what was done."""
    head, comments = _read_head_and_comments(client, pull_request.number)
    if head != pull_request.head.sha:
        return "No comment was written, because the pull request has a newer commit."
    own_comments = [comment for comment in comments if _is_own(comment, marker)]
    if not own_comments:
        client.write("POST", f"issues/{pull_request.number}/comments", {"body": body})
        return f"The summary is in a new comment on pull request #{pull_request.number}."
    # Two runs at once may each have created a comment. One that is left alone would keep showing an old outcome.
    for comment in own_comments:
        client.write("PATCH", f"issues/comments/{comment.full_database_id}", {"body": body})
    return f"The comment on pull request #{pull_request.number} was updated."


def _is_own(comment: _Comment, marker: str) -> bool:
    """Return whether an earlier run of this command wrote the comment, and nobody has hidden it.

    The marker counts only at the start, because another comment of the same account may quote it from a job's output.
    """
    return comment.viewer_did_author and not comment.is_minimized and comment.body.startswith(marker)


def _read_head_and_comments(client: ApiClient, number: int) -> tuple[str, list[_Comment]]:
    """Return the pull request's present head commit, and all of its comments."""
    comments: list[_Comment] = []
    cursor = None
    for _ in range(MAX_PAGES):
        state = client.query(COMMENTS_QUERY, {"number": number, "after": cursor}, _QueryData).repository.pull_request
        comments += filter(None, state.comments.nodes)
        if not state.comments.page_info.has_next_page:
            return state.head_ref_oid, comments
        cursor = state.comments.page_info.end_cursor
    raise ApiError(f"GitHub listed more than {MAX_PAGES} pages of comments.")
