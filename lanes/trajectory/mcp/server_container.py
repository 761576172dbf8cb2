"""A server in a container. As in a job's container, the fixture goes in and comes out by copy."""

import os
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from lanes.errors import LanesError
from lanes.system.filesystem import remove_tree

FIXTURE = "/fixture"


class ServerContainer:
    def __init__(self, seconds: float) -> None:
        self._name = f"lanes-mcp-{uuid.uuid4().hex[:12]}"
        self._seconds = seconds

    def create(self, image: str, argv: Sequence[str], env: Mapping[str, str], fixture: Path | None) -> list[str]:
        """Returns the command that starts it."""
        options = ["--rm", "--interactive", "--init", f"--name={self._name}"]
        options.append(f"--label=lanes.run={os.environ.get('LANES_RUN_ID', self._name)}")
        options += [f"--env={name}" for name in env]  # the values may be secrets, so they stay off the command line
        self._docker("create", *options, "--", image, *argv, env=env)
        if fixture:
            self._docker("cp", "--archive", str(fixture), f"{self._name}:{FIXTURE}")
        return ["docker", "start", "--attach", "--interactive", self._name]

    def fetch(self, fixture: Path) -> None:
        remove_tree(fixture)
        self._docker("cp", f"{self._name}:{FIXTURE}", str(fixture))

    def remove(self) -> None:
        try:
            self._docker("rm", "--force", "--volumes", self._name)
        except LanesError:
            return  # it was never created, or it went when the server exited

    def _docker(self, *arguments: str, env: Mapping[str, str] = {}) -> None:
        try:
            subprocess.run(
                ["docker", *arguments],
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._seconds,
                check=True,
            )
        except FileNotFoundError:
            raise LanesError("its server has 'docker', which needs the docker command on the PATH.") from None
        except subprocess.TimeoutExpired:
            raise LanesError(f"docker {arguments[0]} did not end in time. Pull the image first.") from None
        except subprocess.CalledProcessError as error:
            raise LanesError(f"docker {arguments[0]} failed: {error.stderr.decode(errors='replace').strip()}") from None
