"""Times a container job that does nothing beside `docker run --rm`."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import LANES, Row, command, scaling_row, time_in_turns
from lanes.executors.docker.client.daemon import Daemon
from tests.executors.docker import sample_images

JOB_COUNT = 10


def rows(folder: Path) -> Iterator[Row]:
    with Daemon() as daemon:
        image = sample_images.make(daemon.api, sample_images.busybox)
    job = f"{{container: '{image}', run: ['true']}}"
    for count in (1, JOB_COUNT):
        (folder / str(count)).mkdir()
        jobs = "".join(f"      job-{number}: {job}\n" for number in range(count))
        (folder / str(count) / "lanes.yaml").write_text(f"lanes:\n  main:\n    jobs:\n{jobs}")
    peer = ["docker", "run", "--rm", image, "true"]
    one, theirs = time_in_turns(command([LANES, "run"], folder / "1"), command(peer, folder), rounds=41)
    yield Row("a whole run of one no-op container job", one, "`docker run --rm`", theirs, max_ratio=1.5)
    ours, theirs = time_in_turns(
        command([LANES, "run", "-j", "1"], folder / str(JOB_COUNT)),
        command(["sh", "-ec", f"{shlex.join(peer)}\n" * JOB_COUNT], folder),
    )
    work = f"{JOB_COUNT} no-op container jobs in a row"
    yield Row(work, ours, f"{JOB_COUNT} of `docker run --rm`", theirs, max_ratio=1.5)
    yield scaling_row(work, ours, one)
