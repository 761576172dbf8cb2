"""Writes the Nox session of a round. It installs a wheel from a local folder, so it needs no package index."""

import zipfile
from pathlib import Path

_MODULES = 60  # There are enough of them that a fault can arrive halfway through the installation.
_NOXFILE = """
import nox

@nox.session(venv_backend={backend!r})
def check(session):
    session.install("--no-index", "--find-links", "wheels", "dependency")
    session.run("python", "check.py")
"""
# A module that is missing or empty fails the session before it writes its marker.
_CHECK = f"""
import importlib, os, sys

code = max(importlib.import_module(f"dependency.part_{{number}}").EXIT_CODE for number in range({_MODULES}))
open(os.path.join(os.environ["MARKS"], "session.end"), "w").close()
sys.exit(code)
"""


def write_session(root: Path, backend: str | None) -> None:
    (root / "noxfile.py").write_text(_NOXFILE.format(backend=backend))
    (root / "check.py").write_text(_CHECK)


def write_wheel(root: Path, exit_code: int) -> None:
    """Write the wheel, which always has the same version. The session that installs it ends with `exit_code`."""
    info = "dependency-1.dist-info"
    files = {f"dependency/part_{number}.py": f"EXIT_CODE = {exit_code}\n" for number in range(_MODULES)}
    files["dependency/__init__.py"] = ""
    files[f"{info}/METADATA"] = "Metadata-Version: 2.1\nName: dependency\nVersion: 1\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    (root / "wheels").mkdir(exist_ok=True)
    with zipfile.ZipFile(root / "wheels/dependency-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
