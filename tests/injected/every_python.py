"""Runs code that imports `lanes_injected` on each Python that a tested project may use."""

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.support import PATIENCE, REPOSITORY, user_environment

MINORS = range(9, 16)


@cache
def find_python(minor):
    if minor == sys.version_info.minor:
        return sys.executable
    for path in [*Path.home().glob(f".pyenv/versions/3.{minor}.*/bin/python"), shutil.which(f"python3.{minor}")]:
        if path and subprocess.run([path, "-V"], capture_output=True).returncode == 0:
            return str(path)
    return None


every_python = pytest.mark.parametrize("minor", [minor for minor in MINORS if find_python(minor)], ids="3.{}".format)


def run_script(minor, folder, script, *arguments):
    """Run a script in `folder`, and return the JSON on the last line of its output. It must write no errors."""
    package = folder / "site" / "lanes_injected"
    if not package.exists():
        package.parent.mkdir(exist_ok=True)
        package.symlink_to(REPOSITORY / "lanes" / "injected")
    (folder / "site" / "script.py").write_text(script)
    argv = [find_python(minor), folder / "site" / "script.py", *map(str, arguments)]
    done = subprocess.run(argv, cwd=folder, env=user_environment(), capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return json.loads(done.stdout.splitlines()[-1])
