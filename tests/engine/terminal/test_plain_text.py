import os
import random
import termios

import pytest

from lanes.engine.job_log import Log
from lanes.engine.terminal.command_terminal import CommandTerminal
from lanes.engine.terminal.plain_text import PlainText
from lanes.secrets.masker import Masker
from lanes.system.pseudo_terminal import PseudoTerminal

EXAMPLES = {
    b"\x1b[31mred\x1b[0m\r\n": b"red\n",
    b"10%\r100%\n": b"100%\n",
    b"downloading\r\x1b[2Kdone\n": b"done\n",
    b"(Pdb) p m\b\x1b[Kn\n": b"(Pdb) p n\n",
    b"(Pdb) p ac\b\x1b[1@b\n": b"(Pdb) p abc\n",
    b"abxc\x1b[2D\x1b[1P\n": b"abc\n",
    b"\x1b]8;;https://example.invalid\x1b\\link\x1b]8;;\x1b\\\x07\n": b"link\n",
    b"first\n\x1b[1A\x1b[2Ksecond\n": b"first\nsecond\n",
    "é\bè\ttab\n".encode(): "è\ttab\n".encode(),
    b"not UTF-8: \xff\n": b"not UTF-8: \xff\n",
}


def render(*chunks):
    plain = PlainText()
    return b"".join(map(plain.feed, chunks)) + plain.flush()


@pytest.mark.parametrize(("output", "logged"), EXAMPLES.items())
def test_the_log_gets_what_the_line_shows_in_the_end(output, logged):
    assert render(output) == logged


@pytest.mark.parametrize("seed", range(50))
def test_it_makes_no_difference_where_the_output_is_split(seed):
    rng = random.Random(seed)
    examples = rng.choices(list(EXAMPLES), k=8)
    output = b"".join(examples)
    cuts = sorted(rng.sample(range(len(output)), 20))
    chunks = [output[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert render(*chunks) == b"".join(EXAMPLES[example] for example in examples)


def test_a_secret_that_only_the_rendering_puts_together_is_masked(tmp_path):

    keyboard, device = os.openpty()
    masker = Masker(["hunter2-and-more"])
    log = Log(tmp_path / "log", masker)
    command = CommandTerminal(log, masker, "", PseudoTerminal(termios.tcgetattr(device)))
    os.write(command.writer, b"hunter3\b2-and-more\n")
    command.read_once()
    command.close()
    log.close()
    for descriptor in (keyboard, device, command.writer):
        os.close(descriptor)
    assert log.path.read_bytes() == b"***\n"
