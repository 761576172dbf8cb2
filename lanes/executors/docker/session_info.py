"""Writes `session-info.txt`, which tells the user how to reach a job's containers while they run."""

from collections.abc import Mapping
from pathlib import Path

from lanes.engine.job_output import JobOutput
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.ports import LOOPBACK
from lanes.executors.docker.shell_protocol import SH

FILE = "session-info.txt"


class SessionInfo:
    """Writes how to reach each of a job's containers to `session-info.txt`, and shows their ports to the user."""

    def __init__(self, daemon: Daemon, job_folder: Path, output: JobOutput, is_held: bool) -> None:
        self._daemon = daemon
        self._path = job_folder / FILE
        self._output = output
        self._is_held = is_held

    def announce(self, role: str, container: str, ports: Mapping[str, int], published: Mapping[int, int]) -> None:
        """Append a container's published ports and a `docker exec` command for it to the file, and show the ports.

        `ports` maps each port's name to its number in the container, and `published` maps that to its number outside.
        The run's output shows the shell command only under `--hold`.
        """
        machine = ""
        if ports and self._daemon.remote:
            machine = f" on the machine of {self._daemon.endpoint.url}"
        lines = [f"{name}: {LOOPBACK}:{published[port]}{machine} (port {port} inside)" for name, port in ports.items()]
        shell = f"shell: docker exec -it {container} {SH}"
        entry = "\n  ".join([f"{role} {container}", *lines, shell])
        with self._path.open("a", encoding="utf-8") as file:
            file.write(self._output.masker.mask_text(entry) + "\n")
        if self._is_held:
            lines.append(shell)
        for line in lines:
            self._output.progress(f"{role}, {line}", lasting=True)
