"""Works out the cause of a failed test: which error was raised, and where.

Two failures get the same cause only if both agree, because a bug that is folded into another one goes unseen.
"""

import re
from itertools import filterfalse

from lanes.junit.tracebacks import Frame, chain_origins, parse_traceback
from lanes.results import Case, Cause
from lanes.text import checksum, without_numbers

_ASSERTION = re.compile(r"assert|expect|comparisonfailure|^(?:in \w+: )?failed:", re.IGNORECASE)
_TEST_CODE = re.compile(r"test|spec|assert|mock", re.IGNORECASE)
_OUTSIDE = ("/", "../")  # A path with such a start is not relative to the project.
_BROKEN_NAME = re.compile(
    r"No module named '|cannot import name '|module '[\w.]+' has no attribute '"
    r"|\w\(\) (?:missing \d+ required|got an unexpected keyword)"
)
_SAYS_NOTHING = re.compile(r"\W*(?:test )?(?:fail(?:ed|ure)?|error)?\W*", re.IGNORECASE)
# These parts of an error differ from test to test although the cause is the same.
_NOISE = re.compile(
    r"""(?<=\ at\ )0x[0-9a-f]+ | (?<=\w)@[0-9a-f]{6,8}\b                # an object's address
      | (?<![\w/.])/(?:tmp|private|var/folders)/[^\s'"]*/             # a temporary folder
      | (?<![^\s'"(])[^\s'"(]*/(?:site-packages|\.lanes)/[^\s'"]*/    # a folder of the job's environment
      | ^\ *(?:===\ [A-Z]+|---\ FAIL:)\ .*\n? | ^thread\ '[^'\n]*'    # the test's name, in Go and Rust""",
    re.VERBOSE | re.MULTILINE,
)


def find_cause(case: Case) -> Cause:
    """Return the cause of one failed test.

    The cause's id is `PATTERN-VALUES`. Failures share the pattern if their errors differ only in numbers and in the
    tests' parameters. They share the whole id if their errors are the same.
    """
    frames, error, is_from_pytest = parse_traceback(case.details)
    # pytest's message names the phase, but an error is the same bug in a fixture as in a test.
    text = _NOISE.sub("", error if is_from_pytest else f"{case.message}\n{error}")
    name, _, parameters = case.name.partition(" [")[0].partition("[")
    if _names_its_cause(case, text):
        pattern = text  # Digits are a part of the name here, as in `h2` and `urllib3`.
    else:
        pattern = without_numbers(text)
        for parameter in parameters.removesuffix("]").split("-"):
            pattern = pattern.replace(f"'{parameter}'", "'#'")
        pattern += _place(case, frames, text, name)
    return Cause(id=f"{checksum(pattern)}-{checksum(text)}", origin=str(frames[-1]) if frames else "")


def headline(case: Case) -> str:
    """Return the first line of a failed test's error."""
    return (case.message.strip() or case.details.strip()).partition("\n")[0]


def _is_assertion(case: Case) -> bool:
    return bool(_ASSERTION.search(headline(case).replace("unexpected", "")))


def _names_its_cause(case: Case, error: str) -> bool:
    """Return whether the error names what is broken, so that it is the same bug on whichever line it is raised."""
    if "SyntaxError: " in error and 'File "' in error:  # Python adds the broken file and line to the error.
        return True
    return bool(_BROKEN_NAME.search(headline(case))) and not _is_assertion(case)


def _place(case: Case, frames: list[Frame], error: str, function: str) -> str:
    """Return a text that two failures with the same error share if they are the same bug."""
    if not frames:
        if case.status == "failed" and (_is_assertion(case) or case.line):
            return f"{case.classname} {function} {case.line}"
        return case.title if _SAYS_NOTHING.fullmatch(error) else ""
    innermost = frames[-1]
    if _is_assertion(case) and _is_test_code(innermost):
        places = frames  # A check in a helper of the tests fails for whichever bug its caller was looking for.
    elif innermost.package:
        # A library raises its "not found" on one line, whichever part of the project has misused it.
        callers = [frame for frame in frames if frame.package != innermost.package][-1:]
        places = [*filterfalse(_is_test_code, callers), innermost]
    else:
        places = [innermost]
    return " ".join(f"{_relative_part(frame)}:{frame.line}" for frame in [*chain_origins(case.details), *places])


def _is_test_code(frame: Frame) -> bool:
    """Return whether the frame's path says so. Of a path that depends on the machine, only the last folder counts."""
    path = "/".join(frame.file.split("/")[-2:]) if frame.file.startswith(_OUTSIDE) else frame.file
    return bool(_TEST_CODE.search(path))


def _relative_part(frame: Frame) -> str:
    """Return the frame's file without the folders that depend on the machine, the container or the job's copy."""
    return frame.file_name if frame.file.startswith(_OUTSIDE) else frame.file
