"""Reads every page of an MCP list."""

from lanes.errors import LanesError
from lanes.trajectory.json_values import Object, to_text
from lanes.trajectory.mcp.client import Client
from lanes.trajectory.mcp.expect import FailedRequest

MAX_PAGES = 1_000


async def list_all(client: Client, kind: str, cursor: str = "") -> Object:
    """Return the first page of `KIND/list`, with the items of all later pages added to it.

    `kind` is `tools`, `resources` or `prompts`. Raise `LanesError` for a list that does not end.
    """
    method = f"{kind}/list"
    params = {"cursor": cursor} if cursor else {}
    first_page = await client.request(method, **params)
    items = list(first_page[kind])
    seen = {hash(to_text(first_page))}
    page = first_page
    while (next_cursor := page.get("nextCursor")) is not None:
        if len(seen) >= MAX_PAGES:
            raise LanesError(f"{method} has more than {MAX_PAGES:,} pages, the most that Lanes reads.")
        # An empty string is a valid cursor, but some servers use it to mean "no more pages". When they are asked for
        # that page, they return an error or the first page again.
        may_be_the_end = next_cursor == ""
        try:
            page = await client.request(method, cursor=next_cursor)
        except FailedRequest:
            if may_be_the_end:
                break
            raise
        fingerprint = hash(to_text(page))
        if fingerprint in seen:
            if may_be_the_end:
                break
            raise LanesError(f"{method} never ends: page {len(seen) + 1} repeats an earlier one.")
        seen.add(fingerprint)
        items += page[kind]
    return first_page | {kind: items}
