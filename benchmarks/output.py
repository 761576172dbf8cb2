"""1 GB of a job's output, masked for three secrets, beside `cat` to a file."""

import base64
import random
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import LANES, Cost, Row, command, race, report

MEGABYTES = 1000
_BLOCK = 10  # megabytes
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
    """The hard case: any line of it may hold a part of a secret."""
    return base64.encodebytes(random.Random(0).randbytes(10**6))


def rows(folder: Path) -> Iterator[Row]:
    produce = f"for i in $(seq {MEGABYTES // _BLOCK}); do cat block; done"
    (folder / "lanes.yaml").write_text(
        f"lanes: {{main: {{jobs: {{talk: {{run: '{produce}', secrets: [{', '.join(_SECRETS)}]}}}}}}}}"
    )
    log = folder / "out/jobs/main-talk/output.log"
    for name, text in (("test log", _test_log()), ("source code", _source_code()), ("base64", _base64())):
        with (folder / "block").open("wb") as block:
            block.writelines([" ".join(_SECRETS.values()).encode(), *[text] * (_BLOCK * 10**6 // len(text) + 1)])
            block.truncate(_BLOCK * 10**6)

        def ours() -> Cost:
            cost = command([LANES, "run", "--out", "out"], folder, **_SECRETS)()
            with log.open("rb") as file:
                assert file.read(11) == b"*** *** ***"
            assert log.stat().st_size > MEGABYTES * 999_000
            shutil.rmtree(folder / "out")
            return cost

        def theirs() -> Cost:
            cost = command(["bash", "-c", f"{produce} | cat > copy"], folder)()
            (folder / "copy").unlink()
            return cost

        masked, plain = race(ours, theirs, rounds=3)
        yield Row(f"{MEGABYTES / 1000:g} GB of {name}, with three secrets", masked, "`cat` to a file", plain, 3, 100)


if __name__ == "__main__":
    sys.exit(report(rows))
