"""Downloads the source packages of the real projects that the benchmarks run."""

import subprocess
import sys
import tarfile
from pathlib import Path


def fetch_source(name: str, version: str, folder: Path) -> Path:
    """Download and unpack a release's source package in `folder`, and return the project's folder."""
    downloads = folder / f"download-{name}"
    download = ["download", "--quiet", "--no-deps", "--no-binary", name, "--dest", downloads, f"{name}=={version}"]
    if not (folder / "pip").exists():
        subprocess.run([sys.executable, "-m", "venv", folder / "pip"], check=True)
    subprocess.run([folder / "pip/bin/pip", *download], check=True)
    with tarfile.open(next(downloads.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
        return folder / archive.getnames()[0].partition("/")[0]
