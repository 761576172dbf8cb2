"""Starts an MCP server as a child process, and ends it together with everything that it has started."""

import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from lanes.config.model.job import SHARED_DAEMONS
from lanes.engine.termination import terminate_then_kill
from lanes.errors import LanesError
from lanes.executors.host.host_process_table import HostProcessTable
from lanes.executors.process_tree import KeptProcesses, ProcessTree
from lanes.system.process_table import Running, descendants
from lanes.system.processes import adopt_orphans, may_have_descendants

_MAX_TAIL_BYTES = 8_000
GRACE = 1.0  # A server has this many seconds to exit by itself, and as many again after SIGTERM.


class Tail:
    """Keeps only the last lines of a stream, so that a server that prints without end cannot fill the memory."""

    def __init__(self) -> None:
        self._data = b""
        self._is_cut = False

    def add(self, data: bytes) -> None:
        """Append output, and drop the oldest bytes if there are too many."""
        self._is_cut |= len(self._data) + len(data) > _MAX_TAIL_BYTES
        self._data = (self._data + data)[-_MAX_TAIL_BYTES:]

    def __str__(self) -> str:
        data = self._data
        if self._is_cut:
            # The line that was cut is dropped, because masking would not recognise half of a secret.
            data = b"...\n" + data.partition(b"\n")[2]
        return data.decode(errors="replace").strip()


class ServerProcess:
    """An MCP server that speaks on its standard input and output.

    Servers run one at a time, so each new descendant of the current process counts as this server's.
    """

    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        adopt_orphans()
        # After `helper & exec lanes assert`, this process already has children, which must not be ended.
        already_running = set()
        if may_have_descendants():
            already_running = {process.identity for process in descendants(lambda _: False)}
        self._kept = KeptProcesses(SHARED_DAEMONS, already_running)
        self._seen_pids: set[int] = set()  # The processes that were listed for ending, which `_reap` waits for.
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                argv, env=env, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True
            )
        except OSError as error:
            raise LanesError(
                f"cannot start the server {argv[0]!r}: {error.strerror}. Install it, or name another."
            ) from None
        assert self._process.stdin
        assert self._process.stdout
        self.stdin = self._process.stdin
        self.stdout = self._process.stdout
        self.stderr = Tail()
        self.stray_output = Tail()  # The lines on its standard output that are not MCP messages.
        self._stderr_reader = threading.Thread(target=self._read_stderr, daemon=True)
        self._stderr_reader.start()

    def exit_code(self, wait: float = 0) -> int | None:
        """Return the server's exit code, or None if it still runs after `wait` seconds."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait)
        return self._process.returncode

    def end(self, patient: bool) -> None:
        """Close the server's input, and end it and its descendants.

        If `patient`, the server first gets `GRACE` seconds to exit by itself.
        """
        self.stdin.close()
        if self.exit_code(GRACE if patient else 0) is None:
            self._kept.exclude_session(self._process.pid)
        try:
            tree = ProcessTree(HostProcessTable(self._list_processes), is_exempt=self._kept.includes)
            terminate_then_kill(tree, grace=GRACE)
        finally:
            self._reap()
            self._stderr_reader.join(GRACE)
            self.stdout.close()

    def _list_processes(self, prune: Callable[[Running], bool]) -> list[Running]:
        """Return the current process's descendants, and the members of the server's session."""
        if not may_have_descendants():
            return []
        processes = descendants(prune, sessions=[self._process.pid])
        self._seen_pids.update(process.pid for process in processes)
        return processes

    def _reap(self) -> None:
        """Reap the server, and those of its descendants that this process has adopted and ended."""
        self.exit_code(GRACE)
        for pid in self._seen_pids - {self._process.pid}:
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)

    def _read_stderr(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            while data := os.read(stderr.fileno(), 65536):
                self.stderr.add(data)
