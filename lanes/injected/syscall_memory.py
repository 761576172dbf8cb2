"""Gets the supervisor access to the memory of observed processes, where the paths of their calls are.

With Yama's `ptrace_scope` at 1, as on Ubuntu, only an ancestor may open a process's memory. The supervisor is none, but
the process that runs Lanes' jobs is. That one adopts the supervisor, and opens the memory on its behalf.
See https://docs.kernel.org/admin-guide/LSM/Yama.html
"""

from __future__ import annotations

import _thread
import os
from _socket import socket

from . import syscall_messages as messages

_YAMA_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"
_LENDER_SECONDS = 10

_lender: socket | None = None


def read_proc_file(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(descriptor, 8192), b""))
    finally:
        os.close(descriptor)


def status_field(pid: int, name: bytes) -> bytes:
    """Return the text after a name in /proc/PID/status."""
    return read_proc_file(f"/proc/{pid}/status").partition(b"\n" + name + b":")[2].partition(b"\n")[0].strip()


def open_memory(pid: int) -> int:
    """Return a descriptor for the memory that a process has now. After an exec, it reads as empty."""
    try:
        return _open_directly(pid)
    except PermissionError as refusal:
        try:
            descriptor = _borrow(pid)
        except OSError:
            descriptor = None
        if descriptor is None:
            raise refusal from None
        return descriptor


def _open_directly(pid: int) -> int:
    return os.open(f"/proc/{pid}/mem", os.O_RDONLY)


def _borrow(pid: int) -> int | None:
    connection = messages.connect(f"lanes-memory-{os.getppid()}")
    try:
        connection.settimeout(_LENDER_SECONDS)
        messages.send(connection, b"%d" % pid)
        return messages.receive_descriptor(connection)
    finally:
        connection.close()


def lend_memory_access() -> None:
    """Let the supervisors that this process adopts read its descendants' memory, if Yama would not let them.

    Call this in a process that adopts orphans, before it or a descendant starts an `Observer`. Only where Yama is in
    the way, the first call starts a thread, which waits for requests until the process ends.
    """
    try:
        if _lender is None and read_proc_file(_YAMA_SCOPE).strip() == b"1":
            _start_lending()
    except OSError:
        pass  # Either there is no Yama, or `Observer` will say that it cannot read memory.


def _start_lending() -> None:
    global _lender
    _lender = messages.listen(f"lanes-memory-{os.getpid()}")
    os.register_at_fork(after_in_child=_forget_lender)
    _thread.start_new_thread(_lend, (_lender,))


def _forget_lender() -> None:
    global _lender
    if _lender is not None:
        _lender.close()
        _lender = None


def _lend(server: socket) -> None:
    import signal

    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # Signals must wake the main thread.
    while True:
        try:
            connection = messages.accept(server)
        except OSError:
            server.close()
            return
        try:
            _answer(connection)
        except (OSError, ValueError):
            pass  # The supervisor gets no descriptor, and reports a blind spot.
        finally:
            connection.close()


def _answer(connection: socket) -> None:
    """Open a descendant's memory for an adopted supervisor. This process's own memory holds other jobs' secrets."""
    asker = messages.peer_of(connection)
    is_adopted = int(status_field(asker, b"PPid")) == os.getpid()
    if not is_adopted or read_proc_file(f"/proc/{asker}/comm").strip() != messages.SUPERVISOR_NAME.encode():
        return
    connection.settimeout(_LENDER_SECONDS)
    pid = int(connection.recv(32))
    if int(status_field(pid, b"Tgid")) != os.getpid():
        descriptor = _open_directly(pid)
        try:
            messages.send_descriptor(connection, descriptor)
        finally:
            os.close(descriptor)
