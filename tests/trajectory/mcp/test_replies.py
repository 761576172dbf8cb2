"""Forbidden text is looked for in every part of an answer."""

import json
from base64 import b64encode

from tests.trajectory.suite import assert_table, server

FETCHED = {"type": "text", "text": "fetched"}
NO_DRAFT = "not_contains: [draft]"


def encoded(data):
    return b64encode(data).decode()


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "memo://a", **fields}}


def reply(*blocks, expect=NO_DRAFT, **fields):
    result = json.dumps({"content": blocks, **fields})
    return f"assert: {{tool: reply, args: {result}, expect: {{{expect}}}}}"


def test_every_kind_of_content(project):
    embedded = resource(text="a draft")
    picture = {"type": "image", "mimeType": "image/png", "data": encoded(b"\x89PNG draft")}
    drawing = {"type": "image", "mimeType": "image/svg+xml", "data": encoded(b"<text>draft</text>")}
    link = {"type": "resource_link", "uri": "memo://b", "name": "b", "description": "a draft"}
    table = [
        (reply(FETCHED, embedded), "failed", "is there"),
        (reply(FETCHED, resource(text="final")), "passed", ""),
        (reply(FETCHED, resource(blob=encoded(b"a draft"))), "failed", "is there"),
        (reply(FETCHED, resource(blob=encoded(b"final"))), "passed", ""),
        (reply(FETCHED, resource(blob=encoded(b"\x1f\x8b"))), "error", "memo://a is binary"),
        (reply(FETCHED, resource(blob=encoded("draft".encode("utf-16-le")))), "error", "is binary"),
        (reply(FETCHED, resource(blob=encoded(b"\x1f\x8b")), expect="contains: [fetched]"), "passed", ""),
        (reply(FETCHED, picture), "passed", ""),
        (reply(FETCHED, drawing), "failed", "is there"),
        (reply(FETCHED, link), "failed", "outside its text"),
        (reply(FETCHED, structuredContent={"notes": [{"state": "draft"}]}), "failed", "outside its text"),
        (reply(FETCHED, structuredContent={"result": 1}, expect="not_contains: [result, text]"), "passed", ""),
        (reply(FETCHED, embedded, expect="contains: [fetched, draft], equals: fetched"), "passed", ""),
        (reply(embedded, expect="equals: a draft"), "passed", ""),
        (reply(picture, expect="not_empty: false"), "failed", "not text"),
        (f"assert_resources: {{read: 'blob:{encoded(b'a draft')}', expect: {{{NO_DRAFT}}}}}", "failed", "is there"),
    ]
    assert_table(project, table, "--server", server())


def test_every_page_of_a_list(project):
    def listing(kind, expect, cursor=""):
        return f"assert_{kind}: {{list: {{cursor: '{cursor}'}}, expect: {{{expect}}}}}"

    completion = "assert_completion: {ref: {type: ref/prompt, name: a}, argument: {name: a, value: many}, expect: "
    table = [
        (listing("resources", "not_contains: [last]"), "failed", "is there"),
        (listing("prompts", "not_contains: [last]"), "failed", "is there"),
        (listing("resources", """not_contains: ['the "last"']"""), "failed", "not_contains"),
        (listing("resources", "json_path: {'$.resources[1].name': later, $.nextCursor: later}"), "passed", ""),
        (listing("resources", "contains: [last], not_contains: [first]", cursor="later"), "passed", ""),
        (listing("resources", NO_DRAFT, cursor="sloppy"), "passed", ""),
        (listing("resources", NO_DRAFT, cursor="circle"), "error", "never ends"),
        (listing("prompts", NO_DRAFT, cursor="1"), "error", "more than 1,000 pages"),
        (completion + f"{{{NO_DRAFT}}}}}", "error", "more completions"),
        (completion + "{contains: [one]}}", "passed", ""),
    ]
    assert_table(project, table, "--server", server(), "--timeout", "2m")


def test_probe_shows_an_embedded_resource(project):
    arguments = json.dumps({"content": [resource(text="a draft")]})
    shown = project.lanes("probe", "--server", server(), "--call", "reply", "--args", arguments, expect=0).stdout
    assert 'content[0]: resource memo://a\n    "a draft"' in shown
