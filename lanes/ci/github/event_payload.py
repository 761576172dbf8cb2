"""Reads the payload of the event that started the workflow.

See https://docs.github.com/en/webhooks/webhook-events-and-payloads#pull_request
"""

from collections.abc import Mapping
from pathlib import Path

import msgspec


class Head(msgspec.Struct):
    """The newest commit of a pull request's branch at the time of the event."""

    sha: str


class PullRequest(msgspec.Struct):
    """The pull request that an event is about."""

    number: int
    head: Head


class _Event(msgspec.Struct):
    pull_request: PullRequest | None = None


def read_pull_request(environ: Mapping[str, str]) -> PullRequest | None:
    """Return the event's pull request, or None if it has none, as with a push or a merge group, or is unreadable."""
    try:
        return msgspec.json.decode(Path(environ["GITHUB_EVENT_PATH"]).read_bytes(), type=_Event).pull_request
    except (KeyError, OSError, ValueError, msgspec.DecodeError):
        return None
