"""Tells an outage of the model's service from the other errors with which an agent's turn can end."""

import re

from lanes.text import without_full_stop
from lanes.trajectory.display_text import shorten

# A request timeout and a rate limit. Every status from 500 up is an outage too.
_PASSING_CLIENT_ERRORS = (408, 429)

# These are the ways in which agents and their SDKs print an HTTP status: "API Error: 529", "unexpected status 503",
# "last status: 429", '"code": 503', "HTTP 502" and, at the very start, "429 Too Many Requests".
_STATUS = re.compile(
    r"(?:^|\b(?:api error|error code|status(?:[ _]?code)?|code|http(?:/[\d.]+)?)\b)"
    r"[\s\\\"':=(\[]{0,6}([45]\d\d)\b(?![.,]\d)",
    re.IGNORECASE,
)
_EXHAUSTED_ACCOUNT = re.compile(
    r"\busage[ _]limit|hit your (\w+ ){0,2}limit|(hour|weekly|session|spend) (limit|cap) reached"
    r"|out of (extra usage|credits)|credit balance is too low|insufficient[ _]quota"
    r"|quota (was |has been )?(exceeded|exhausted)|resource[ _](has been )?exhausted"
    r"|(exceeded|exhausted) your (\w+ ){0,2}(quota|capacity)",
    re.IGNORECASE,
)
_UNAVAILABLE_SERVICE = re.compile(
    r"\brate[ _-]?limit|too many requests|overloaded|high (demand|load)|at capacity|no capacity available"
    r"|(service|temporarily|currently)[ _]unavailable|\[unavailable\]|internal server error|\bserver[ _]error"
    r"|bad gateway|gateway time-?out|error occurred while processing your request"
    r"|connection (was )?(error|failed|refused|reset|closed|lost|dropped|stalled|timed out)|unable to connect"
    r"|\bE(CONNREFUSED|CONNRESET|CONNABORTED|TIMEDOUT|NOTFOUND|AI_AGAIN|NETUNREACH|HOSTUNREACH)\b"
    r"|fetch failed|socket hang up|network error|error sending request|request timed out"
    r"|stream (disconnected|closed|ended|idle timeout)|premature close",
    re.IGNORECASE,
)
# Codex reports these as a stream that was disconnected, although the service did answer.
_AGENTS_OWN_FAILURE = re.compile(
    r"incomplete response returned|context[ _](window|length)|(prompt|input) is too long", re.IGNORECASE
)


def is_outage(message: str, status: object = None) -> bool:
    """Return whether an error means that the model's service was down, overloaded, rate-limited or out of quota.

    `message` must be an error that the agent's program reports, never text from the model or from a tool. `status` is
    the HTTP status, if the program gives it separately. A refused login and a request that the service rejects, such
    as a prompt that is too long, are not outages.
    """
    if not isinstance(status, int):
        found = _STATUS.search(message)
        status = int(found[1]) if found else 0
    if status >= 500 or status in _PASSING_CLIENT_ERRORS:
        return True
    if _EXHAUSTED_ACCOUNT.search(message):  # Anthropic reports an empty account with the status 400.
        return True
    if status >= 400 or _AGENTS_OWN_FAILURE.search(message):
        return False
    return bool(_UNAVAILABLE_SERVICE.search(message))


def describe_outage(error: str) -> str:
    """Return the phrase that tells a user of an outage."""
    return f"the model's service was unavailable ({without_full_stop(shorten(' '.join(error.split()), 200))})"
