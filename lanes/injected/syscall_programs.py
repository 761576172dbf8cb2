"""Finds out what the kernel does on its own when a process executes a program."""

from __future__ import annotations

import os
import stat
import struct

from .syscall_memory import read_proc_file, status_field

_HEAD_SIZE = 256  # The kernel reads this much of a #! line.
_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_PT_INTERP = 3
_LIBUV_RING_SIZES = (64, 256)


def interpreter_of(program: str) -> bytes | None:
    """Return the interpreter on a script's #! line or the loader of an ELF file, which the kernel opens itself."""
    if not os.path.isfile(program):  # The exec will fail, and opening a FIFO or a device could have effects.
        return None
    try:
        descriptor = os.open(program, os.O_RDONLY | os.O_NONBLOCK)
    except PermissionError:
        if os.access(program, os.X_OK):
            raise
        return None
    try:
        head = os.read(descriptor, _HEAD_SIZE)
        if head.startswith(b"#!"):
            line = head[2:].partition(b"\n")[0].partition(b"\0")[0]
            return line.replace(b"\t", b" ").lstrip(b" ").partition(b" ")[0]
        return _elf_loader(descriptor, head) if head.startswith(_ELF_64_LITTLE_ENDIAN) else None
    finally:
        os.close(descriptor)


def _elf_loader(descriptor: int, head: bytes) -> bytes | None:
    try:
        table_offset, entry_size, entries = struct.unpack_from("<32xQ14xHH", head)
        table = os.pread(descriptor, min(entry_size * entries, 1 << 16), table_offset)
        for index in range(entries):
            kind, offset, size = struct.unpack_from("<I4xQ16xQ", table, index * entry_size)
            if kind == _PT_INTERP:
                return os.pread(descriptor, min(size, 4096), offset).partition(b"\0")[0]
    except (struct.error, OverflowError):
        pass  # The kernel refuses a damaged file too.
    return None


def grants_privileges(program: str, tid: int) -> bool:
    """Tell whether executing the program would give a thread another user, another group or capabilities."""
    try:
        status = os.stat(program)
        if not stat.S_ISREG(status.st_mode):
            return False
        if status.st_mode & stat.S_ISUID and status.st_uid != _effective_id(tid, b"Uid"):
            return True
        if status.st_mode & stat.S_ISGID and status.st_gid != _effective_id(tid, b"Gid"):
            return True
        return bool(os.getxattr(program, "security.capability"))
    except OSError:
        return False


def _effective_id(tid: int, kind: bytes) -> int:
    return int(status_field(tid, kind).split()[1])


def is_libuv_ring(tid: int, entries: int) -> bool:
    """Tell whether a call of io_uring_setup comes from libuv, which works just as well if the call fails.

    See `uv__iou_init` in https://github.com/libuv/libuv/blob/v1.48.0/src/unix/linux.c
    """
    if entries not in _LIBUV_RING_SIZES:
        return False
    libraries = read_proc_file(f"/proc/{tid}/maps")
    if b"/liburing" in libraries:
        return False
    is_node = os.path.basename(os.readlink(f"/proc/{tid}/exe")) in ("node", "nodejs")
    return is_node or b"/libuv.so" in libraries or b"/uvloop/loop." in libraries
