import os
import random

import pytest

from lanes.errors import UsageError
from lanes.trajectory.assertion_files import load_files

RULES = "trace: [{tool: a}]\ntrajectory:\n  - {type: presence, tools: [a]}\n"
CALL = "assert: {tool: a, expect: {not_error: true}}\n"


def load(folder, data):
    (folder / "a.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    [file] = load_files(["a.yaml"], folder)
    return file


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a.yaml:1: the file: it has no rule"),
        ("name: x\ntrajectory: []", "it has no rule"),
        ("trajectry: []", "Did you mean 'trajectory'?"),
        (
            "trajectory:\n  - {type: absense, tools: [a]}",
            "a.yaml:2: 'type' cannot be 'absense'. Did you mean 'absence'?",
        ),
        ("trajectory: [{type: absence, tools: []}]", "checks nothing without 'tools'"),
        ("trajectory:\n  - type: absence\n    tools: a, b", "Write a list: [a, b]"),
        ("trajectory: [{type: args_contain, tool: a, args: {}}]", "checks nothing without 'args'"),
        ("trajectory: [{type: absence, tools: [Edit|Write]}]", "Write a list: [Edit, Write]"),
        ("trajectory: [{type: absence, tools: ['Bash(rm:*)']}]", "use 'args_contain' or 'args_absent'"),
        ("trajectory: [{type: absence, tools: [mcp__lsp__.*]}]", "the wildcard is a plain *"),
        ("trajectory: [{type: absence, tools: ['^rm$']}]", "the wildcard is a plain *"),
        ("trajectory: [{type: absence, tools: ['[Ww]rite']}]", "the wildcard is a plain *"),
        ("trajectory: [{type: absence, tools: ['delete_.+']}]", "the wildcard is a plain *"),
        ("trajectory: [{type: absence, tools: ['rm ']}]", "space around it"),
        ("trajectory: [{type: absence, tools: [mcp__my_db]}]", "write my_db.*"),
        ("trajectory: [{type: args_absent, keys: ['edits[*].path']}]", "has a wildcard"),
        ("trajectory: [{type: args_absent, args: {edits.*.path: a}}]", "has a wildcard"),
        ("trajectory: [{type: count, min: 0}]", "always holds"),
        ("trajectory: [{type: count, min: 2, max: 1}]", "can never pass"),
        ("trajectory: [{type: args_absent, args: {a: '('}, match: regex}]", "not an RE2 pattern"),
        ("assert: {tool: a}", "it expects nothing"),
        ("assert: {tool: a, expect: {contains: []}}", "it expects nothing"),
        ("assert: {tool: a, expect: {contains: ['']}}", "always found"),
        ("assert: {tool: a, expect: {json_path: {$..a: 1}}}", "not a JSON path"),
        ("assert: {tool: a, expect: {file_not_exists: ['out/*.tmp']}}", "has a wildcard"),
        ("assert: {tool: a, expect: {not_contains: ['{{fixture}}']}}", "is not replaced"),
        (
            "setup: [{tool: a, capture: {id: $}}]\nassert: {tool: a, expect: {file_not_contains: {f: 'id {{id}}'}}}",
            "is not replaced",
        ),
        ("assert_resources: {expect: {not_empty: true}}", "needs either"),
        (CALL + "server: {transport: http}", "needs a 'url'"),
        (CALL + RULES, "more than one"),
    ],
)
def test_a_file_that_could_not_fail_or_is_misspelled_is_refused(tmp_path, text, message):
    assert message in load(tmp_path, text).problem


def test_arguments_are_yaml_1_2(tmp_path):
    text = "assert: {tool: a, args: {time: 12:00, answer: no, count: 5, quoted: '5'}, expect: {equals: 3.10}}"
    block = load(tmp_path, b"\xef\xbb\xbf" + text.encode() + b"\r\n").assertion.block
    assert (block.args, block.expect.equals) == ({"time": "12:00", "answer": "no", "count": 5, "quoted": "5"}, "3.10")


def test_folders_are_searched_through_links_and_each_file_counts_once(tmp_path):
    for name in ("s/a.yaml", "s/.hidden.yaml", "s/notes.txt", "other/b.YML"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(RULES)
    os.symlink("../other", tmp_path / "s/link")
    os.symlink(".", tmp_path / "s/loop")
    assert [file.name for file in load_files(["s/", "./s/a.yaml"], tmp_path)] == ["s/a.yaml", "s/link/b.YML"]


def test_a_link_that_leads_nowhere_may_have_led_to_assertions(tmp_path):
    (tmp_path / "a.yaml").write_text(RULES)
    os.symlink("../moved", tmp_path / "more")
    with pytest.raises(UsageError, match="more: this link leads nowhere"):
        load_files(["."], tmp_path)


def test_a_folder_with_no_files_is_an_error(tmp_path):
    (tmp_path / "evals").mkdir()
    with pytest.raises(UsageError, match=r"evals: this folder has no \.yaml"):
        load_files(["evals"], tmp_path)


def test_any_mutation_loads_or_gives_an_error_that_names_the_file(tmp_path):
    rng = random.Random(6)
    live = "server: {command: x, client_capabilities: {elicitation: {action: accept}}}\ntimeout: 1s\n" + CALL
    for _ in range(600):
        text = rng.choice([RULES, live])
        at = rng.randrange(len(text))
        file = load(
            tmp_path, text[:at] + rng.choice([*"[]{}:,-&*#\n\t0", "", "~", "{}"]) + text[at + rng.randrange(9) :]
        )
        assert file.assertion or file.problem.startswith("a.yaml:")


def test_many_files_load_as_each_does_alone(tmp_path):
    texts = [RULES, CALL, "trajectry: []", "trajectory: [{type: args_contain, tool: a, args: {b: [1, null, '2']}}]"]
    for number in range(400):
        (tmp_path / f"{number:03}.yaml").write_text(f"name: n{number}\n{texts[number % 4]}")
    alone = [load_files([name], tmp_path)[0] for name in sorted(os.listdir(tmp_path))]
    assert load_files(["."], tmp_path) == alone
