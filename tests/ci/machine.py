"""What the players of both servers share: a fresh clone, and scripts that run in it."""

import os
import shlex
import subprocess
import sys

from tests.support import PATIENCE, user_environment

# Stands in for `python`, so that a machine gets this environment instead of a minute of downloads.
PYTHON = f"""#!/bin/sh
if [ "$1 $2" = "-m venv" ]; then
    for last; do :; done
    mkdir -p "$last/bin" && cp "$0" "$last/bin/python"
elif [ "$1 $2" = "-m pip" ]; then
    printf '#!/bin/sh\\nexec %s -P -m lanes "$@"\\n' {shlex.quote(shlex.quote(sys.executable))} > "${{0%/*}}/lanes"
    chmod +x "${{0%/*}}/lanes"
else
    exec {shlex.quote(sys.executable)} "$@"
fi
"""


class Machine:
    def __init__(self, folder):
        self.folder, self.checkout = folder, folder / "checkout"
        self.output, self.failed_steps = "", []
        (folder / "bin").mkdir(parents=True)
        for name in ("python", "python3"):
            (folder / "bin" / name).write_text(PYTHON)
            (folder / "bin" / name).chmod(0o755)
        self.env = user_environment(TMPDIR=folder)
        self.add_to_path(folder / "bin")

    def add_to_path(self, folder):
        self.env["PATH"] = f"{folder}{os.pathsep}{self.env['PATH']}"

    def clone(self, repository):
        subprocess.run(["git", "clone", "-q", repository, self.checkout], env=self.env, check=True)

    def passes(self, script, env):
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=self.checkout,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE,
        )
        self.output += done.stdout
        return done.returncode == 0
