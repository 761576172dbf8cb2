"""Saves the stacks that faulthandler wrote in pytest's processes at a timeout, and finds where each test was stuck."""

import re
from pathlib import Path
from typing import NamedTuple

from lanes.engine.supervisor import Supervisor
from lanes.injected.grouping import file_of
from lanes.injected.pytest_project_files import project_path
from lanes.results import HungTest
from lanes.runners.pytest.worker_events import Worker

_THREAD = re.compile(r"^.*\(most recent call first\):$", re.MULTILINE)
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")  # faulthandler writes only ASCII.
_TEST_FRAMEWORK = re.compile(r"/(?:_pytest|pluggy|lanes_injected)/|/unittest/case\.py$")


class _Frame(NamedTuple):
    file: str
    line: int
    function: str


def save_stacks(supervisor: Supervisor, worker: Worker, folder: Path) -> list[HungTest]:
    """Copy the stacks of a worker's processes from `folder` to the job's `dumps`, and return its hung tests."""

    def masked(stacks: bytes) -> str:
        return supervisor.output.masker.mask(stacks).decode(errors="replace")

    dump = f"dumps/pytest-{worker.number}.txt"
    own_stacks = masked(worker.read_stacks())
    texts = [own_stacks]
    hung_tests = []
    for call in worker.calls.values():
        node_stacks = {}
        for process, test in call.node_tests.items():
            read_stacks = supervisor.executor.follow(folder / f"stacks-{worker.number}-{process}")
            node_stacks[test] = masked(read_stacks())
            texts.append(node_stacks[test])
        for test in sorted(call.hung):
            stacks = node_stacks.get(test, "") if node_stacks else own_stacks
            hung_tests.append(describe_hung_test(test, stacks, call.started.root, dump))
    if any(texts):
        target = supervisor.paths.folder / dump
        target.parent.mkdir(exist_ok=True)
        target.write_text("\n".join(filter(None, texts)), "utf-8")
    return hung_tests


def describe_hung_test(test: str, stacks: str, root: str, dump: str) -> HungTest:
    """Return where the test was stuck.

    `stacks` is the text that the test's process wrote, `dump` is the file that keeps it, and `root` is the rootdir.
    """
    hung = HungTest(id=test, dump=dump if stacks else "")
    for frame in _frames_of_test(stacks):
        path = project_path(frame.file, root)
        if not path and frame.file.endswith(f"/{file_of(test)}"):  # The test lies outside the rootdir, or is installed.
            path = file_of(test)
        hung.stack.append(f"{path or frame.file}:{frame.line} in {frame.function}")
        if path:
            hung.file = path
            hung.line = frame.line
    return hung


def _frames_of_test(stacks: str) -> list[_Frame]:
    """Return the frames of the running test or fixture, outermost first."""
    stacks = _ESCAPE.sub(lambda escape: chr(int(escape[1][1:], 16)), stacks)
    frames: list[_Frame] = []
    for thread in _THREAD.split(stacks):
        frames = []
        for file, line, function in _FRAME.findall(thread):
            if function == "call_and_report" and _TEST_FRAMEWORK.search(file):  # The outer frames are pytest's own.
                return frames[::-1]
            if not _TEST_FRAMEWORK.search(file):
                frames.append(_Frame(file, int(line), function))
    # faulthandler cuts a stack off after 100 frames. It writes the main thread last.
    return frames[::-1]
