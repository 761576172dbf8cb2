"""Builds and installs the seccomp filter, and makes the marker calls through which a filtered process gives commands.

See https://man7.org/linux/man-pages/man2/seccomp_unotify.2.html
"""

from __future__ import annotations

import ctypes
import errno
import gc
import os
import struct
import sys
from itertools import chain, count, starmap

from .syscall_table import AUDIT_ARCHES, MACHINES, NEWEST_KNOWN, numbers_on

# A marker is a call of faccessat with this in place of a descriptor. Without a supervisor, the kernel refuses it.
MARKER = 0x4C616E65734D6B72
PING, HELLO, BEGIN_SCOPE, END_SCOPE, PAUSE, RESUME, RESTORE = range(8, 15)  # No access mode has these values.
ADOPTS_ORPHANS, LOST_PRIVILEGES = 1, 2  # These are the flags of HELLO.

PR_SET_CHILD_SUBREAPER = 36
FLAG_NEW_LISTENER = 8

_PR_SET_NAME, _PR_GET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS, _PR_GET_NO_NEW_PRIVS = 15, 37, 38, 39
_SET_MODE_FILTER = 1
_FLAG_TSYNC, _FLAG_SPEC_ALLOW, _FLAG_TSYNC_ESRCH, _FLAG_WAIT_KILLABLE_RECV = 1, 4, 16, 32
_MSG_NOSIGNAL = 0x4000
_OLDEST_KERNEL = (5, 8)  # An older one does not tell the supervisor when the last filtered process has ended.

_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_ABOVE, _JUMP_IF_SET, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_ALLOW, _NOTIFY = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x7FC00000)
_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16  # These are offsets in `struct seccomp_data`.
# On i386 and 32-bit Arm, these are exit, read, write, sigreturn, rt_sigreturn, futex and the two exit_group calls.
_HARMLESS_FOREIGN_CALLS = (1, 3, 4, 119, 173, 240, 248, 252)

Instruction = tuple[int, int, int, int]


class Unobservable(Exception):
    """System calls cannot be observed. The message says why, as a clause for users."""


def this_machine() -> str:
    """Return the name of this machine's architecture, or raise `Unobservable` if the system is not supported."""
    if sys.platform != "linux":
        raise Unobservable("only Linux lets Lanes observe system calls")
    system = os.uname()
    if system.machine not in MACHINES or sys.maxsize < 2**32:
        raise Unobservable("Lanes observes system calls only with a 64-bit Python on x86_64 or aarch64")
    major, minor = system.release.replace("-", ".").split(".")[:2]
    if major.isdigit() and minor.isdigit() and (int(major), int(minor)) < _OLDEST_KERNEL:
        raise Unobservable("observing system calls needs Linux 5.8 or later")
    return system.machine


def build_filter(machine: str) -> list[Instruction]:
    """Return the BPF program that picks the calls which the supervisor must see."""
    program = [(_LOAD, 0, 0, _ARCH), (_JUMP_IF_EQUAL, 2 * len(_HARMLESS_FOREIGN_CALLS) + 2, 0, AUDIT_ARCHES[machine])]
    program.append((_LOAD, 0, 0, _NUMBER))
    for number in _HARMLESS_FOREIGN_CALLS:
        program += [(_JUMP_IF_EQUAL, 0, 1, number), _ALLOW]
    program += [_NOTIFY, (_LOAD, 0, 0, _NUMBER), (_JUMP_IF_ABOVE, 0, 1, NEWEST_KNOWN), _NOTIFY]
    conditions = {
        "sendto": _unless_argument_is(4, 0),  # Without an address, it writes to a connected socket.
        "sendmsg": _unless_argument_is(5, MARKER),  # Nobody could answer for the call that hands the listener over.
        "prctl": [_load_argument(0), (_JUMP_IF_EQUAL, 0, 1, PR_SET_CHILD_SUBREAPER), _NOTIFY, _ALLOW],
        "seccomp": [_load_argument(1), (_JUMP_IF_SET, 0, 1, FLAG_NEW_LISTENER), _NOTIFY, _ALLOW],
    }
    for name, number in numbers_on(machine).items():
        body = conditions.get(name, [_NOTIFY])
        program += [(_JUMP_IF_EQUAL, 0, len(body), number), *body]
    return [*program, _ALLOW]


def _load_argument(position: int, upper_half: bool = False) -> Instruction:
    return _LOAD, 0, 0, _ARGUMENTS + 8 * position + 4 * upper_half


def _unless_argument_is(position: int, value: int) -> list[Instruction]:
    lower_half = [_load_argument(position), (_JUMP_IF_EQUAL, 0, 3, value & 0xFFFFFFFF)]
    return [
        *lower_half,
        _load_argument(position, upper_half=True),
        (_JUMP_IF_EQUAL, 0, 1, value >> 32),
        _ALLOW,
        _NOTIFY,
    ]


class Kernel:
    """The system calls that Python has no function for. They go through ctypes, so patches to `os` do not matter."""

    _serial_numbers = count(1)

    def __init__(self) -> None:
        self.machine = this_machine()
        self._numbers = numbers_on(self.machine)
        self._syscall = ctypes.PyDLL(None, use_errno=True).syscall  # A PyDLL keeps the GIL during a call.
        self._syscall.argtypes = [ctypes.c_long] * 7
        self._syscall.restype = ctypes.c_long

    def mark(self, command: int, token: int = 0, flags: int = 0) -> int:
        """Give the supervisor a command, and return its answer, which is negative if it refuses or has ended."""
        # The serial number lets the supervisor recognise a command that is repeated after a signal.
        serial_number = next(self._serial_numbers)
        while True:
            answer: int = self._syscall(self._numbers["faccessat"], MARKER, 0, command, token, serial_number, flags)
            if answer >= 0 or ctypes.get_errno() != errno.EINTR:
                return answer

    def set_process_name(self, name: str) -> None:
        text = ctypes.create_string_buffer(name.encode())
        self._prctl(_PR_SET_NAME, ctypes.addressof(text))

    def adopts_orphans(self) -> bool:
        answer = ctypes.c_int()
        self._prctl(_PR_GET_CHILD_SUBREAPER, ctypes.addressof(answer))
        return bool(answer.value) or os.getpid() == 1

    def shields_received_calls(self) -> bool:
        """Tell whether only a fatal signal can interrupt a call that has been received, as since Linux 5.19."""
        flags = FLAG_NEW_LISTENER | _FLAG_WAIT_KILLABLE_RECV
        self._syscall(self._numbers["seccomp"], _SET_MODE_FILTER, flags, 0, 0, 0, 0)
        return ctypes.get_errno() == errno.EFAULT  # The kernel has accepted the flags, and then found no program.

    def install_filter(self, connection: int) -> bool:
        """Filter every thread of this process, and send the listener over a Unix socket.

        Return whether this has cost the process its ability to gain privileges.
        """
        error = self._install_and_send(connection)
        loses_privileges = error == errno.EACCES and self._prctl(_PR_GET_NO_NEW_PRIVS, 0) == 0
        if loses_privileges:  # Without CAP_SYS_ADMIN, the kernel insists on no_new_privs.
            self._prctl(_PR_SET_NO_NEW_PRIVS, 1)
            error = self._install_and_send(connection)
        if error == errno.EBUSY:
            raise Unobservable("another program already intercepts the system calls, as WSL 2 and some containers do")
        if error:
            raise Unobservable(f"this system refuses a seccomp listener ({os.strerror(error)})")
        return loses_privileges

    def _prctl(self, option: int, value: int) -> int:
        answer: int = self._syscall(self._numbers["prctl"], option, value, 0, 0, 0, 0)
        return answer

    def _filter_flags(self) -> int:
        # Without SPEC_ALLOW, kernels before 5.16 slow a filtered process down with speculation barriers.
        flags = FLAG_NEW_LISTENER | _FLAG_TSYNC | _FLAG_TSYNC_ESRCH | _FLAG_SPEC_ALLOW
        return flags | _FLAG_WAIT_KILLABLE_RECV if self.shields_received_calls() else flags

    def _install_and_send(self, connection: int) -> int:
        """Return the errno of the installation, or 0."""
        instructions = build_filter(self.machine)
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in instructions))
        program = _structure("HP", len(instructions), ctypes.addressof(code))  # struct sock_fprog
        install = (self._numbers["seccomp"], _SET_MODE_FILTER, self._filter_flags(), ctypes.addressof(program), 0, 0, 0)

        rights = (ctypes.c_int * 6)(20, 0, 1, 1, -1, 0)  # struct cmsghdr, for SOL_SOCKET, SCM_RIGHTS and one descriptor
        vector = _structure("PN", ctypes.addressof(code), 1)  # struct iovec, for one arbitrary byte
        message = _structure("PNPNPNN", 0, 0, ctypes.addressof(vector), 1, ctypes.addressof(rights), 24, 0)
        send = (self._numbers["sendmsg"], connection, ctypes.addressof(message), _MSG_NOSIGNAL, 0, 0, MARKER)

        # Between the two calls, any use of a file would wait forever. These iterators run no bytecode, so no signal
        # handler gets its turn, and no other thread can take the GIL into such a wait.
        store_listener = map(rights.__setitem__, [4], starmap(self._syscall, [install]))
        steps = chain(store_listener, starmap(ctypes.get_errno, [()]), starmap(self._syscall, [send]))
        collects_garbage = gc.isenabled()
        gc.disable()
        try:
            _, error, _ = steps
        finally:
            if collects_garbage:
                gc.enable()
        if rights[4] < 0:
            return error or errno.EINVAL
        os.close(rights[4])
        return 0


def _structure(layout: str, *fields: int) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(struct.pack(layout, *fields))
