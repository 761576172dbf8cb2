"""Times `lanes merge` of 200 JUnit files with 1,000 cases each, including the writing of its reports."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BIN, LANES, Row, command, scaling_row, time_in_turns

FILES = 200
CASES = 1000

BARE_PASS = """
import sys
from xml.parsers import expat
for name in sys.argv[1:]:
    with open(name, "rb") as file:
        expat.ParserCreate().ParseFile(file)
"""


def case(file: int, number: int) -> str:
    """Return the XML of one test case. One case in a hundred fails, and one is skipped."""
    start = f'<testcase classname="tests.pkg{file}.test_{number // 50}" name="test_{number}[a-b]" time="0.{number:03}"'
    if number % 100 == 0:
        return (
            f'{start}><failure message="assert 1 &lt; 0">{"a line of the traceback&#10;" * 10}</failure></testcase>\n'
        )
    return f"{start}><skipped/></testcase>\n" if number % 100 == 1 else f"{start}/>\n"


def rows(folder: Path) -> Iterator[Row]:
    all_names = [f"{file}.xml" for file in range(10 * FILES)]
    names = all_names[:FILES]
    for file, name in enumerate(all_names):
        cases = "".join(case(file, number) for number in range(CASES))
        (folder / name).write_text(f'<testsuites><testsuite name="suite {file}">\n{cases}</testsuite></testsuites>')
    ours, bare, more = time_in_turns(
        command([LANES, "merge", *names, "--out", "merged"], folder, expect=1),
        command([sys.executable, "-c", BARE_PASS, *names], folder),
        command([LANES, "merge", *all_names, "--out", "merged more"], folder, expect=1),
        rounds=3,
    )
    [peer] = time_in_turns(command([BIN / "junitparser", "merge", *names, "peer.out"], folder), rounds=1, warm_up=False)
    work = f"merge {FILES} files of {CASES:,} cases"
    yield Row(work, ours, "`junitparser merge`", peer, max_ratio=0.1, max_megabytes=100)
    yield Row(work, ours, "a bare expat pass", bare)
    yield scaling_row(f"merge {10 * FILES:,} files", more, ours)
