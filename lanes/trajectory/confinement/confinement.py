"""Confines the process whose transcript a job records, and decides afterwards whether it stayed in its sandbox."""

from collections.abc import Iterable
from pathlib import Path

from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.outcome import Finding, FindingKind
from lanes.trajectory.confinement.sandbox_escape import find_checkout, find_checkout_path
from lanes.trajectory.transcripts.model import Transcript

AGENT_FOLDER = "agent"  # The folder in the job's scratch folder for the files that Lanes prepares for the agent.


class Confinement:
    """The confinement of one attempt of a job. For a job that has no sandbox, it changes and finds nothing."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def expose(self, path: Path) -> str:
        """Let the agent read a file or folder on the host, and return the path that the agent must use for it.

        Call this before `wrap`, for a program that Lanes tells the agent to run.
        """
        return str(path)

    def wrap(self, process: ProcessSpec) -> ProcessSpec:
        """Return the process to start in place of the agent's. Call this for each turn."""
        return process

    def check(self, transcript: Transcript | str, files: Iterable[Path]) -> Finding | None:
        """Record in the job's result how the agent was confined. Return a finding unless it stayed in its sandbox.

        `files` hold the unmasked transcript, raw and as text. `transcript` is a string if they could not be read.
        """
        if self._supervisor.job.definition.workspace != "sandbox":
            return None
        checkout = find_checkout(self._supervisor.paths.project)
        for file in files:
            if file.is_file() and (path := find_checkout_path(file, checkout)):
                reason = f"it left its sandbox: the transcript names {path}"
                return Finding(FindingKind.COMMAND_FAILED, reason, retry=True)
        return None
