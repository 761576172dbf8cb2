"""Each key is shown to pass and to fail."""

import json

from tests.trajectory.suite import assert_table, server

REPLY = json.dumps({"items": [{"id": 1}, {"id": 2}], "net_delta": -3})
EXPECTATIONS = [
    ("not_error", "true", "false"),
    ("is_error", "false", "true"),
    ("not_empty", "true", "false"),
    ("equals", f"' {REPLY} '", "items"),
    ("contains", "[items, delta]", "[items, Delta]"),
    ("contains_any", "[x, items]", "[x, y]"),
    ("not_contains", "[x]", "[x, items]"),
    ("in_order", "[id, id, delta]", "[delta, id]"),
    ("matches_regex", r"['-\d}\z']", "['^items']"),
    ("json_path", "{'$.items[1].id': '2'}", "{'$.items[2].id': 2}"),
    ("min_results", "2", "3"),
    ("max_results", "2", "1"),
    ("net_delta", "-3", "3"),
]


def both(template, good, bad, words):
    return [(template.replace("VALUE", good), "passed", ""), (template.replace("VALUE", bad), "failed", words)]


def test_expectations_about_the_reply(project):
    call = f"assert: {{tool: echo, args: {{text: '{REPLY}'}}, expect: {{KEY: VALUE}}}}"
    table = [row for key, good, bad in EXPECTATIONS for row in both(call.replace("KEY", key), good, bad, key)]
    table += [
        (r'assert: {tool: echo, args: {text: "Found:\n[5]"}, expect: {json_path: {"$[0]": 5}}}', "passed", ""),
        ("assert: {tool: echo, args: {text: words}, expect: {max_results: 1}}", "failed", "not JSON"),
        ("assert: {tool: echo, args: {text: ' [] '}, expect: {not_empty: true}}", "failed", "is empty"),
        ("assert: {tool: echo, args: {a: null}, expect: {json_path: {$.a: null}}}", "passed", ""),
        ("assert: {tool: unknown, expect: {is_error: true}}", "failed", "JSON-RPC error -32602"),
        ("assert: {tool: malformed, expect: {not_error: true}}", "failed", "not valid MCP"),
        ("assert: {tool: echo, expect: {file_not_exists: ['{{fixture}}/a']}}", "error", "no fixture folder"),
    ]
    assert_table(project, table, "--server", server())


def test_files_setup_and_variables(project):
    kept = project.write("fixture/kept", "old")
    write = "assert: {tool: write, args: {path: '{{fixture}}/new', text: fresh}, expect: {VALUE}}"
    capture = "setup: [{tool: echo, args: {a: [{id: 7}]}, capture: {id: 'VALUE'}}], "
    table = [
        *both(write, "file_contains: {'{{fixture}}/new': fresh}", "file_contains: {'{{fixture}}/kept': x}", "lacks"),
        *both(write, "file_not_contains: {'{{fixture}}/new': x}", "file_not_contains: {nowhere: x}", "cannot read"),
        *both(write, "file_not_exists: ['{{fixture}}/x']", "file_not_exists: ['{{fixture}}/new']", "exists"),
        *both(write.replace("/new", "/kept"), "not_error: true", "file_unchanged: ['{{fixture}}/kept']", "changed"),
        *both(write, "file_unchanged: ['{{fixture}}/kept']", "file_unchanged: ['{{fixture}}/x']", "could not read"),
        (write.replace("VALUE", "file_not_exists: ['{{fixtur}}/new']"), "error", "no setup step captures"),
        *both(
            capture + "assert: {tool: echo, args: {text: 'n{{id}}'}, expect: {equals: n7}}", "$.a[0].id", "$.b", "$.b"
        ),
        ("server: {env: {A: '${OUTER}!'}}, assert: {tool: env, args: {name: A}, expect: {equals: hi!}}", "passed", ""),
        ("assert: {tool: env, args: {name: OUTER}, expect: {equals: hi}}", "passed", ""),
    ]
    assert_table(project, table, "--server", server(), "--fixture", "fixture", env={"OUTER": "hi"})
    assert (list(kept.parent.iterdir()), kept.read_text()) == ([kept], "old")


def test_a_link_in_a_fixture_neither_breaks_nor_leads_back_to_the_original(project):
    kept = project.write("fixture/kept", "old")
    project.write("data/common", "shared")
    (project / "fixture/absolute").symlink_to(kept)
    (project / "fixture/relative").symlink_to("../data/common")
    request = "tool: write, args: {path: '{{fixture}}/absolute', text: new}"
    expect = "file_contains: {'{{fixture}}/kept': new, '{{fixture}}/relative': shared}"
    table = [(f"assert: {{{request}, expect: {{{expect}}}}}", "passed", "")]
    assert_table(project, table, "--server", server(), "--fixture", "fixture")
    assert kept.read_text() == "old"


def test_the_other_blocks(project):
    def block(name, request, good="", bad="zzz"):
        return both(f"{name}: {{{request}, expect: {{contains: [VALUE]}}}}", good, bad, "contains")

    def offering(capability, tool, good):
        rows = block("assert", f"tool: {tool}", good)
        return [(f"server: {{client_capabilities: {{{capability}}}}}, {text}", *rest) for text, *rest in rows]

    logs = "assert_logging: {set_level: debug, tool: work, expect: {KEY: VALUE}}"
    notices = "assert_notifications: {tool: work, expect: {KEY: VALUE}}"
    table = [
        *block("assert_resources", "list: {cursor: second}", "second", "first"),
        *block("assert_resources", "read: 'memo://a', unsubscribe: 'memo://a'", "'text of memo://a'"),
        *both("assert_resources: {subscribe: 'memo://VALUE', expect_notification: true}", "busy", "idle", "no update"),
        *block("assert_prompts", "list: {}", "greet"),
        *block("assert_prompts", "get: {name: greet, arguments: {who: 007}}", "A greeting, 'Hello, 007'"),
        *block(
            "assert_completion", "ref: {type: ref/resource, name: a}, argument: {name: a, value: py}", "python, uri"
        ),
        *block("assert_sampling", "tool: sample, mock_text: canned, mock_model: tiny", "canned, tiny"),
        *offering("roots: ['/a b']", "roots", "'file:///a%20b'"),
        *offering("sampling: {text: canned}", "sample", "canned, end_turn"),
        *offering("elicitation: {content: {colour: red}}", "elicit", "accept, red"),
        *offering("elicitation: {action: decline}", "elicit", "decline"),
        *both("assert: {tool: work, capture_progress: true, expect: {min_progress: VALUE}}", "3", "4", "got 3"),
        *both(logs.replace("KEY", "min_messages"), "1", "2", "got 1"),
        *both(logs.replace("KEY", "contains_level"), "[warning]", "[error]", "got warning"),
        *both(logs.replace("KEY", "contains_data"), "[disk]", "[warning]", "none has"),
        *both(notices.replace("KEY", "min_count"), "2", "3", "got 2"),
        *both(notices.replace("KEY", "max_count"), "2", "1", "got 2"),
        *both(notices.replace("KEY", "not_methods"), "[other]", "[notifications/progress]", "progress came"),
        *both(notices.replace("KEY", "methods"), "[custom/event, notifications/progress]", "[other]", "no other"),
        *both(notices.replace("KEY", "not_methods"), "[other]", "[custom/event]", "custom/event came"),
        *both(notices.replace("KEY", "not_contains_data"), "[eight]", "[seven]", "seven"),
        ("assert_notifications: {tool: fail, expect: {max_count: 0}}", "failed", "result is an error"),
    ]
    assert_table(project, table, "--server", server())
