import random
import subprocess

import pytest

from lanes.executors.docker.container_process import preparation_script
from lanes.executors.docker.shell_protocol import StatusFinder

MARKER = b"\x1e0123456789abcdef"


@pytest.mark.parametrize("seed", range(20))
def test_the_status_is_found_and_the_output_kept_wherever_the_stream_is_cut(seed):
    dice = random.Random(seed)
    before, after = (b"".join(dice.choices([b"x", b"\x1e", MARKER[:9], b"\n", b"\0"], k=30)) + b"." for _ in "12")
    stream, finder, output = before + MARKER + b"137" + after, StatusFinder(MARKER), b""
    while finder.status is None:
        size = dice.randint(1, 25)
        output += finder.feed(stream[:size])
        stream = stream[size:]
    assert (finder.status, output + stream) == (137, before + after)


def test_an_ordinary_line_is_not_held_back():
    assert StatusFinder(MARKER).feed(b"waiting\x1e for you\n") == b"waiting\x1e for you\n"


@pytest.mark.parametrize("seed", range(10))
def test_arguments_and_variables_pass_through_the_shell_as_text(seed):
    dice = random.Random(seed)
    pieces = ["'", '"', " ", "\n", "$(false)", "`", "\\", "*", "é", ";", "}", "#", "-n", "%s", "~"]
    value, *words = ("".join(dice.choices(pieces, k=dice.randint(0, 8))) for _ in range(6))
    script = preparation_script(["printf", r"%s\0", *words], {"VALUE": value}, "/") + '\n"$@"; printf %s "$VALUE"'
    assert subprocess.check_output(["sh"], input=script.encode()).decode().split("\0") == [*words, value]
