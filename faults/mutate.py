"""Mutates files by whole values and lines, so that most stay well-formed and reach the code behind the parser."""

import re
from collections.abc import Iterable
from random import Random

_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|[\w.*/-]+|\{[^{}]*\}|\[[^\[\]]*\]|<[^<>]*>')
_EDGE_CASE_VALUES = [
    *rb'null ~ true 0 -1 1e999 NaN .inf "" "\u0020" [] {} [[]] [null] [{}] {"":null} {"type":[]}'.split(),
    *rb'"\ud800" "\u0000" "\n" "\u00b2" "%s" "{0}" "${{matrix.x}}" "${{tests}}" "(a*)*b" "\\g<9>"'.split(),
    *b"*a &a << .. / ** [ ( &#0; &#xD800;".split(),
    b"9" * 30,
    b"9" * 400,
    b"9" * 5000,
    b"[" * 1200 + b"]" * 1200,
]


class Mutator:
    def __init__(self, seeds: Iterable[bytes]) -> None:
        texts = list(seeds)
        self._tokens: list[bytes] = sorted({token for text in texts for token in _TOKEN.findall(text)})
        self._lines = sorted({line for text in texts for line in text.splitlines()})

    def mutate(self, data: bytes, random: Random) -> bytes:
        """Return `data` with one line inserted, replaced or removed, or with one value replaced."""
        if random.random() < 0.25:
            lines = data.split(b"\n")
            at = random.randrange(len(lines))
            lines[at : at + random.randrange(2)] = random.choice([[], [random.choice(self._lines)]])
            return b"\n".join(lines)
        spans = [token.span() for token in _TOKEN.finditer(data, random.randrange(len(data) + 1))]
        start, end = random.choice(spans[:4] or [(0, 0)])
        return data[:start] + random.choice(random.choice([_EDGE_CASE_VALUES, self._tokens])) + data[end:]
