"""A container job that does nothing, beside `docker run --rm`."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import LANES, Row, command, race, tenfold
from lanes.executors.docker.client.daemon import Daemon
from tests.executors.docker import sample_images

MANY = 10


def rows(folder: Path) -> Iterator[Row]:
    with Daemon() as daemon:
        image = sample_images.make(daemon.api, sample_images.busybox)
    job = f"{{container: '{image}', run: ['true']}}"
    for count in (1, MANY):
        (folder / str(count)).mkdir()
        jobs = "".join(f"      job-{number}: {job}\n" for number in range(count))
        (folder / str(count) / "lanes.yaml").write_text(f"lanes:\n  main:\n    jobs:\n{jobs}")
    peer = ["docker", "run", "--rm", image, "true"]
    one, theirs = race(command([LANES, "run"], folder / "1"), command(peer, folder), rounds=15)
    yield Row("a whole run of one no-op container job", one, "`docker run --rm`", theirs)
    ours, theirs = race(
        command([LANES, "run", "-j", "1"], folder / str(MANY)),
        command(["sh", "-ec", f"{shlex.join(peer)}\n" * MANY], folder),
    )
    work = f"{MANY} no-op container jobs in a row"
    yield Row(work, ours, f"{MANY} of `docker run --rm`", theirs, must=1.5)
    yield tenfold(work, ours, one)
