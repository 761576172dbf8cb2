"""The shapes in which programs print a value."""

import os
import re
from binascii import b2a_base64

SHORTEST_PART = 8  # a shorter piece of a secret is too likely to be ordinary text

_BASE64_SIGNS = ((b"-", b"_"), (b"%2B", b"%2F"))  # in place of + and /
# Encoders differ in what they escape and how. Each entry is the characters that one leaves alone, as a regex class.
_URL_SAFE = ("_.~-", "_.~/-", "_.*-", "_.~!*'()-", "_.~!*'();/?:@&=+$,#-")
_SHELL_QUOTES = ("'\\''", "'\"'\"'")  # as `set -x` and `shlex` write one inside single quotes
_XML_QUOTES = (
    ('"', "'"),
    ("&quot;", "'"),
    ("&quot;", "&apos;"),
    ("&quot;", "&#x27;"),
    ("&quot;", "&#39;"),
    ("&#34;", "&#39;"),
)


def parts(value: str) -> set[str]:
    """The value, and the lines of it that tools print one by one, indented or with other line endings."""
    lines = (line.strip() for line in value.splitlines())
    telling = {line for line in lines if len(line) >= SHORTEST_PART and not line.startswith("-----")}
    return ({value.strip()} | telling) - {""}


def literal_forms(value: str) -> set[bytes]:
    value = value.strip()
    texts = parts(value)
    if not re.fullmatch(r"[\w.-]*", value, re.ASCII):
        texts |= {value.replace("\n", "\r\n"), *_url_encoded(value), *_json_escaped(value), *_xml_escaped(value)}
        texts |= {value.replace("'", quote) for quote in _SHELL_QUOTES}
    # Without its last zero byte, this is in UTF-16 text of either byte order.
    wide = value.encode("utf-16-le", "surrogatepass").removesuffix(b"\0")
    return {wide, *map(os.fsencode, texts)} - {b""}


def base64_forms(value: str) -> set[bytes]:
    """For each of the three alignments, the characters that depend on the value alone."""
    raw = os.fsencode(value.strip())
    forms = set()
    for offset in range(3):
        encoded = b2a_base64(bytes(offset) + raw, newline=False)
        core = encoded[(offset * 8 + 5) // 6 : (offset + len(raw)) * 8 // 6]
        if len(core) >= SHORTEST_PART:
            forms.add(core)
        elif raw and not offset:
            forms.add(encoded)
    return forms | {form.replace(b"+", plus).replace(b"/", slash) for form in forms for plus, slash in _BASE64_SIGNS}


def _url_encoded(value: str) -> set[str]:
    def encode(safe: str, escape: str) -> str:
        return re.sub(f"[^A-Za-z0-9{safe}]", lambda hit: "".join(escape % byte for byte in os.fsencode(hit[0])), value)

    forms = {encode(safe, escape) for safe in _URL_SAFE for escape in ("%%%02X", "%%%02x")}
    return forms | {form.replace("%20", "+") for form in forms}


def _json_escaped(value: str) -> set[str]:
    import json

    forms = {json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    html_safe = {re.sub("[<>&]", lambda hit: f"\\u{ord(hit[0]):04x}", form) for form in forms}
    # A transcript holds a tool's JSON inside its own.
    twice = {json.dumps(form, ensure_ascii=False)[1:-1] for form in forms}
    return forms | html_safe | twice | {form.replace("/", "\\/") for form in forms} | {repr(value)[1:-1]}


def _xml_escaped(value: str) -> set[str]:
    text = value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    forms = {text.replace('"', double).replace("'", single) for double, single in _XML_QUOTES}
    forms |= {form.replace("\n", "&#10;") for form in forms}
    return forms | {form.encode("ascii", "xmlcharrefreplace").decode() for form in forms}
