"""Lists the system calls that the observer intercepts, with their numbers and the meaning of their arguments.

The numbers are those of the kernel's `asm/unistd_64.h` for x86_64, and of `asm-generic/unistd.h` for aarch64.
"""

from __future__ import annotations

from .file_accesses import LIST, LOOK, OVERWRITE, READ, WRITE

MACHINES = ("x86_64", "aarch64")
AUDIT_ARCHES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
NEWEST_KNOWN = 471  # This is rseq_slice_yield. A call with a higher number may take a path.

# This joins the kinds of access in `file_accesses`. It marks a call that acts on a link itself, and not on its target.
NO_FOLLOW = 1024
CHANGE = LOOK | WRITE
CHANGE_ENTRY = CHANGE | NO_FOLLOW

# Each call has its number on each of `MACHINES`, or None where it does not exist.
Numbers = tuple["int | None", "int | None"]

# These calls take one path. After the numbers come the positions of the folder's descriptor and of the path among the
# arguments, and the kind of access.
ONE_PATH: dict[str, tuple[Numbers, int | None, int, int]] = {
    "stat": ((4, None), None, 0, LOOK),
    "lstat": ((6, None), None, 0, LOOK | NO_FOLLOW),
    "newfstatat": ((262, 79), 0, 1, LOOK),
    "statx": ((332, 291), 0, 1, LOOK),
    "statfs": ((137, 43), None, 0, LOOK),
    "access": ((21, None), None, 0, LOOK),
    "faccessat": ((269, 48), 0, 1, LOOK),
    "faccessat2": ((439, 439), 0, 1, LOOK),
    "readlink": ((89, None), None, 0, LOOK | NO_FOLLOW),
    "readlinkat": ((267, 78), 0, 1, LOOK | NO_FOLLOW),
    "chdir": ((80, 49), None, 0, LOOK),
    "getxattr": ((191, 8), None, 0, LOOK),
    "lgetxattr": ((192, 9), None, 0, LOOK | NO_FOLLOW),
    "getxattrat": ((464, 464), 0, 1, LOOK),
    "listxattr": ((194, 11), None, 0, LOOK),
    "llistxattr": ((195, 12), None, 0, LOOK | NO_FOLLOW),
    "listxattrat": ((465, 465), 0, 1, LOOK),
    "file_getattr": ((468, 468), 0, 1, LOOK),
    "name_to_handle_at": ((303, 264), 0, 1, LOOK),
    "inotify_add_watch": ((254, 27), None, 1, LOOK),
    "fanotify_mark": ((301, 263), 3, 4, LOOK),
    "uselib": ((134, None), None, 0, READ),
    "creat": ((85, None), None, 0, OVERWRITE),
    "truncate": ((76, 45), None, 0, CHANGE),
    "mkdir": ((83, None), None, 0, CHANGE_ENTRY),
    "mkdirat": ((258, 34), 0, 1, CHANGE_ENTRY),
    "mknod": ((133, None), None, 0, CHANGE_ENTRY),
    "mknodat": ((259, 33), 0, 1, CHANGE_ENTRY),
    "unlink": ((87, None), None, 0, CHANGE_ENTRY),
    "rmdir": ((84, None), None, 0, CHANGE_ENTRY | LIST),  # It succeeds only if the folder is empty.
    "chmod": ((90, None), None, 0, CHANGE),
    "fchmodat": ((268, 53), 0, 1, CHANGE),
    "chown": ((92, None), None, 0, CHANGE),
    "lchown": ((94, None), None, 0, CHANGE_ENTRY),
    "utime": ((132, None), None, 0, CHANGE),
    "utimes": ((235, None), None, 0, CHANGE),
    "futimesat": ((261, None), 0, 1, CHANGE),
    "setxattr": ((188, 5), None, 0, CHANGE),
    "lsetxattr": ((189, 6), None, 0, CHANGE_ENTRY),
    "removexattr": ((197, 14), None, 0, CHANGE),
    "lremovexattr": ((198, 15), None, 0, CHANGE_ENTRY),
}

# These calls change the metadata of (descriptor, path). The last value is the position of AT_SYMLINK_NOFOLLOW's flags.
METADATA_CHANGES: dict[str, tuple[Numbers, int]] = {
    "fchownat": ((260, 54), 4),
    "utimensat": ((280, 88), 3),
    "fchmodat2": ((452, 452), 3),
    "setxattrat": ((463, 463), 2),
    "removexattrat": ((466, 466), 2),
    "file_setattr": ((469, 469), 4),
}

# After one of these calls, a path may mean one file to the process and another to the observer.
BLINDING: dict[str, Numbers] = {
    "chroot": (161, 51),
    "pivot_root": (155, 41),
    "mount": (165, 40),
    "umount2": (166, 39),
    "setns": (308, 268),
    "open_tree": (428, 428),
    "open_tree_attr": (467, 467),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "fspick": (433, 433),
    "mount_setattr": (442, 442),
    "open_by_handle_at": (304, 265),
}

# Each of these calls has a method of the same name in `syscall_recorder.Recorder`.
SPECIAL: dict[str, Numbers] = {
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "getdents": (78, None),
    "getdents64": (217, 61),
    "execve": (59, 221),
    "execveat": (322, 281),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "bind": (49, 200),
    "connect": (42, 203),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "io_uring_setup": (425, 425),
    "seccomp": (317, 277),
    "prctl": (157, 167),
}


def numbers_on(machine: str) -> dict[str, int]:
    """Return the number of each intercepted call that exists on a machine."""
    calls = {**BLINDING, **SPECIAL}
    for table in (ONE_PATH, METADATA_CHANGES):
        calls.update({name: row[0] for name, row in table.items()})
    column = MACHINES.index(machine)
    return {name: number for name, numbers in calls.items() if (number := numbers[column]) is not None}
