"""A program that starts a `StdioContainer`, and connects its own standard streams to the container's.

Its argument is the container's name. It exits with the container's exit code, so the caller can treat it like a program
on the host. Like `docker run --rm`, it removes the container at the end.

If the caller is killed, this program's input ends. It then removes the container even if that does not exit by itself.
"""

import sys
import threading
import time
from contextlib import closing, suppress

from lanes.errors import JobError
from lanes.executors.docker import resources
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.shell_protocol import STDERR, STDOUT, Stream, write_all

_SECONDS_TO_EXIT_AFTER_INPUT = 2
_DOCKER_FAILED = 125  # `docker run` uses this exit code for a failure of Docker itself.


def relay(daemon: Daemon, container: str) -> int:
    """Start the container, copy its input and output until it exits, and return its exit code."""
    descriptors = {STDOUT: sys.stdout.fileno(), STDERR: sys.stderr.fileno()}
    with daemon.trying(f"run the container {container}") as api, closing(Stream.attach(api, container)) as stream:
        api.start(container)
        threading.Thread(target=_forward_input_then_kill, args=[stream, container], daemon=True).start()
        for channel, data in stream.frames():
            write_all(descriptors[channel], data)
        return int(api.wait(container, timeout=api.timeout)["StatusCode"])


def _forward_input_then_kill(stream: Stream, container: str) -> None:
    """Forward this program's input until it ends, and kill the container if it still runs a moment later."""
    stream.forward_input(sys.stdin.fileno())
    time.sleep(_SECONDS_TO_EXIT_AFTER_INPUT)
    with suppress(JobError), Daemon() as daemon, daemon.trying(f"kill the container {container}") as api:
        api.kill(container)


def main(container: str) -> int:
    """Relay the container's streams, remove the container, and return the exit code for this program."""
    try:
        with Daemon() as daemon:
            try:
                return relay(daemon, container)
            finally:
                resources.remove(daemon, resources.CONTAINER, container)
    except JobError as error:
        print(error, file=sys.stderr)
        return _DOCKER_FAILED


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
