"""Formats counts, durations, lists and file names for people to read."""

import re
from collections.abc import Sequence
from zlib import crc32

_MAX_FILE_NAME_LENGTH = 80


def count(number: int, noun: str) -> str:
    """Return the number with the noun in the singular or the plural, such as "1 test" or "1,200 tests"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def without_full_stop(sentence: str) -> str:
    """Return the sentence without its final full stop, so that it can be part of a longer one.

    An ellipsis is kept, because the masker recognises a truncated secret by the ellipsis beside it.
    """
    if sentence.endswith(".."):
        return sentence
    return sentence.removesuffix(".")


def without_numbers(text: str) -> str:
    """Return the text with `#` in place of each word that holds a digit, such as a version, a port or an id."""
    return re.sub(r"-?\b[^\W\d]*\d[\w.-]*", "#", text)


def json_safe(text: str) -> str:
    """Return the text as JSON can hold it. The bytes of a file name that are not UTF-8 become backslash escapes."""
    return text.encode(errors="backslashreplace").decode()


def duration(seconds: float) -> str:
    """Return a duration such as "2.5s" or "1h 5m 3s". Tenths of a second are shown only below a minute."""
    if seconds < 59.95:  # Anything more would be rounded to "60s".
        return f"{round(seconds, 1):g}s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    amounts = {"h": hours, "m": minutes, "s": whole_seconds}
    return " ".join(f"{amount}{unit}" for unit, amount in amounts.items() if amount)


def dollars(amount: float) -> str:
    """Return an amount such as "$2.50". Below one dollar it has up to four decimals, as in "$0.0042"."""
    if amount >= 1:
        return f"${amount:,.2f}"
    return "$" + f"{amount:.4f}".removesuffix("0").removesuffix("0")


def list_briefly(names: Sequence[str], limit: int = 5) -> str:
    """Return up to `limit` names and the number of the others, such as "a, b and 3 more"."""
    shown = ", ".join(names[:limit])
    if len(names) <= limit:
        return shown
    return f"{shown} and {len(names) - limit:,} more"


def abridged(text: str, limit: int) -> str:
    """Shorten a text to about `limit` characters by replacing its middle with "[...]".

    The start and the end are kept, because they are the most informative parts of a traceback.
    """
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[...]\n{text[-half:]}"


def safe_name(text: str) -> str:
    """Return a file name that every file system and artifact store accepts. Different texts may give the same name."""
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-.") or "job"
    if len(name) <= _MAX_FILE_NAME_LENGTH:
        return name
    suffix = f"-{checksum(text)}"
    return name[: _MAX_FILE_NAME_LENGTH - len(suffix)] + suffix


def checksum(text: str) -> str:
    """Return eight hex digits that tell similar names apart. This is a CRC, so it is too weak to verify content."""
    return f"{crc32(text.encode(errors='surrogateescape')):08x}"
