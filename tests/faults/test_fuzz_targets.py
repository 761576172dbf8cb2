"""Runs the fuzzers' targets on a fixed set of mutated files, without atheris."""

from random import Random

import pytest

from faults.fuzz_targets import FUZZ_TARGETS
from faults.mutate import Mutator
from lanes.errors import LanesError


@pytest.mark.parametrize("name", FUZZ_TARGETS)
def test_a_changed_file_gives_a_result_or_a_clear_error(tmp_path, name):
    reader, random = FUZZ_TARGETS[name], Random(0)
    seeds = list(reader.seeds())
    mutator, path, errors = Mutator(seeds), tmp_path / reader.file, []
    for _ in range(300):
        path.write_bytes(mutator.mutate(random.choice(seeds), random))
        try:
            reader.read(path)
        except LanesError as error:
            errors.append(str(error))
    assert all(errors)
    assert len(errors) <= 270, "too few files get past the parser"
