import random

import pytest

from lanes.secrets.prefilter import Prefilter


@pytest.mark.parametrize("seed", range(3))
def test_each_clue_lies_whole_in_one_region_and_most_of_the_data_in_none(seed):
    chance = random.Random(seed)
    clues = [b"a.*(", b"\0zero\0", chance.randbytes(300)]
    clues += [chance.randbytes(chance.randint(4, 40)) for _ in range(100)]
    hidden = clues[:3] + chance.sample(clues, 20)
    data = hidden[0] + b"".join(chance.randbytes(5_000) + clue for clue in hidden[1:])

    regions = [data[region] for region in Prefilter(clues, reach=300).regions(data)]

    for clue in hidden:
        assert sum(region.count(clue) for region in regions) == data.count(clue)
    assert sum(map(len, regions)) < len(data) / 5


def test_a_very_long_clue_is_found():
    clue = random.Random(0).randbytes(100_000)
    data = bytes(300_000) + clue + bytes(300_000)

    assert any(clue in data[region] for region in Prefilter([clue], len(clue)).regions(data))
