"""Real git repositories for the workspace tests."""

import os
import subprocess
from pathlib import Path

SETTINGS = ("user.name=Test", "user.email=test@example.invalid", "protocol.file.allow=always", "gc.auto=0")


def git(folder, *arguments):
    options = [part for setting in SETTINGS for part in ("-c", setting)]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = subprocess.run(["git", *options, *map(str, arguments)], cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return os.fsdecode(done.stdout)


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def commit(folder, files, message="Change"):
    write(folder, files)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", message)
    return folder


def repository(folder, files, *options):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main", *options)
    return commit(folder, files, "First")


def snapshot(folder, without=()):
    """Every file's mode and bytes, and every link's text."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in without]
        for path in (Path(parent, name) for name in folders + files if name not in without):
            if path.is_symlink():
                found[str(path.relative_to(folder))] = os.readlink(path)
            elif path.is_file():
                found[str(path.relative_to(folder))] = (path.stat().st_mode, path.read_bytes())
    return found
