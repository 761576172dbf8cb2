"""Builds an image with BuildKit, through the `docker` command.

The Docker SDK has no client for BuildKit: https://github.com/docker/docker-py/issues/2230
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from lanes import text
from lanes.errors import JobError
from lanes.executors.docker import labels
from lanes.executors.docker.client.endpoint import Endpoint
from lanes.executors.docker.images.build_context import BuildContext
from lanes.system.filesystem import remove_tree
from lanes.system.subprocesses import CommandFailed, capture
from lanes.text import without_full_stop

_OFF_VALUES = ("0", "f", "false")  # These values of DOCKER_BUILDKIT turn BuildKit off for `docker build`.
_FIRST_CLI_THAT_NEEDS_BUILDX = 23
_PROBE_SECONDS = 60
_POLL_SECONDS = 0.05
_ERROR_LINE = re.compile(r"(?:ERROR: |(?=failed to |executor failed))(.+)")


class BuildKit:
    """Builds images with the Docker daemon's built-in BuildKit. If it cannot be used, `why_unavailable` says why.

    Other buildx builders are never used, because they cannot see the daemon's images, such as a `base`.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._env = dict(os.environ)
        self._builder = endpoint.context or "default"
        if not endpoint.context:
            # The `docker` command is told the address, because it looks in fewer places for a socket than Lanes does.
            self._env["DOCKER_HOST"] = endpoint.url
            self._env.pop("DOCKER_CONTEXT", None)
        self._command: list[str] = []
        self.why_unavailable = self._choose_command_or_explain()

    def _choose_command_or_explain(self) -> str:
        """Choose the build command and return "". If there is none, return the reason and a remedy."""
        if self._env.get("DOCKER_BUILDKIT", "").lower() in _OFF_VALUES:
            return "$DOCKER_BUILDKIT turns it off. Unset that"
        if not shutil.which("docker"):
            return "there is no `docker` command on the PATH. Install it and its buildx plugin"
        self._env["DOCKER_BUILDKIT"] = "1"
        if re.search(r"^Driver:\s+docker$", self._docker_output("buildx", "inspect", self._builder), re.MULTILINE):
            self._command = ["docker", "buildx", "build", f"--builder={self._builder}", "--load"]
            return ""
        version = re.match(r"Docker version (\d+)", self._docker_output("--version"))
        if version and int(version[1]) < _FIRST_CLI_THAT_NEEDS_BUILDX:
            self._command = ["docker", "build"]
            return ""
        return f"`docker buildx inspect {self._builder}` shows no builder in the daemon. Install Docker's buildx plugin"

    def _docker_output(self, *arguments: str) -> str:
        """Return what the `docker` command prints, or nothing if it fails."""
        try:
            return capture(["docker", *arguments], Path.cwd(), self._env, _PROBE_SECONDS)
        except CommandFailed:
            return ""

    def build(
        self, context: BuildContext, tag: str, scratch: Path, env: Mapping[str, str], on_line: Callable[[bytes], None]
    ) -> None:
        """Build `context` as `tag`, and pass each line of output to `on_line`. `env` is added to the environment."""
        folder = Path(tempfile.mkdtemp(prefix="build-", dir=scratch))
        try:
            command = [*self._command, "--progress=plain", f"--tag={tag}", f"--label={labels.IMAGE}={context.name}"]
            command += [f"--build-arg={name}={value}" for name, value in context.args.items()]
            command += _copy_inputs(context, tag, folder)
            log = folder / "output"
            code = _run_and_stream(command, self._env | dict(env), log, on_line)
            if code:
                errors = _ERROR_LINE.findall(log.read_text("utf-8", errors="replace"))
                cause = f"`docker` exited with {code}"
                if errors:
                    cause = without_full_stop(errors[-1].strip())
                raise JobError(
                    f"Docker could not build {context.name} with BuildKit: {cause}. "
                    "The build's output is in the job's log."
                )
        finally:
            remove_tree(folder)


def refuse_buildkit_syntax(context: BuildContext, why_unavailable: str) -> None:
    """Raise `JobError` if the Dockerfile uses syntax that only BuildKit understands."""
    if syntax := context.dockerfile.buildkit_syntax():
        raise JobError(
            f"{context.name}/Dockerfile has {text.list_briefly(syntax)}, which only BuildKit understands. "
            f"BuildKit is not available: {why_unavailable}, or do without that syntax."
        )


def _copy_inputs(context: BuildContext, tag: str, folder: Path) -> list[str]:
    """Copy the Dockerfile and the build context into `folder`, and return the `docker build` arguments for the copy.

    The copy has exactly the files that the tag was computed from. Its folder is named after the tag, and so after its
    content. For a folder name that it has seen before, BuildKit reuses its own copy of each file whose size and time
    are the same: https://github.com/moby/buildkit/issues/4817
    """
    copy = folder / text.safe_name(tag.rpartition(":")[2])
    copy.mkdir()
    context.copy_context(copy)
    (folder / "Dockerfile").write_bytes(context.dockerfile_bytes)
    # This ignore file overrides the one in the context, which has been applied already.
    (folder / "Dockerfile.dockerignore").write_text("**/.lanes\n", "utf-8")
    return [f"--file={folder / 'Dockerfile'}", str(copy)]


def _run_and_stream(command: list[str], env: Mapping[str, str], log: Path, on_line: Callable[[bytes], None]) -> int:
    """Run the command, pass each line of its output to `on_line`, and return its exit code.

    If this is interrupted, the command is killed, which cancels the build.
    """
    # The output goes to a file, because a child such as a shared ssh connection could keep a pipe open.
    with log.open("ab") as output, log.open("rb") as reader:
        process = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        unfinished_line = b""
        try:
            while True:
                code = process.poll()
                *lines, unfinished_line = (unfinished_line + reader.read()).split(b"\n")
                for line in lines:
                    on_line(line + b"\n")
                if code is not None:
                    on_line(unfinished_line)
                    return code
                time.sleep(_POLL_SECONDS)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
