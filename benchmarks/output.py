"""Times the masking of three secrets in 1 GB of a job's output, beside `cat` to a file."""

import base64
import json
import os
import random
import shutil
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import LANES, Cost, Row, command, scaling_row, time_in_turns

_BLOCK_MEGABYTES = 10
_SECRETS = {
    "TOKEN": "tok_Zk3Jq8vXw2Lr7TnB5yHc9DfG4sMa6Ue1",
    "PASSWORD": "s3cr3t-Passw0rd/+&value",
    "KEY": "hunter2-hunter2-abc",
}


def _test_log() -> bytes:
    bits = random.Random(0).getrandbits
    line = "2026-01-01 12:00:{:02} INFO [worker-{}] tests/test_mod{}.py::test_case PASSED sha={:x}\n"
    return "".join(line.format(number % 60, number % 8, number, bits(64)) for number in range(20_000)).encode()


def _source_code() -> bytes:
    return b"".join(path.read_bytes() for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")))


def _base64() -> bytes:
    """Return base64 text. This is the hardest input, because any of its lines may hold a part of a secret."""
    return base64.encodebytes(random.Random(0).randbytes(10**6))


def rows(folder: Path) -> Iterator[Row]:
    for name, text in (("source code", _source_code()), ("base64", _base64()), ("test log", _test_log())):
        with (folder / "block").open("wb") as block:
            block.writelines(
                [" ".join(_SECRETS.values()).encode(), *[text] * (_BLOCK_MEGABYTES * 10**6 // len(text) + 1)]
            )
            block.truncate(_BLOCK_MEGABYTES * 10**6)
        masked, plain = time_in_turns(partial(_masked, folder, 1), partial(_plain, folder, 1))
        yield Row(
            f"1 GB of {name}, with three secrets", masked, "`cat` to a file", plain, max_ratio=3, max_megabytes=100
        )
    yield scaling_row("1 GB of test log", masked, *time_in_turns(partial(_masked, folder, 0.1)))
    # 10 GB outgrows the page cache, so `cat` too takes more than ten times as long.
    masked, plain = time_in_turns(partial(_masked, folder, 10), partial(_plain, folder, 10), rounds=1)
    yield Row("10 GB of test log, with three secrets", masked, "`cat` to a file", plain, max_ratio=3, max_megabytes=100)


def _producer(gigabytes: float) -> str:
    """Return a shell command that prints this much output."""
    return f"for i in $(seq {round(gigabytes * 1000 / _BLOCK_MEGABYTES)}); do cat block; done"


def _masked(folder: Path, gigabytes: float) -> Cost:
    """Time a job that prints this much output, and check that its log is whole and masked."""
    job = {"run": _producer(gigabytes), "secrets": list(_SECRETS)}
    (folder / "lanes.yaml").write_text(json.dumps({"lanes": {"main": {"jobs": {"talk": job}}}}))
    cost = command([LANES, "run", "--out", "out"], folder, **_SECRETS)()
    with (folder / "out/jobs/main-talk/output.log").open("rb") as log:
        assert log.read(11) == b"*** *** ***"
        assert log.seek(0, os.SEEK_END) > gigabytes * 0.999e9
    shutil.rmtree(folder / "out")
    return cost


def _plain(folder: Path, gigabytes: float) -> Cost:
    """Time a pipe that copies this much output to a file."""
    cost = command(["bash", "-c", f"{_producer(gigabytes)} | cat > copy"], folder)()
    (folder / "copy").unlink()
    return cost
