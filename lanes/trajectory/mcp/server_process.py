"""A server's process, from its start until nothing of it is left."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from lanes.config.model.job import SHARED_DAEMONS
from lanes.errors import LanesError
from lanes.system.process_table import descendants, kill_descendants
from lanes.system.processes import adopt_orphans, may_have_descendants, send

KEPT_BYTES = 8_000
GRACE = 1.0  # seconds to exit by itself, and then again after SIGTERM


class Tail:
    """The last lines of what may be endless output."""

    def __init__(self) -> None:
        self._data = b""
        self._is_cut = False

    def add(self, data: bytes) -> None:
        self._is_cut |= len(self._data) + len(data) > KEPT_BYTES
        self._data = (self._data + data)[-KEPT_BYTES:]

    def __str__(self) -> str:
        # From the start of a line, because masking would not recognise half of a secret.
        data = b"...\n" + self._data.partition(b"\n")[2] if self._is_cut else self._data
        return data.decode(errors="replace").strip()


class ServerProcess:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        adopt_orphans()
        # After `helper & exec lanes assert`, this process has children that are none of its business.
        self._strangers = {each.identity for each in descendants(lambda _: False)} if may_have_descendants() else set()
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                argv, env=env, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True
            )
        except OSError as error:
            raise LanesError(
                f"cannot start the server {argv[0]!r}: {error.strerror}. Install it, or name another."
            ) from None
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self.stdin, self.stdout = self._process.stdin, self._process.stdout
        self.stderr = Tail()
        self.stray_output = Tail()  # what it printed on stdout that is no message
        self._drain = threading.Thread(target=self._drain_stderr, daemon=True)
        self._drain.start()

    def exit_code(self, wait: float = 0) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait)
        return self._process.returncode

    def end(self, patient: bool) -> None:
        self.stdin.close()
        if self.exit_code(GRACE if patient else 0) is None:
            send(-self._process.pid, signal.SIGTERM)
            if self.exit_code(GRACE) is None:
                self._process.kill()
                self._process.wait()
        # Servers run one at a time, so whatever else is below this process came from this one.
        kill_descendants(lambda each: each.identity in self._strangers or each.matches(SHARED_DAEMONS))
        if sys.platform != "linux":  # where orphans cannot be adopted, their group still leads to most of them
            send(-self._process.pid, signal.SIGKILL)
        self._drain.join(GRACE)
        self.stdout.close()

    def _drain_stderr(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            while data := os.read(stderr.fileno(), 65536):
                self.stderr.add(data)
