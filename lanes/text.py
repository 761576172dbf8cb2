"""Numbers and names as people read them."""

import re
from collections.abc import Sequence
from zlib import crc32


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return " ".join(f"{value}{unit}" for value, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if value)


def list_briefly(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def abridged(text: str, most: int) -> str:
    """Its start and its end, which is where a traceback says the most."""
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-(most // 2) :]}"


def safe_name(text: str) -> str:
    """A file name that every file system and artifact store takes. Different texts may give the same name."""
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-.") or "job"
    return name if len(name) <= 80 else f"{name[:71]}-{checksum(text)}"


def checksum(text: str) -> str:
    """Eight characters that tell names apart. No proof of content."""
    return f"{crc32(text.encode(errors='surrogateescape')):08x}"
