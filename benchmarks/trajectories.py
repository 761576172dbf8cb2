"""Times `lanes assert` beside mcp-assert, and checks its memory use on a 500 MB transcript."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BIN, LANES, Row, command, scaling_row, time_in_turns

TOOLS = ["open_document", "list_symbols", "find_references", "preview_edit", "apply_edit", "get_diagnostics"]
RULES = f"""\
trajectory:
  - type: order
    tools: {json.dumps(TOOLS)}
  - type: presence
    tools: {json.dumps(TOOLS[1:4])}
  - type: absence
    tools: ["rename_symbol", "execute_command"]
  - type: args_contain
    tool: apply_edit
    args:
      line: 6
"""
TIME_CALLS = [
    ("get_current_time", {"timezone": "UTC"}, {"not_error": True, "contains": ["UTC"]}),
    ("get_current_time", {"timezone": "Europe/Oslo"}, {"not_error": True, "not_empty": True}),
    ("get_current_time", {"timezone": "No/Where"}, {"is_error": True}),
    (
        "convert_time",
        {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo", "time": "01:00"},
        {"contains": ["10:00"]},
    ),
    ("convert_time", {"source_timezone": "No/Where", "target_timezone": "UTC", "time": "01:00"}, {"is_error": True}),
]


def rows(folder: Path) -> Iterator[Row]:
    step = '  - tool: {}\n    args:\n      file_path: "src/main.go"\n      line: 6\n      column: 1\n'
    trace = "".join(map(step.format, TOOLS))
    files = [f"name: protocol {number}\ntrace:\n{trace}{RULES}" for number in range(10_000)]
    yield (usual := _beside_mcp_assert("1,000 trajectory files", folder / "rules", files[:1000], max_ratio=3, rounds=9))
    [more] = time_in_turns(command([LANES, "assert", _suite(folder / "more rules", files)], folder), rounds=3)
    yield scaling_row("10,000 trajectory files", more, usual.ours)

    server = {"command": "mcp-server-time"}
    files = [
        json.dumps({"server": server, "assert": {"tool": tool, "args": args, "expect": expect}})
        for tool, args, expect in TIME_CALLS
    ]
    yield _beside_mcp_assert("5 live checks of mcp-server-time", folder / "time", files, max_ratio=1.5, rounds=3)
    yield _large_transcript(folder, megabytes=500)


def _suite(folder: Path, files: list[str]) -> Path:
    """Write each text to an assertion file in a new folder, and return the folder."""
    folder.mkdir()
    for number, text in enumerate(files):
        (folder / f"{number}.yaml").write_text(text)
    return folder


def _beside_mcp_assert(work: str, folder: Path, files: list[str], max_ratio: float, rounds: int) -> Row:
    suite = _suite(folder, files)
    ours, theirs = time_in_turns(
        command([LANES, "assert", suite], suite),
        command([BIN / "mcp-assert", "ci", "--suite", suite, "--threshold", "100"], suite),
        rounds=rounds,
    )
    return Row(work, ours, "mcp-assert", theirs, max_ratio)


def _large_transcript(folder: Path, megabytes: int) -> Row:
    (folder / "rules.yaml").write_text(RULES)
    with (folder / "run.jsonl").open("w") as file:
        size = number = 0
        while size < megabytes * 1e6:
            arguments = {"line": 6, "text": "word " * 60}
            call = {"type": "tool_use", "id": f"call-{number}", "name": TOOLS[number % len(TOOLS)], "input": arguments}
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": "word " * 100}
            for role, block in ("assistant", call), ("user", result):
                size += file.write(json.dumps({"type": role, "message": {"content": [block]}}) + "\n")
            number += 1
        file.write('{"type": "result", "subtype": "success"}\n')
    parse_only = "import json\nfor line in open('run.jsonl', 'rb'): json.loads(line)"
    ours, theirs = time_in_turns(
        command([LANES, "assert", "rules.yaml", "--transcript", "run.jsonl"], folder),
        command([sys.executable, "-c", parse_only], folder),
        rounds=1,
        warm_up=False,
    )
    work = f"a {megabytes} MB transcript of {number:,} calls"
    return Row(work, ours, "json.loads of each line", theirs, max_megabytes=200)
