import random
import sys

import pytest

from lanes.secrets.prefilter import Prefilter


@pytest.mark.parametrize("seed", range(3))
def test_the_same_stretches_are_found_without_the_aho_corasick_library(monkeypatch, seed):
    chance = random.Random(seed)
    clues = [b"a.*(", chance.randbytes(5_000), *(chance.randbytes(chance.randint(4, 40)) for _ in range(100))]
    hidden = chance.sample(clues, 20) + clues[:2]
    data = b"".join(chance.randbytes(500) + clue for clue in hidden)
    with_library = list(Prefilter(clues, 50).stretches(data))

    monkeypatch.setitem(sys.modules, "ahocorasick_rs", None)

    assert list(Prefilter(clues, 50).stretches(data)) == with_library
    assert len(with_library) > len(hidden)
