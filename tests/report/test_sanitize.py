import random

import pytest

from lanes.report.sanitize import one_line, printable_lines


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x1b[2J\x1b[H\x1bcgone", "gone"),
        ("\x1b]0;title\x07text", "text"),
        ("\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("a\nb\rc\x08\x00\x9b", r"a\nb\rc\x08\x00\x9b"),
        ("evil\u202etxt", r"evil\u202etxt"),
        ("half \udc80", r"half \udc80"),
        ("tab\tnaïve 日本 \U0001f6a6", "tab\tnaïve 日本 \U0001f6a6"),
    ],
)
def test_one_line_keeps_the_text_and_drops_its_power(text, shown):
    assert one_line(text) == shown


def test_a_long_line_is_cut():
    assert one_line("x" * 100, max_length=10) == "xxxxxxx..."


def test_of_a_rewritten_line_the_last_state_is_kept():
    assert printable_lines("10%\r50%\r100%\r\n\ndone\n") == ["100%", "", "done"]


def test_no_mixture_lets_a_control_character_through():
    chance = random.Random(1)
    pieces = ["\x1b", "[", "]", "2J", "m", ";", "\x07", "\\", "\x9b", "\r", "\n", "\x85", "\u2028", "a"]
    for _ in range(3000):
        text = "".join(chance.choices(pieces, k=8))
        assert all(line.isprintable() for line in [one_line(text), *printable_lines(text)]), ascii(text)
