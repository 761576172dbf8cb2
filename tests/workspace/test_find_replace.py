import codecs
import random

import pytest

from lanes.config.model.patch import Patch
from lanes.workspace.find_replace import edit


def edited(data, cell=None, **keys):
    return edit(data, Patch(file="f", **keys), cell or {})


@pytest.mark.parametrize(
    ("data", "keys", "expected"),
    [
        (b"a.c abc a.c", {"find": "a.c", "to": r"\1&"}, rb"\1& abc \1&"),
        (b"v=1\r\nw=2\r\n", {"regex": "^v=.*$", "to": "v=3"}, b"v=3\r\nw=2\r\n"),
        (b"a\r\nb\nc", {"regex": "^[abc]$", "to": "x\ny"}, b"x\r\ny\r\nx\ny\nx\ny"),
        (b"a\r\nb\r\nc\r\n", {"find": "a\nb\n", "to": ""}, b"c\r\n"),
        (b"a\r\nb\nc", {"find": "a\nb\n", "to": "a\nb\n"}, b"a\r\nb\nc"),
        (codecs.BOM_UTF8 + b"v=1", {"regex": "^v=1", "to": "v=2"}, codecs.BOM_UTF8 + b"v=2"),
        (b"# caf\xe9\nv=1\n", {"find": "v=1", "to": "v=2"}, b"# caf\xe9\nv=2\n"),
        (b"caf\xe9", {"find": "café", "to": "thé"}, b"th\xe9"),
        ("v=1\r\n".encode("utf-16"), {"regex": "1$", "to": "2"}, "v=2\r\n".encode("utf-16")),
        (b"one", {"regex": ".*", "to": "two"}, b"two"),
        (b"k=1", {"regex": r"(?P<key>k)(=)(x)?\d", "to": r"\g<key>\2\3C:\new\\1"}, rb"k=C:\new\1"),
        (b"v=1", {"find": "v=2", "to": "v=1"}, None),
    ],
)
def test_only_the_match_changes(data, keys, expected):
    assert edited(data, **keys) == expected


@pytest.mark.parametrize("value", ["8.0", r"a\1&\g<0>", "\\", "${{ matrix.v }}"])
def test_a_matrix_value_stays_text_in_the_replacement(value):
    assert edited(b"v=1", {"v": value}, regex=r"(v=)\d", to=r"\1${{ matrix.v }}") == f"v={value}".encode()


def test_a_matrix_value_stays_text_in_the_regex():
    assert edited(b"1.0+x 100x", {"v": "1.0+x"}, regex="${{ matrix.v }}", to="_") == b"_ 100x"


def test_any_mix_of_line_ends_and_bytes_survives():
    generator = random.Random(5)
    for _ in range(500):
        pieces = [b"pin=1", b"\r\n", b"\n", b"\r", b"\xff", "é".encode(), b" ", b"\0"]
        data = b"pin=1" + b"".join(generator.choices(pieces, k=generator.randrange(30)))
        assert edited(data, regex=r"pin=\d", to="pin=22") == data.replace(b"pin=1", b"pin=22")
