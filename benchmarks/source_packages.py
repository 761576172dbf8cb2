"""Downloads the source packages of real projects, and makes the environments that run their tests.

Both are kept in `KEPT` from one measurement to the next. That folder is safe to delete.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

KEPT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lanes-measurements"
PYTEST = "pytest==9.2.0"
TESTMON = "pytest-testmon==2.4.2"
XDIST = "pytest-xdist==3.9.0"


def fetch_source(name: str, version: str, folder: Path) -> Path:
    """Unpack a release's source package in `folder`, and return the project's folder."""
    with tarfile.open(_download(name, version)) as archive:
        archive.extractall(folder, filter="data")
        return folder / archive.getnames()[0].partition("/")[0]


def _download(name: str, version: str) -> Path:
    """Return the release's source package, which is downloaded unless it is kept already."""
    kept = KEPT / f"{name}-{version}.tar.gz"
    if not kept.exists():
        pip = kept_environment() / "pip"
        with tempfile.TemporaryDirectory(dir=KEPT) as folder:
            options = ["--quiet", "--no-deps", "--no-binary", name, "--dest", folder]
            subprocess.run([pip, "download", *options, f"{name}=={version}"], check=True)
            next(Path(folder).glob("*.tar.gz")).rename(kept)
    return kept


def kept_environment(*requirements: str) -> Path:
    """Return the `bin` folder of a virtual environment that has pip and these packages, and no other plugin."""
    name = "+".join([sys.implementation.cache_tag, *requirements]).replace("==", "-")
    environment = KEPT / name
    finished = environment / "finished"
    if not finished.exists():
        shutil.rmtree(environment, ignore_errors=True)
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        if requirements:
            subprocess.run([environment / "bin/pip", "install", "--quiet", *requirements], check=True)
        finished.touch()
    return environment / "bin"


def commit_all(root: Path) -> None:
    """Make a folder a git repository with one commit, which ignores what test runs write."""
    with (root / ".gitignore").open("a") as ignored:
        ignored.write("\n__pycache__/\n.testmondata*\n")
    settings = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "gc.auto=0")
    for arguments in (["init"], ["add", "--all"], ["commit", "--message=Import"]):
        subprocess.run(["git", *settings, *arguments], cwd=root, check=True, capture_output=True)
