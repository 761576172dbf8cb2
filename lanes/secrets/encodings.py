"""Lists the encodings in which a program may print a secret, such as base64, URL, JSON and XML escapes."""

import os
import re
from binascii import b2a_base64

MIN_FRAGMENT_LENGTH = 8  # A shorter fragment of a secret is too likely to be ordinary text.

_BASE64_VARIANTS = ((b"-", b"_"), (b"%2B", b"%2F"))  # URL-safe and percent-encoded base64 replace + and /.
# URL encoders differ in what they escape. Each entry is the punctuation that one of them keeps, as a regex class.
_URL_SAFE = ("_.~-", "_.~/-", "_.*-", "_.~!*'()-", "_.~!*'();/?:@&=+$,#-")
# `set -x` and `shlex` write a single quote inside single quotes in these two ways.
_SHELL_QUOTES = ("'\\''", "'\"'\"'")
# Each pair is how one XML or HTML encoder writes a double and a single quote.
_XML_QUOTES = (
    ('"', "'"),
    ("&quot;", "'"),
    ("&quot;", "&apos;"),
    ("&quot;", "&#x27;"),
    ("&quot;", "&#39;"),
    ("&#34;", "&#39;"),
)


def secret_parts(value: str) -> set[str]:
    """Return the value, and each of its lines that is long enough to identify it.

    Tools print the lines of a value one by one, indented, or with other line endings. The `-----BEGIN` and `-----END`
    lines of a key are left out, because they are not secret.
    """
    parts = {value.strip()}
    for line in map(str.strip, value.splitlines()):
        if len(line) >= MIN_FRAGMENT_LENGTH and not line.startswith("-----"):
            parts.add(line)
    return parts - {""}


def literal_forms(value: str) -> set[bytes]:
    """Return the bytes that the value may be printed as: plain, line by line, escaped, or in UTF-16."""
    value = value.strip()
    texts = secret_parts(value)
    # A message that ends in the secret loses its full stop when it is quoted in a longer message.
    texts |= {text.removesuffix(".") for text in texts if len(text) > MIN_FRAGMENT_LENGTH}
    if not re.fullmatch(r"[\w.-]*", value, re.ASCII):
        texts |= {value.replace("\n", "\r\n"), *_url_encoded(value), *_json_escaped(value), *_xml_escaped(value)}
        texts |= {value.replace("'", quote) for quote in _SHELL_QUOTES}
    # Without its last zero byte, the little-endian form also occurs in big-endian UTF-16 text.
    wide = value.encode("utf-16-le", "surrogatepass").removesuffix(b"\0")
    return {wide, *map(os.fsencode, texts)} - {b""}


def base64_forms(value: str) -> set[bytes]:
    """Return byte strings of which one appears in the base64 encoding of any data that contains the value.

    The value may start at any of three offsets within a base64 group. For each offset, only the characters that depend
    on the value alone are returned. If those are too few to identify the value, only the base64 encoding of the value
    by itself can be found.
    """
    raw = os.fsencode(value.strip())
    forms = set()
    for offset in range(3):
        encoded = b2a_base64(bytes(offset) + raw, newline=False)
        # Each character holds six bits. Those at the edges also hold bits of the neighbouring data.
        start = (offset * 8 + 5) // 6
        end = (offset + len(raw)) * 8 // 6
        core = encoded[start:end]
        if len(core) >= MIN_FRAGMENT_LENGTH:
            forms.add(core)
        elif raw and not offset:
            forms.add(encoded)
    variants = set(forms)
    for plus, slash in _BASE64_VARIANTS:
        variants.update(form.replace(b"+", plus).replace(b"/", slash) for form in forms)
    return variants


def _url_encoded(value: str) -> set[str]:
    forms = set()
    for safe in _URL_SAFE:
        for byte_format in ("%%%02X", "%%%02x"):
            forms.add(_percent_encode(value, safe, byte_format))
    return forms | {form.replace("%20", "+") for form in forms}


def _percent_encode(value: str, safe: str, byte_format: str) -> str:
    def escape(character: re.Match[str]) -> str:
        return "".join(byte_format % byte for byte in os.fsencode(character[0]))

    return re.sub(f"[^A-Za-z0-9{safe}]", escape, value)


def _json_escaped(value: str) -> set[str]:
    """Return the value as JSON encoders and Python's `repr` write it inside a string, and pytest in a test's id."""
    import json

    forms = {json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    in_test_id = value.encode("unicode_escape").decode("ascii")
    forms |= {in_test_id, json.dumps(in_test_id)[1:-1]}
    html_safe = {re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", form) for form in forms}
    # A transcript holds a tool's JSON inside its own.
    twice = {json.dumps(form, ensure_ascii=False)[1:-1] for form in forms}
    escaped_slashes = {form.replace("/", "\\/") for form in forms}
    return forms | html_safe | twice | escaped_slashes | {repr(value)[1:-1]}


def _xml_escaped(value: str) -> set[str]:
    text = value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    forms = {text.replace('"', double).replace("'", single) for double, single in _XML_QUOTES}
    forms |= {form.replace("\n", "&#10;") for form in forms}
    return forms | {form.encode("ascii", "xmlcharrefreplace").decode() for form in forms}
