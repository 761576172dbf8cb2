"""Parses booleans, numbers, durations, sizes, variable names and globs from the config's text.

For bad text, each function raises a `ValueError` whose message completes the sentence "The value must be ...".
"""

import re
from collections.abc import Callable
from typing import Any

from lanes.config.model.field_types import Dollars, Duration, Glob, Percent, Positive, Rate, Size, Variable, WorkerCount

_UNIT_SECONDS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0")
_MAX_SECONDS = 365 * 86400
_AMOUNT_AND_UNIT = r"(\d{1,18}(?:\.\d{1,18})?)\s*([a-z]*)"
_SIZE_EXPONENTS = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}


def boolean(text: str) -> bool:
    """Parse true, yes, on or 1, or their opposites, in any case."""
    word = text.strip().lower()
    if word not in _TRUE + _FALSE:
        raise ValueError("true or false")
    return word in _TRUE


def whole_number(text: str, minimum: int = 0) -> int:
    """Parse a whole number of up to nine digits that is `minimum` or more."""
    digits = text.strip()
    if not (digits.isdecimal() and len(digits) < 10 and int(digits) >= minimum):
        raise ValueError(f"a whole number, {minimum} or more")
    return int(digits)


def worker_count(text: str) -> int:
    """Parse a number of workers. The error also names `auto`, which is read before this function is tried."""
    try:
        return whole_number(text, 1)
    except ValueError as error:
        raise ValueError(f"{error}, or auto") from None


def percent(text: str) -> float:
    """Parse a number from 0 to 100, with or without a percent sign."""
    match = re.fullmatch(r"(\d{1,3}(?:\.\d*)?)\s*%?", text.strip())
    if not match or float(match[1]) > 100:
        raise ValueError("a percentage from 0 to 100, such as 90 or 92.5")
    return float(match[1])


def rate(text: str) -> float:
    """Parse a share such as 0.8 or 80%. Zero is refused, because a job could then pass without one passing trial."""
    if match := re.fullmatch(r"(\d{1,3}(?:\.\d*)?|\.\d+)\s*(%?)", text.strip()):
        share = float(f"{match[1]}e-2" if match[2] else match[1])
        if 0 < share <= 1:
            return share
    raise ValueError("a share above 0 and at most 1, such as 0.8 or 80%")


def dollars(text: str) -> float:
    """Parse an amount of US dollars above zero, with or without the sign."""
    match = re.fullmatch(r"\$?\s*(\d{1,9}(?:\.\d*)?|\.\d+)", text.strip())
    if not match or not float(match[1]):
        raise ValueError("an amount of US dollars above zero, such as 2.50")
    return float(match[1])


def duration(text: str) -> float:
    """Return the seconds in a duration such as 90s or 1h30m. A number without a unit is seconds."""
    spelled = text.strip().lower()
    parts = re.findall(_AMOUNT_AND_UNIT, spelled[:100])
    if len(parts) == 1 and not parts[0][1]:
        parts = [(parts[0][0], "s")]
    leftover = re.sub(_AMOUNT_AND_UNIT, "", spelled).strip()
    if not leftover and all(unit in _UNIT_SECONDS for _, unit in parts):
        seconds = sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in parts)
        if 0 < seconds <= _MAX_SECONDS:
            return seconds
    raise ValueError("a duration such as 90s, 10m or 1h30m, above zero and at most 365d")


def size(text: str) -> int:
    """Return the number of bytes in a size such as 500MB or 2GiB. 1KB is 1000 bytes, and 1KiB is 1024."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])(i?)b?|b)", text.strip().lower())
    if not match:
        raise ValueError("a size such as 500MB or 2GiB")
    amount, prefix, binary = match.groups()
    base = 1024 if binary else 1000
    return int(float(amount) * base ** _SIZE_EXPONENTS[prefix])


def variable(text: str) -> str:
    """Return the text if it can be the name of an environment variable."""
    if not re.fullmatch(r"[^=\s$]+", text):
        raise ValueError("the name of an environment variable, without $ or =")
    return text


def glob(text: str) -> str:
    """Return the glob without `.` parts and extra slashes. Refuse one that leaves the project or has unknown syntax."""
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if not text or text.startswith(("/", "~/")) or ".." in parts:
        raise ValueError("a path or glob inside the project, without a leading / or '..'")
    if text.startswith("!"):
        raise ValueError("a path or glob that picks files; '!' cannot leave any out")
    if "\\" in text:
        raise ValueError("a path or glob with / between its folders")
    if re.search(r"\{[^{}]*,[^{}]*\}", text):
        raise ValueError("one glob; for {a,b}, list each")
    if re.match(r"\$[A-Z{]", text):
        raise ValueError("a path or glob as typed; variables are not expanded")
    # As on GitHub, `**.py` crosses folders. Read as `*.py`, it would leave files out unnoticed.
    return "/".join(re.sub(r"^\*\*+(?=[^*])", "**/*", part) for part in parts) or "**"


# This maps each annotation of the model to the function that parses its text.
READERS: dict[object, Callable[[str], Any]] = {
    bool: boolean,
    int: whole_number,
    Positive: lambda text: whole_number(text, 1),
    WorkerCount: worker_count,
    Percent: percent,
    Rate: rate,
    Dollars: dollars,
    Duration: duration,
    Size: size,
    Variable: variable,
    Glob: glob,
}
