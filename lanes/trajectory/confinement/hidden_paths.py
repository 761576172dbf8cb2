"""Finds everything on this machine that would give an eval's answers away. The docs call all of it the checkout."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lanes.config.locate import NOXFILE, noxfile_uses_lanes, yaml_file
from lanes.engine.job_paths import JobPaths
from lanes.errors import JobError, UsageError
from lanes.system.git import repository_top
from lanes.system.working_tree import find_git_top
from lanes.trajectory.assertion_files import find_files

# A container engine keeps the files of other jobs' containers, and would mount the checkout for whoever asks.
_ENGINE_SOCKETS = ("/var/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock")
_ENGINE_FOLDERS = ("/var/lib/docker", "/var/lib/containerd", "~/.local/share/docker")


class _Mount(NamedTuple):
    device: str
    root: Path  # The folder of the file system that is mounted.
    point: Path


def real_path(path: str | Path) -> Path:
    """Return the path without links. It need not exist."""
    return Path(os.path.realpath(path))


def find_checkout(root: Path) -> Path:
    """Return the top of the Git repository that contains the project, or `root` if there is none above it.

    A project of evals may be one folder of a larger repository, whose other folders hold the answers.
    """
    if find_git_top(root) in (root, None):
        return root
    return repository_top(root) or root


def find_rule_files(project: Path, assertion_paths: Iterable[str]) -> list[Path]:
    """Return the real paths of the config and of the job's assertion files."""
    files: list[str | Path] = []
    if config := yaml_file(project):
        files.append(config)
    if noxfile_uses_lanes(project):
        files.append(project / NOXFILE)
    for path in assertion_paths:
        with suppress(UsageError):  # The runner reports a path that has no assertion file.
            files += find_files(path, project)
    return list(map(real_path, files))


def stored_folders(paths: JobPaths) -> list[Path]:
    """Return the folders in which Lanes keeps results, which quote the rules and hold the work of other trials."""
    return [folder for folder in (paths.state, paths.run_folder, paths.baseline) if folder]


def find_hidden_paths(paths: JobPaths, rule_files: Iterable[Path]) -> set[Path]:
    """Return the real paths of the repository in all its places, of the rules, and of what Lanes has stored."""
    hidden = {*_repository_paths(real_path(find_checkout(paths.project))), *stored_folders(paths)}
    for file in rule_files:
        if not any(map(file.is_relative_to, hidden)):
            hidden.add(file)
            if top := find_git_top(file.parent):  # Its history holds the file too.
                hidden.add(top / ".git")
    hidden = {real_path(path) for path in hidden if os.path.exists(path)}
    return hidden | set(_other_mounts_of(hidden))


def find_engine_sockets() -> set[Path]:
    """Return the real paths of the sockets of Docker and similar engines."""
    from lanes.executors.docker.client import endpoint

    sockets = [*_ENGINE_SOCKETS, os.path.expanduser("~/.docker/run/docker.sock")]
    if runtime_folder := os.environ.get("XDG_RUNTIME_DIR"):
        sockets += [f"{runtime_folder}/docker.sock", f"{runtime_folder}/podman/podman.sock"]
    with suppress(JobError):
        sockets.append(endpoint.find().socket_path or "")
    return {real_path(path) for path in sockets if os.path.exists(path)}


def find_raw_storage() -> set[Path]:
    """Return the disks and the container engines' folders that this user can read, as root usually can."""
    devices = [*Path("/dev").glob("*"), *Path("/dev/mapper").glob("*")]
    storage = [*filter(_is_disk, devices), *(Path(os.path.expanduser(folder)) for folder in _ENGINE_FOLDERS)]
    return {real_path(path) for path in storage if os.access(path, os.R_OK)}


def _is_disk(device: Path) -> bool:
    return os.access(device, os.R_OK) and device.is_block_device()


def _repository_paths(top: Path) -> Iterator[Path]:
    """Yield the working tree, and each other folder that holds its files or their history.

    The files that are read here are described at https://git-scm.com/docs/gitrepository-layout
    """
    yield top
    if not (top / ".git").exists():
        return
    git_folder = next(_paths_in(top / ".git", top), top / ".git")
    common = next(_paths_in(git_folder / "commondir", git_folder), git_folder)
    yield from (git_folder, common)
    if common.name == ".git":
        yield common.parent
    for link in common.glob("worktrees/*/gitdir"):
        yield from (path.parent for path in _paths_in(link, link.parent) if path.is_file())
    yield from _paths_in(common / "objects/info/alternates", common / "objects")
    outer = find_git_top(top.parent)
    if outer and outer != top and (outer / ".gitmodules").exists():
        yield from _repository_paths(outer)


def _paths_in(file: Path, base: Path) -> Iterator[Path]:
    """Yield the path on each line of one of git's files, or nothing if there is no such file."""
    with suppress(OSError):
        for line in os.fsdecode(file.read_bytes()).splitlines():
            if line.strip():
                yield real_path(base / line.removeprefix("gitdir: "))


def _other_mounts_of(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield the further places at which bind mounts show these paths, or parts of them."""

    visible = list({mount.point: mount for mount in _read_mounts()}.values())  # A later mount covers an earlier one.
    for path in paths:
        holders = [mount for mount in visible if path.is_relative_to(mount.point)]
        if not holders:
            continue
        own = max(holders, key=lambda mount: len(mount.point.parts))
        in_file_system = own.root / path.relative_to(own.point)
        for mount in visible:
            if mount.device != own.device:
                continue
            if in_file_system.is_relative_to(mount.root):
                yield mount.point / in_file_system.relative_to(mount.root)
            elif mount.root.is_relative_to(in_file_system):
                yield mount.point


def _read_mounts() -> list[_Mount]:
    """Return the mounts in the format of the manual page proc_pid_mountinfo(5), or none outside Linux."""
    mounts = []
    with suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
            device, root, point = (os.fsdecode(_unescape(field)) for field in line.split(b" ")[2:5])
            mounts.append(_Mount(device, Path(root), Path(point)))
    return mounts


def _unescape(field: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), field)
