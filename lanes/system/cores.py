"""Finds out how many CPU cores this process can keep busy."""

import os
from collections.abc import Iterator


def usable_cores() -> int:
    """Return the number of cores that this process may run on, or its cgroup's CPU quota if that is lower.

    A container that is limited with `docker run --cpus` or by Kubernetes still sees every core of the machine.
    """
    if not hasattr(os, "sched_getaffinity"):  # macOS lacks this function, and has no cgroups.
        return os.cpu_count() or 1
    cores = len(os.sched_getaffinity(0))
    return min(cores, cpu_quota() or cores)


def cpu_quota(process_folder: str = "/proc/self") -> int | None:
    """Return the lowest CPU quota of the process's cgroup and its parents, rounded up to whole cores, or None."""
    quotas = [_quota_in(folder) for folder in _cgroup_folders(process_folder)]
    return min(filter(None, quotas), default=None)


def _cgroup_folders(process_folder: str) -> Iterator[str]:
    """Yield the folders of the cgroups that can limit the process's CPU time, as far as they are mounted.

    The manual pages cgroups(7) and proc_pid_mountinfo(5) describe the two files that this reads.
    """
    cgroups = {}  # The key is the type of the file system.
    for line in _read(f"{process_folder}/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            cgroups["cgroup2"] = path
        elif "cpu" in controllers.split(","):
            cgroups["cgroup"] = path
    for line in _read(f"{process_folder}/mountinfo").splitlines():
        mount, _, file_system = line.partition(" - ")
        kind = file_system.partition(" ")[0]
        options = file_system.rpartition(" ")[2].split(",")
        if kind not in cgroups or (kind == "cgroup" and "cpu" not in options):
            continue
        # In a container, the mount may show only a part of the hierarchy, which starts at `root`.
        root, folder = mount.split(" ")[3:5]
        names = os.path.relpath(cgroups[kind] or "/", root).split("/")
        if ".." in names:
            continue
        for depth in range(len(names) + 1):
            yield os.path.join(folder, *names[:depth])


def _quota_in(folder: str) -> int | None:
    """Return the quota of one cgroup in cores. Without a limit, version 2 says "max" and version 1 says -1."""
    numbers = _read(f"{folder}/cpu.max").split()
    if not numbers and (quota := _read(f"{folder}/cpu.cfs_quota_us").strip()).isdecimal():
        numbers = [quota, _read(f"{folder}/cpu.cfs_period_us")]
    try:
        microseconds, period = map(int, numbers)
        return -(-microseconds // period)
    except (ValueError, ZeroDivisionError):
        return None


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
