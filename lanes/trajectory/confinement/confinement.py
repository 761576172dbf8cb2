"""Confines the process whose transcript a job records, and decides afterwards whether it stayed in its sandbox."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.outcome import Finding, FindingKind
from lanes.trajectory.transcripts.model import Transcript

if TYPE_CHECKING:
    from lanes.trajectory.confinement.file_view import FileView
    from lanes.trajectory.confinement.host_sandbox import HostSandbox

AGENT_FOLDER = "agent"  # The folder in the job's scratch folder for the files that Lanes prepares for the agent.

_DOCKER_OBSTACLE = "the job can use Docker, which could mount it"


class Confinement:
    """The confinement of one attempt of a job. For a job that has no sandbox, it changes and finds nothing."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._job = supervisor.job.definition
        self._applies = self._job.workspace == "sandbox"
        self._obstacle: str | None = None  # Why the checkout is within the agent's reach. The first `wrap` decides.
        self._links_before: set[Path] = set()

    def expose(self, path: Path) -> str:
        """Let the agent read a file or folder on the host, and return the path that the agent must use for it.

        Call this before `wrap`, for a program that Lanes tells the agent to run. Raise `JobError` if the path holds
        the config or an assertion file.
        """
        return self._host.expose(path) if self._host else str(path)

    def wrap(self, process: ProcessSpec) -> ProcessSpec:
        """Return the process to start in place of the agent's. Call this for each turn."""
        if not self._applies:
            return process
        process = self._host.wrap(process) if self._host else self._wrap_in_container(process)
        if self._obstacle is None:
            self._begin()
        return process

    def check(self, transcript: Transcript | str, files: Iterable[Path]) -> Finding | None:
        """Return a finding unless the agent stayed in its sandbox.

        `files` hold the unmasked transcript, raw and as text. `transcript` is a string if they could not be read.
        """
        if not self._applies:
            return None
        if self._host and (error := self._host.start_error()):
            return Finding(FindingKind.UNTRUSTWORTHY, error)
        if links := sorted(self._links_to_checkout() - self._links_before):
            # `check` and the collecting of artifacts would follow the link, and take the answer for the agent's work.
            return _escape(f"it made {links[0].name} a link to {links[0].readlink()}")
        if self._obstacle:
            return self._check_paths(transcript, files)
        if self._host and isinstance(transcript, Transcript):
            from lanes.trajectory.confinement.sandbox_escape import find_read_from_outside

            if read := find_read_from_outside(transcript.unmasked or transcript, self._host.view):
                return _escape(self._supervisor.output.masker.clean(read))
        if self._host and (isinstance(transcript, str) or _may_lack_a_tool(transcript)):
            self._supervisor.output.note(
                "the checkout is hidden from its agent. If a program needs files there, list them in 'tools'"
            )
        return None

    @cached_property
    def _host(self) -> HostSandbox | None:
        if not self._applies or self._job.container:
            return None
        from lanes.trajectory.confinement.host_sandbox import HostSandbox

        return HostSandbox(self._supervisor, self._supervisor.paths.scratch / AGENT_FOLDER)

    def _wrap_in_container(self, process: ProcessSpec) -> ProcessSpec:
        from lanes.executors.docker.container_paths import PACKAGE
        from lanes.trajectory.confinement.agent_variables import telling_names

        env = self._supervisor.env
        unset = telling_names(self._supervisor.job, env) - process.env.keys()
        if self._job.agent and env.get("PYTHONPATH") == PACKAGE:
            unset.add("PYTHONPATH")
        return replace(process, unset=frozenset(unset))

    def _begin(self) -> None:
        """Record in the job's result and in its log how the agent is confined."""
        container = self._job.container
        reaches_docker = self._host.reaches_docker if self._host else bool(container and container.docker_socket)
        self._obstacle = self._host.obstacle if self._host else ""
        if reaches_docker and not self._obstacle:
            self._obstacle = _DOCKER_OBSTACLE
        output = self._supervisor.output
        if self._obstacle:
            output.result.confinement = "paths_checked"
            output.log.say(f"the checkout cannot be hidden ({self._obstacle}), so the agent's paths will be checked")
        else:
            output.result.confinement = "hidden"
            output.log.say("the checkout is hidden from the agent")
        self._links_before = self._links_to_checkout()  # The job's `setup` may have made some on purpose.

    def _links_to_checkout(self) -> set[Path]:
        if not self._host:
            return set()
        from lanes.trajectory.confinement.sandbox_escape import find_links_to_checkout

        workspace = self._supervisor.workspace
        links = set()
        for folder in (workspace.top, Path(workspace.env["HOME"]), self._supervisor.paths.scratch / "tmp"):
            links |= find_links_to_checkout(folder, self._host.view)
        return links

    def _view(self) -> FileView:
        """Return the view by which paths are checked. That of a container knows only the checkout and the workspace."""
        if self._host:
            return self._host.view
        from lanes.trajectory.confinement.file_view import FileView
        from lanes.trajectory.confinement.hidden_paths import find_hidden_paths

        view = FileView(find_hidden_paths(self._supervisor.paths, ()), own_folders=())
        view.show(self._supervisor.workspace.top, writable=True)
        return view

    def _check_paths(self, transcript: Transcript | str, files: Iterable[Path]) -> Finding | None:
        from lanes.trajectory.confinement.call_paths import check_calls
        from lanes.trajectory.confinement.path_check import Escape, Unplaced
        from lanes.trajectory.confinement.sandbox_escape import find_checkout_path

        view = self._view()
        for file in files:
            if file.is_file() and (path := find_checkout_path(file, view)):
                return _escape(f"the transcript names {path}")
        if isinstance(transcript, str):  # No rule can pass without a transcript.
            return None
        supervisor = self._supervisor
        env = self._host.env if self._host else supervisor.env
        try:
            check_calls(transcript.unmasked or transcript, view, supervisor.workspace.root / self._job.cwd, env)
        except Escape as escape:
            return _escape(supervisor.output.masker.clean(str(escape)))
        except Unplaced as problem:
            remedy = "Run it on Linux with user namespaces, or give it a 'container'"
            if self._obstacle == _DOCKER_OBSTACLE:
                remedy = "Keep the Docker socket from it"
            reason = f"it may have read the checkout: {problem}. The checkout could not be hidden ({self._obstacle})"
            return Finding(FindingKind.CUT_SHORT, supervisor.output.masker.clean(f"{reason}. {remedy}"), retry=True)
        return None


def _escape(evidence: str) -> Finding:
    return Finding(FindingKind.COMMAND_FAILED, f"it left its sandbox: {evidence}", retry=True)


def _may_lack_a_tool(transcript: Transcript) -> bool:
    """Return whether a server failed to start, or the agent broke off before it could say why."""
    return bool(transcript.server_failure) or (transcript.outcome == "incomplete" and not transcript.calls)
