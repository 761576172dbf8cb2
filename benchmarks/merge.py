"""`lanes merge` of 200 JUnit files with 1,000 cases eachs included."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BIN, LANES, Row, command, race, tenfold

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
    start = f'<testcase classname="tests.pkg{file}.test_{number // 50}" name="test_{number}[a-b]" time="0.{number:03}"'
    if number % 100 == 0:
        return (
            f'{start}><failure message="assert 1 &lt; 0">{"a line of the traceback&#10;" * 10}</failure></testcase>\n'
        )
    return f"{start}><skipped/></testcase>\n" if number % 100 == 1 else f"{start}/>\n"


def rows(folder: Path) -> Iterator[Row]:
    every = [f"{file}.xml" for file in range(10 * FILES)]
    names = every[:FILES]
    for file, name in enumerate(every):
        cases = "".join(case(file, number) for number in range(CASES))
        (folder / name).write_text(f'<testsuites><testsuite name="suite {file}">\n{cases}</testsuite></testsuites>')
    ours, bare, more = race(
        command([LANES, "merge", *names, "--out", "merged"], folder, expect=1),
        command([sys.executable, "-c", BARE_PASS, *names], folder),
        command([LANES, "merge", *every, "--out", "merged more"], folder, expect=1),
        rounds=3,
    )
    [peer] = race(command([BIN / "junitparser", "merge", *names, "peer.out"], folder), rounds=1, warm_up=False)
    work = f"merge {FILES} files of {CASES:,} cases"
    yield Row(work, ours, "`junitparser merge`", peer, must=0.1, most_megabytes=100)
    yield Row(work, ours, "a bare expat pass", bare)
    yield tenfold(f"merge {10 * FILES:,} files", more, ours)
