"""A container job that does nothing, beside `docker run --rm`."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import LANES, Row, command, race, report
from lanes.containers.daemon import Daemon
from tests.containers import images

MANY = 10


def rows(folder: Path) -> Iterator[Row]:
    with Daemon() as daemon:
        image = images.make(daemon.api, images.busybox)
    job = f"{{container: '{image}', run: ['true']}}"
    for count, work in ((1, "a whole run of one no-op container job"), (MANY, f"{MANY} no-op container jobs in a row")):
        jobs = "".join(f"      job-{number}: {job}\n" for number in range(count))
        (folder / "lanes.yaml").write_text(f"lanes:\n  main:\n    jobs:\n{jobs}")
        ours, theirs = race(
            command([LANES, "run", "-j", "1"], folder),
            command(["sh", "-ec", f"docker run --rm {image} true\n" * count], folder),
        )
        yield Row(work, ours, "docker run --rm", theirs, must=1.5)


if __name__ == "__main__":
    sys.exit(report(rows))
