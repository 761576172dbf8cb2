"""Reads the stack frames and the error's text from a failed test's traceback, whichever tool printed it."""

import re
from functools import lru_cache
from typing import NamedTuple

from lanes.results import Case

_PYTEST_FRAME = re.compile(r"^(?!E )([^\s>][^\n:]*):(\d{1,9}):(?: in \S+| [\w.]*)?$", re.MULTILINE)
_PYTEST_ERROR = re.compile(r"^E {3,}(.*)", re.MULTILINE)
_PYTHON_FRAME = re.compile(r'^[ |]*File "([^"\n]+)", line (\d{1,9})', re.MULTILINE)
_UNINDENTED_LINE = re.compile(r"^(?:\S| +\| \S).*", re.MULTILINE)  # An exception group draws a bar at the left.
# The JVM, Node.js and .NET print a frame as "at ...", and Vitest prints it after an arrow.
_STACK_LINE = re.compile(r"^[ \t]*(?:at |\u276f |\.\.\. \d+ more).*\n?", re.MULTILINE)
_LOCATION = re.compile(r"""(?<![^\s("'])(?:file://)?([^\s("':]+\.[A-Za-z]\w*):(?:line )?(\d{1,9})""")
# A frame of a standard library or a test framework says nothing about which bug a test has met.
_RUNTIME_FILE = re.compile(r"^<|/lib/(?:python|pypy)[\d.]+t?/(?!site-packages/)|/(?:_pytest|pluggy|node_modules)/")
_RUNTIME_CLASS = re.compile(r"at (?:java|jdk|sun|kotlin|junit|org\.(?:junit|testng|assertj|hamcrest|opentest4j))\.")
_CHAIN_LINK = re.compile(
    r"^(?=Caused by: |The above exception was the direct cause|During handling of the above exception)", re.MULTILINE
)


class Frame(NamedTuple):
    """A place in a source file. An installed package's file is relative to `site-packages`."""

    file: str
    line: int
    package: str = ""  # The top folder or module below `site-packages`, if the file is installed.

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def file_name(self) -> str:
        return self.file.rpartition("/")[2]


class Traceback(NamedTuple):
    """The parts of a traceback that tell one failure from another."""

    frames: list[Frame]  # The innermost frame is the last.
    error: str  # This includes the errors that led to the final one, but no source code and no local variables.
    is_from_pytest: bool  # In that case, `error` includes the test's message.


def parse_traceback(text: str) -> Traceback:
    """Return the frames and the error of a traceback, without the frames of the runtime and the test framework."""
    if error_lines := _PYTEST_ERROR.findall(text):
        frames = [_own_frame(*location) for location in _PYTEST_FRAME.findall(text)]
        error = "\n".join(error_lines)
    elif 'File "' in text and (locations := _PYTHON_FRAME.findall(text)):
        frames = [_own_frame(*location) for location in locations]
        error = "\n".join(_UNINDENTED_LINE.findall(text))
    elif stack_lines := _STACK_LINE.findall(text):
        frames = [_first_frame_in(line) for line in reversed(stack_lines)]
        error = _STACK_LINE.sub("", text)
    else:  # Go and Rust put the place into the error's text.
        frames = [_first_frame_in(text)]
        error = text
    return Traceback(list(filter(None, frames)), error, is_from_pytest=bool(error_lines))


def chain_origins(text: str) -> list[Frame]:
    """Return the innermost frame of each error in a traceback in which one error led to another, or else no frame."""
    if "Caused by: " not in text and "above exception" not in text:
        return []
    return [frames[-1] for part in _CHAIN_LINK.split(text) if (frames := parse_traceback(part).frames)]


@lru_cache(maxsize=1024)  # The tracebacks of one run repeat most of their lines.
def _first_frame_in(text: str) -> Frame | None:
    location = _LOCATION.search(text)
    if location is None or _RUNTIME_CLASS.search(text):
        return None
    return _own_frame(*location.groups())


def _own_frame(file: str, line: str) -> Frame | None:
    """Return the frame at this place, or None if it belongs to the runtime or the test framework."""
    if _RUNTIME_FILE.search(file):
        return None
    _, is_installed, path = file.rpartition("-packages/")
    return Frame(path, int(line), package=path.partition("/")[0] if is_installed else "")


def failing_line(case: Case) -> str:
    """Return the place where a test failed as `file:line`, or as much of that as is known.

    Most tools' JUnit gives the line of the test's definition, or no line at all. The traceback then shows the place.
    """
    stated = f"{case.file}:{case.line}" if case.file and case.line else case.file
    frames = parse_traceback(case.details).frames
    if not frames:
        return stated
    in_test_file = [frame for frame in frames if _is_in_test_file(frame, case)]
    if not in_test_file:
        return stated if case.line else str(frames[-1])
    if any(frame.line == case.line for frame in in_test_file):
        return stated
    return f"{case.file or in_test_file[0].file}:{in_test_file[0].line}"


def _is_in_test_file(frame: Frame, case: Case) -> bool:
    if case.file:
        return frame.file_name == case.file.rpartition("/")[2]
    return frame.file_name.partition(".")[0] in re.split(r"[./$]", case.classname)
