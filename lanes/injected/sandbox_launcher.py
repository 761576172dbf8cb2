"""Starts an agent without Lanes' variables and, on Linux, in namespaces in which the checkout is covered.

Usage: python -I -S sandbox_launcher.py PLAN [ARGV...]. `PLAN` is a dictionary in the format of `marshal`, which
`lanes.trajectory.confinement.launch` writes. Without `ARGV`, this only proves that the hiding works.

There are three processes:

1. The launcher stands in for the agent. It ends when the agent does, and in the same way.
2. Its child, the init, makes the mounts and adopts the agent's orphans. It ends after the last of them, so that a
   server which the agent has started stays up for the job's `check`. Crash recovery knows it by Lanes' variables.
3. The agent gets a further user namespace. That locks the mounts, so that not even root can undo them: see
   "Restrictions on mount namespaces" in https://man7.org/linux/man-pages/man7/mount_namespaces.7.html

bubblewrap has the same design, but most machines lack it. Landlock would forbid the mounts of an agent's own sandbox.
"""

from __future__ import annotations

import ctypes
import marshal
import os
import resource
import signal
import sys

INIT_NAME = "workspace-init"

# The kinds of step in a plan's "mounts". Each step is a tuple of its kind, its target and its source.
COVER = "cover"  # Replace a file or folder with an empty one.
READ = "read"  # Show the source at the target, read-only.
WRITE = "write"  # Show the source at the target.
KEEP = "keep"  # Like WRITE, for a target that exists. Leave out a source that has vanished or is out of reach.
LINK = "link"  # Make the target a symbolic link whose text is the source.

_NEW_MOUNTS, _NEW_USERS, _NEW_PIDS = 0x20000, 0x10000000, 0x20000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
_DETACH = 2
_SET_NAME, _SET_CHILD_SUBREAPER = 15, 36
_COULD_NOT_START = 126

_libc = ctypes.CDLL(None, use_errno=True)


def main(plan_file: str, argv: list[str]) -> None:
    with open(plan_file, "rb") as file:
        plan = marshal.load(file)
    # Lanes signals each of a job's processes, so none has to be passed on. The agent decides what a signal does.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    report = os.open(plan["report"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        environment = _initial_environment()
        for name in plan["unset"]:
            environment.pop(os.fsencode(name), None)
        if plan["mounts"]:
            _enter_outer_namespaces()
        status_reader, status_writer = os.pipe()
        if os.fork() == 0:
            os.close(status_reader)
            _be_init(plan, argv, environment, status_writer)
        os.close(status_writer)
        status = os.read(status_reader, 16)
        if not status:  # The init has failed, or was killed.
            status = b"%d" % os.waitstatus_to_exitcode(os.wait()[1])
        _end_with(int(status))
    except OSError as error:  # Any of the three processes may get here.
        os.write(report, os.fsencode(f"{error.errno or 0} {error.filename or ''}\n{error.strerror or error}\n"))
        os._exit(_COULD_NOT_START)


def _initial_environment() -> dict[bytes, bytes]:
    """Return the variables that this process was given. Python may have added `LC_CTYPE` to `os.environ` since."""
    try:
        with open("/proc/self/environ", "rb") as file:
            assignments = file.read().split(b"\0")[:-1]
    except OSError:
        return dict(os.environb)
    return dict(assignment.partition(b"=")[::2] for assignment in assignments)


def _end_with(code: int) -> None:
    """Exit with this code. If it is negative, die of that signal."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
    os._exit(code)


def _be_init(plan: dict, argv: list[str], environment: dict[bytes, bytes], status_writer: int) -> None:  # type: ignore[type-arg]
    """Start the agent, write its exit code to `status_writer`, and exit once no descendant is left."""
    if sys.platform == "linux":
        _libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    folder = os.getcwd()
    covered = _mount_all(plan["mounts"]) if plan["mounts"] else {}
    agent = _fork_with_locked_mounts() if plan["mounts"] else os.fork()
    if agent == 0:
        _prove_hiding(covered)
        if not argv:
            os._exit(0)
        os.chdir(folder)  # From the folder that it has inherited, `..` would lead below the mounts.
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):  # Python has changed their actions.
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.execve(plan["program"], argv, environment)
    if plan["mounts"]:
        _libc.prctl(_SET_NAME, INIT_NAME.encode(), 0, 0, 0)
    os.closerange(0, 3)
    while True:
        try:
            child, status = os.wait()
        except ChildProcessError:
            os._exit(0)
        if child == agent:
            agent = 0
            try:  # noqa: SIM105  # contextlib is slow to import.
                os.write(status_writer, b"%d" % os.waitstatus_to_exitcode(status))
            except BrokenPipeError:  # The launcher was killed.
                pass
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])  # The init of a namespace still ignores it.


def _check(result: int, action: str) -> None:
    """Raise `OSError` if a function of the C library has failed."""
    if result:
        raise OSError(f"cannot {action}: {os.strerror(ctypes.get_errno())}")


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def _enter_outer_namespaces() -> None:
    """Give this process a mount namespace, and its children a PID namespace.

    Root needs no user namespace for that, and so keeps its access to other users' files.
    """
    user, group = os.geteuid(), os.getegid()
    if user != 0 or _libc.unshare(_NEW_MOUNTS | _NEW_PIDS):
        _check(_libc.unshare(_NEW_USERS | _NEW_MOUNTS | _NEW_PIDS), "create a user namespace")
        _write("/proc/self/setgroups", "deny")
        _write("/proc/self/uid_map", f"{user} {user} 1")
        _write("/proc/self/gid_map", f"{group} {group} 1")
    _mount("none", "/", "", _RECURSIVE | _PRIVATE)


def _mount(source: str, target: str, file_system: str, flags: int, options: str = "") -> None:
    paths = os.fsencode(source), os.fsencode(target)
    _check(_libc.mount(*paths, file_system.encode(), ctypes.c_ulong(flags), options.encode()), f"mount {target}")


def _make_read_only(target: str) -> None:
    kept_flags = os.statvfs(target).f_flag & (_NO_SUID | _NO_DEVICES | _NO_EXEC)  # The kernel refuses to clear these.
    _mount("none", target, "", _REMOUNT | _BIND | _READ_ONLY | kept_flags)


def _identity(path: str) -> tuple[int, int] | None:
    """Return what tells the file at this path from every other file, or None if there is none within reach."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _mount_all(steps: list[tuple[str, str, str]]) -> dict[str, tuple[int, int] | None]:
    """Take the steps in order. Return the identity that each covered path had before."""
    covered = {target: _identity(target) for kind, target, _ in steps if kind == COVER}
    # A source may lie in a folder that an earlier step covers. A descriptor that was opened before still reaches it.
    parents = {os.path.dirname(source) for kind, _, source in steps if kind in (READ, WRITE, KEEP)}
    descriptors = {parent: os.open(parent, os.O_PATH) for parent in parents}
    empty_folders = []
    for kind, target, source in steps:
        if kind == COVER and os.path.isdir(target):
            _mount("tmpfs", target, "tmpfs", _NO_SUID | _NO_DEVICES, "mode=755")
            empty_folders.append(target)
        elif kind == COVER and os.path.exists(target):
            _mount(os.devnull, target, "", _BIND)
        elif kind == LINK and not os.path.lexists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.symlink(source, target)
        elif kind in (READ, WRITE, KEEP):
            parent, name = os.path.split(source)
            _bind(kind, f"/proc/self/fd/{descriptors[parent]}/{name}", target)
    for folder in empty_folders:
        _make_read_only(folder)
    for descriptor in descriptors.values():
        os.close(descriptor)
    _mount("proc", "/proc", "proc", _NO_SUID | _NO_DEVICES | _NO_EXEC)  # This one lists no process from outside.
    _erase_command_line()
    return covered


def _bind(kind: str, source: str, target: str) -> None:
    if kind == KEEP:
        _libc.mount(os.fsencode(source), os.fsencode(target), b"", ctypes.c_ulong(_BIND | _RECURSIVE), b"")
        return
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.lexists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.close(os.open(target, os.O_CREAT, 0o600))
    _mount(source, target, "", _BIND | _RECURSIVE)
    if kind == READ:
        _make_read_only(target)


def _erase_command_line() -> None:
    """Overwrite this process's arguments, which the agent can read and which may name the checkout.

    Their addresses are fields 48 and 49 in the manual page proc_pid_stat(5).
    """
    with open("/proc/self/stat", "rb") as file:
        start, end = map(int, file.read().rpartition(b")")[2].split()[45:47])
    ctypes.memmove(start, INIT_NAME.encode().ljust(end - start, b"\0"), end - start)


def _fork_with_locked_mounts() -> int:
    """Fork, with the child in a new user namespace that has the same user and group ids as this one."""
    unshared_reader, unshared_writer = os.pipe()
    mapped_reader, mapped_writer = os.pipe()
    child = os.fork()
    if child == 0:
        _check(_libc.unshare(_NEW_USERS | _NEW_MOUNTS), "create a user namespace")
        os.write(unshared_writer, b".")
        os.read(mapped_reader, 1)  # If the parent fails instead, the kernel kills this process.
        return 0
    os.close(unshared_writer)
    if os.read(unshared_reader, 1):
        for name in ("uid_map", "gid_map"):
            with open(f"/proc/self/{name}") as file:
                ranges = [line.split() for line in file]
            _write(f"/proc/{child}/{name}", "".join(f"{first} {first} {count}\n" for first, _, count in ranges))
        os.write(mapped_writer, b".")
    return child


def _prove_hiding(covered: dict[str, tuple[int, int] | None]) -> None:
    """Try to uncover each covered path, and raise `OSError` if it then leads to what it led to before."""
    for path, original in covered.items():
        _libc.umount2(os.fsencode(path), _DETACH)
        if original and _identity(path) == original:
            raise OSError(f"{path} is still visible")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
