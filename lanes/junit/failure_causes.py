"""Works out the cause of a failed test: which error was raised, and where.

Two failures get the same cause only if both agree, because a bug that is folded into another one goes unseen.
"""

import re

from lanes.junit.tracebacks import Frame, parse_traceback
from lanes.results import Case, Cause
from lanes.text import checksum, without_numbers

_ASSERTION = re.compile(r"assert|expect|comparisonfailure|^(?:in \w+: )?failed:", re.IGNORECASE)
_TEST_CODE = re.compile(r"test|spec|assert|mock", re.IGNORECASE)
# Such an error names what is broken, so it is the same bug on whichever line it is raised.
_NAMES_ITS_CAUSE = re.compile(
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
    pattern = without_numbers(text)
    for parameter in parameters.removesuffix("]").split("-"):
        pattern = pattern.replace(f"'{parameter}'", "'#'")
    place = _place(case, frames, text, name)
    return Cause(id=f"{checksum(place + pattern)}-{checksum(text)}", origin=str(frames[-1]) if frames else "")


def headline(case: Case) -> str:
    """Return the first line of a failed test's error."""
    return (case.message.strip() or case.details.strip()).partition("\n")[0]


def _place(case: Case, frames: list[Frame], error: str, function: str) -> str:
    """Return a text that two failures with the same error share if they are the same bug."""
    is_assertion = _ASSERTION.search(headline(case).replace("unexpected", ""))
    if not is_assertion and _NAMES_ITS_CAUSE.search(headline(case)):
        return ""
    if "SyntaxError: " in error and 'File "' in error:  # Python adds the broken file and line to the error.
        return ""
    if not frames:
        if case.status == "failed" and (is_assertion or case.line):
            return f"{case.classname} {function} {case.line}"
        return case.title if _SAYS_NOTHING.fullmatch(error) else ""
    # A check in a helper of the tests fails for whichever bug its caller was looking for.
    if not (is_assertion and _TEST_CODE.search(_relative_part(frames[-1]))):
        frames = frames[-1:]
    return " ".join(f"{_relative_part(frame)}:{frame.line}" for frame in frames)


def _relative_part(frame: Frame) -> str:
    """Return the frame's file without the folders that depend on the machine, the container or the job's copy."""
    return frame.file_name if frame.file.startswith(("/", "../")) else frame.file
