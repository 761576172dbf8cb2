"""Prepares text from an agent or a server for display: shortens it, masks it and escapes control characters."""

from typing import TYPE_CHECKING

import msgspec

from lanes.trajectory.json_values import Json

if TYPE_CHECKING:
    from lanes.secrets.masker import Masker

_WORD_CHARACTERS = "".join(chr(code) for code in range(33, 127) if chr(code) != '"')
_CONTROL_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def shorten(text: str, max_length: int) -> str:
    """Return the text cut to at most `max_length` characters, with "..." in place of what was removed.

    The cut is made between words, because masking would not recognise half of a token or a password.
    """
    if len(text) <= max_length:
        return text
    return text[: max_length - 3].rstrip(_WORD_CHARACTERS) + "..."


def preview(value: Json, max_length: int = 200) -> str:
    """Return a value as one line of JSON, shortened to `max_length` characters."""
    max_bytes = max_length * 4 + 4  # A character takes up to four bytes in UTF-8.
    return shorten(msgspec.json.encode(value)[:max_bytes].decode(errors="ignore"), max_length)


def mask_shortened(masker: "Masker", text: str) -> str:
    """Mask the secrets in a text that may contain results of `shorten`.

    `shorten` can cut through a secret that has several words. So where the text before a "..." may be the start of
    a secret, that text is removed.
    """
    if not masker or "..." not in text:
        return masker.clean(text)
    *before_cuts, rest = masker.mask(text.encode(errors="replace")).split(b"...")
    kept = [segment[: masker.partial_secret_start(segment, wrapped=False)] for segment in before_cuts]
    return b"...".join([*kept, rest]).decode(errors="ignore")


def escape_controls(text: str) -> str:
    """Replace control characters, except line feeds and tabs, by their hexadecimal escapes.

    This keeps an agent or a server from sending commands to the terminal that shows its text.
    """
    if text.isprintable():
        return text
    return text.replace("\r\n", "\n").translate(_CONTROL_ESCAPES)
