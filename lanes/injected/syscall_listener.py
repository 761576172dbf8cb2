"""Answers the notifications of seccomp listeners. Whatever goes wrong, each one gets its answer."""

from __future__ import annotations

import errno
import marshal
import os
import select
import struct
from _thread import allocate_lock
from contextlib import suppress
from fcntl import ioctl
from itertools import count

from . import syscall_filter as markers
from .file_accesses import INTERRUPTED_CALL, Observation
from .syscall_processes import ProcessTable, Thread
from .syscall_recorder import Arguments, Recorder
from .syscall_table import AUDIT_ARCHES, numbers_on

# These are the requests and structures of linux/seccomp.h. Every kernel accepts this older number for ID_VALID.
_RECEIVE, _SEND, _ID_VALID, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x80082102, 0x40082104
_CONTINUE = _SYNC_WAKE_UP = 1
_NOTIFICATION = struct.Struct("QI4xII8x6Q")
_RESPONSE = struct.Struct("QqiI")
_BLANK = bytes(_NOTIFICATION.size)


def has_ended(listener: int, milliseconds: int | None) -> bool:
    """Wait until no process uses the listener's filter, and return whether that is so."""
    poll = select.poll()
    poll.register(listener, 0)
    return any(events & (select.POLLHUP | select.POLLNVAL) for _, events in poll.poll(milliseconds))


def continue_one_call(listener: int) -> None:
    identifier = _NOTIFICATION.unpack(ioctl(listener, _RECEIVE, _BLANK))[0]
    ioctl(listener, _SEND, _RESPONSE.pack(identifier, 0, 0, _CONTINUE))


class Dispatcher:
    """Passes calls to the recorder, and carries out the commands in marker calls. `lock` guards all state."""

    def __init__(self, kernel: markers.Kernel, token: int, folder: str) -> None:
        machine = kernel.machine
        self._shields_received_calls = kernel.shields_received_calls()
        self.lock = allocate_lock()
        self.processes = ProcessTable()
        self.recorder = Recorder(machine, self.processes)
        self._arch = AUDIT_ARCHES[machine]
        self._marker_call = numbers_on(machine)["faccessat"]
        self._token = token
        self._folder = folder
        self._file_numbers = count(1)

    def serve(self, listener: int) -> None:
        """Answer calls until no filtered process is left. Before Linux 6.11, this keeps waiting even then."""
        try:
            self._record_calls(listener)
        except Exception as error:
            self.recorder.stop_reason = f"the observer failed ({type(error).__name__}: {error})"
            while not has_ended(listener, 0):
                with suppress(OSError):
                    continue_one_call(listener)

    def _record_calls(self, listener: int) -> None:
        with suppress(OSError):  # Since Linux 6.6, a caller can hand its core over, which is much faster.
            ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)
        unpack, pack, lock = _NOTIFICATION.unpack, _RESPONSE.pack, self.lock
        expected = None
        withdrawn = 0  # The kernel reports each withdrawn call with one ENOENT, but maybe only after later calls.
        while True:
            try:
                identifier, tid, number, arch, *arguments = unpack(ioctl(listener, _RECEIVE, _BLANK))
            except OSError as error:
                if has_ended(listener, 0):
                    return
                if error.errno == errno.ENOENT:
                    withdrawn -= 1
                    if withdrawn < 0:
                        self._note_interruption()
                continue
            result = None
            try:
                if identifier != expected and expected is not None:  # The ids count up, so a gap is a withdrawn call.
                    withdrawn += identifier - expected
                    if withdrawn > 0:
                        self._note_interruption()
                expected = identifier + 1
                with lock:
                    try:
                        result = self._dispatch(tid, number, arch, arguments)
                    except Exception as error:
                        self._note_failure(listener, identifier, tid, error)
            finally:
                fields = (0, 0, _CONTINUE) if result is None else (max(result, 0), min(result, 0), 0)
                try:
                    ioctl(listener, _SEND, pack(identifier, *fields))
                except OSError:
                    if not self._shields_received_calls:  # Otherwise the caller was killed.
                        self._note_interruption()

    def _dispatch(self, tid: int, number: int, arch: int, arguments: Arguments) -> int | None:
        thread = self.processes.thread(tid)
        if arguments[0] == markers.MARKER and number == self._marker_call:
            return self._answer_marker(thread, *arguments[2:])
        recorder = self.recorder
        if recorder.stop_reason:
            return None
        if arch != self._arch:
            recorder.add_blind_spot(thread, "it made system calls for another architecture")
        elif number in recorder.handlers:
            return recorder.handlers[number](thread, arguments)
        else:
            recorder.add_blind_spot(thread, f"it made system call {number}, which Lanes does not know")
        return None

    def _note_interruption(self) -> None:
        """Tell every open scope, since the kernel does not say whose call was withdrawn."""
        with self.lock:
            for scope in self.processes.open_scopes:
                scope.observation.add_interference(INTERRUPTED_CALL)

    def _note_failure(self, listener: int, identifier: int, tid: int, error: Exception) -> None:
        try:
            ioctl(listener, _ID_VALID, struct.pack("Q", identifier))
        except OSError:
            return  # The caller was killed or interrupted, so its call never runs.
        if isinstance(error, PermissionError):
            clause = f"Lanes may not read {error.filename}, so it cannot follow one of its processes"
        else:
            clause = f"Lanes could not follow one of its system calls ({type(error).__name__}: {error})"
        try:
            scopes = self.processes.scopes_of(self.processes.thread(tid))
        except Exception:
            scopes = self.processes.open_scopes
        for scope in scopes:
            scope.observation.add_blind_spot(clause)

    def _answer_marker(self, thread: Thread, command: int, token: int, serial_number: int, flags: int) -> int:
        if command == markers.PING:
            return 0
        if token != self._token:
            return -errno.EPERM
        if thread.last_marker[0] != serial_number:
            thread.last_marker = serial_number, self._obey(thread, command, flags)
        return thread.last_marker[1]

    def _obey(self, thread: Thread, command: int, flags: int) -> int:
        if command in (markers.PAUSE, markers.RESUME):
            thread.earlier_pauses.append(thread.is_paused)
            thread.is_paused = command == markers.PAUSE
        elif command == markers.RESTORE:  # A child that was forked during a pause has nothing to restore.
            thread.is_paused = thread.earlier_pauses.pop() if thread.earlier_pauses else False
        elif command == markers.HELLO:
            thread.process.adopts_orphans |= bool(flags & markers.ADOPTS_ORPHANS)
            self.recorder.denies_privileges |= bool(flags & markers.LOST_PRIVILEGES)
        elif command == markers.BEGIN_SCOPE:
            self.processes.begin_scope(thread.process)
        elif command == markers.END_SCOPE:
            observation = self.processes.end_scope(thread.process)
            return -errno.EINVAL if observation is None else self._store(observation)
        return 0

    def _store(self, observation: Observation) -> int:
        """Write an observation to a file for the client, and return the file's number."""
        number = next(self._file_numbers)
        with open(os.path.join(self._folder, f"{self._token}-{number}"), "wb") as file:
            file.write(self.serialize(observation))
        return number

    def serialize(self, observation: Observation) -> bytes:
        if self.recorder.stop_reason:
            observation.add_blind_spot(self.recorder.stop_reason)
        return marshal.dumps(observation.to_json(), 4)  # Every Python since 3.4 reads this version.
