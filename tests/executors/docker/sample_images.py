"""Images made from this machine's own files, so that no registry is needed. They stay tagged for later runs."""

import fcntl
import hashlib
import importlib.metadata
import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

from packaging.requirements import Requirement

from lanes.executors.docker.client.api_errors import NotFound
from tests.support import unavailable

PASSWD = "root:x:0:0::/root:/bin/sh\napp:x:1500:1600::/home/app:/bin/sh\npostgres:x:999:999::/data:/bin/sh\n"
GROUP = "root:x:0:\napp:x:1600:\npostgres:x:999:\n"
HANG = "class Hang { public static void main(String[] args) throws Exception { Thread.sleep(600_000); } }"
POSTGRES_ENTRYPOINT = """#!/bin/sh -e
[ "$1" = postgres ] || exec "$@"
echo "$POSTGRES_PASSWORD" > /tmp/password
initdb --no-sync --pwfile=/tmp/password --auth-host=scram-sha-256 --username=postgres
echo 'host all all all scram-sha-256' >> "$PGDATA/pg_hba.conf"
exec "$@" -c listen_addresses='*' -c unix_socket_directories=/tmp -c fsync=off
"""


class Tree:
    def __init__(self, archive):
        self.archive = archive
        self.libraries = set()

    def entry(self, name, kind=tarfile.REGTYPE, mode=0o755, text="", link="", uid=0):
        info = tarfile.TarInfo(name)
        info.type, info.mode, info.size, info.linkname, info.uid = kind, mode, len(text), link, uid
        self.archive.addfile(info, io.BytesIO(text.encode()))

    def copy(self, path, inside=None, without=()):
        def keep(info):
            info.mode |= 0o444 | (0o111 if info.mode & 0o100 else 0)
            return None if Path(info.name).name in without else info

        self.archive.add(os.path.realpath(path), str(inside or path).lstrip("/"), filter=keep)

    def copy_libraries(self, *programs):
        listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
        for library in set(re.findall(r"(/\S+) \(0x", listing)) - self.libraries:
            name = Path(library).name  # its own folder may be one that the image's users cannot enter
            self.copy(library, library if name.startswith("ld-") else f"usr/lib/{name}")
            self.libraries.add(library)

    def program(self, name, inside):
        path = installed(name)
        self.copy(path, inside)
        self.copy_libraries(path)


def installed(program):
    return shutil.which(program) or unavailable(f"{program} is not installed")


def shell_only(tree):
    tree.program("dash", "bin/sh")


def no_shell(tree):
    tree.program("busybox", "httpd")


def busybox(tree):
    tree.program("busybox", "bin/busybox")
    for applet in set(subprocess.check_output(["busybox", "--list"], text=True).split()) - {"busybox"}:
        tree.entry(f"bin/{applet}", tarfile.SYMTYPE, link="busybox")
    tree.entry("etc/passwd", mode=0o644, text=PASSWD)
    tree.entry("etc/group", mode=0o644, text=GROUP)
    tree.entry("tmp", tarfile.DIRTYPE, 0o1777)
    tree.entry("root", tarfile.DIRTYPE, 0o700)
    tree.entry("home/app", tarfile.DIRTYPE, uid=1500)


def python(tree):
    """With bash, git, Nox, pytest and Invoke, and without Lanes."""
    busybox(tree)
    tree.program("bash", "bin/bash")
    tree.program("git", "usr/bin/git")
    version = f"python{sysconfig.get_python_version()}"
    stdlib = Path(sysconfig.get_path("stdlib"))
    tree.copy(sys.executable, f"usr/local/bin/{version}")
    unused = {"test", "site-packages", "idlelib", "tkinter", "lib2to3", "ensurepip"}
    unused |= {path.name for pattern in ("config-*", "**/__pycache__/*.opt-?.pyc") for path in stdlib.glob(pattern)}
    tree.copy(stdlib, f"usr/local/lib/{version}", unused)
    tree.copy_libraries(sys.executable, *stdlib.glob("lib-dynload/*.so"))
    for name in ("python", "python3"):
        tree.entry(f"usr/local/bin/{name}", tarfile.SYMTYPE, link=version)
    for distribution in with_requirements("nox", "pytest", "invoke"):
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            tree.copy(distribution.locate_file(top), f"opt/tools/{top}")
    for tool in ("nox", "pytest", "invoke"):
        text = f"#!/usr/local/bin/python\nimport runpy\nrunpy.run_module({tool!r}, run_name='__main__')\n"
        tree.entry(f"usr/local/bin/{tool}", text=text)
    for folder in ("site-packages", "dist-packages"):
        tree.entry(f"usr/local/lib/{version}/{folder}/tools.pth", mode=0o644, text="/opt/tools\n")


def with_requirements(*names):
    found, pending = {}, list(names)
    while pending:
        distribution = importlib.metadata.distribution(pending.pop())
        if found.setdefault(distribution.name, distribution) is distribution:
            requirements = map(Requirement, distribution.requires or ())
            pending += [need.name for need in requirements if not need.marker or need.marker.evaluate({"extra": ""})]
    return found.values()


def postgres(tree):
    """Takes POSTGRES_PASSWORD, as the official image does."""
    home = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or unavailable("needs PostgreSQL")
    home = home.parents[1]
    busybox(tree)
    tree.copy(home, without={"bitcode", "llvmjit.so"})
    tree.copy(f"/usr/share/postgresql/{home.name}", without={"man"})
    tree.copy("/usr/share/zoneinfo/UTC")
    programs = [home / "bin" / name for name in ("postgres", "initdb", "psql", "pg_isready")]
    tree.copy_libraries(*programs)
    for program in programs:
        tree.entry(f"usr/bin/{program.name}", tarfile.SYMTYPE, link=str(program))
    tree.entry("data", tarfile.DIRTYPE, 0o700, uid=999)
    tree.entry("entrypoint", text=POSTGRES_ENTRYPOINT)


def jvm(tree):
    """A small runtime with jcmd, and a class that hangs."""
    busybox(tree)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "Hang.java").write_text(HANG)
        subprocess.run([installed("javac"), "Hang.java"], cwd=folder, check=True)
        subprocess.run([installed("jlink"), "--add-modules=jdk.jcmd", "--output=jvm"], cwd=folder, check=True)
        tree.copy(f"{folder}/Hang.class", "Hang.class")
        tree.copy(f"{folder}/jvm", "jvm")
        tree.copy_libraries(*Path(folder, "jvm/lib").rglob("*.so"))


SETTINGS = {postgres: ['ENTRYPOINT ["/entrypoint"]', 'CMD ["postgres"]', "USER postgres", "ENV PGDATA=/data"]}


def make(api, fill):
    version = hashlib.sha256(Path(__file__).read_bytes() + sys.version.encode()).hexdigest()[:12]
    repository = f"lanes-test/{fill.__name__.replace('_', '-')}"
    with Path(tempfile.gettempdir(), f"lanes-test-{fill.__name__}-{os.getuid()}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            api.inspect_image(f"{repository}:{version}")
        except NotFound:
            with tempfile.NamedTemporaryFile() as file:
                with tarfile.open(fileobj=file, mode="w") as archive:
                    fill(Tree(archive))
                file.flush()
                api.import_image(file.name, repository, version, changes=SETTINGS.get(fill))
    return f"{repository}:{version}"
