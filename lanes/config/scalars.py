"""Typed values from text. Each reader raises `ValueError` with what was expected."""

import re
from collections.abc import Callable
from typing import Any

from lanes.config.model.field_types import Duration, Glob, Positive, Size, Variable

_SECONDS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_LONGEST = 365 * 86400
_AMOUNT = r"(\d{1,18}(?:\.\d{1,18})?)\s*([a-z]*)"


def boolean(text: str) -> bool:
    word = text.strip().lower()
    if word not in _TRUE + _FALSE:
        raise ValueError("true or false")
    return word in _TRUE


def whole_number(text: str, least: int = 0) -> int:
    digits = text.strip()
    if not (digits.isdecimal() and len(digits) < 10 and int(digits) >= least):
        raise ValueError(f"a whole number, {least} or more")
    return int(digits)


def duration(text: str) -> float:
    """A bare number is seconds."""
    spelled = text.strip().lower()
    parts = re.findall(_AMOUNT, spelled[:100])
    if len(parts) == 1 and not parts[0][1]:
        parts = [(parts[0][0], "s")]
    if not re.sub(_AMOUNT, "", spelled).strip() and all(unit in _SECONDS for _, unit in parts):
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
        if 0 < seconds <= _LONGEST:
            return seconds
    raise ValueError("a duration such as 90s, 10m or 1h30m, above zero and at most 365d")


def size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])(i?)b?|b)", text.strip().lower())
    if not match:
        raise ValueError("a size such as 500MB or 2GiB")
    amount, prefix, binary = match.groups()
    return int(float(amount) * (1024 if binary else 1000) ** (" kmgt".index(prefix or " ")))


def variable(text: str) -> str:
    if not re.fullmatch(r"[^=\s$]+", text):
        raise ValueError("the name of an environment variable, without $ or =")
    return text


def glob(text: str) -> str:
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


READERS: dict[object, Callable[[str], Any]] = {
    bool: boolean,
    int: whole_number,
    Positive: lambda text: whole_number(text, 1),
    Duration: duration,
    Size: size,
    Variable: variable,
    Glob: glob,
}
