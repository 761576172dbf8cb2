"""Starts the agent of a sandbox on the host: with the checkout hidden where the system allows it."""

import os
import sys
from collections.abc import Mapping, Sequence
from itertools import dropwhile
from pathlib import Path

from msgspec.structs import replace

from lanes.config.model.job import Job
from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.executors.host.programs import find_program
from lanes.system.inherited_variables import NO_HIDING, is_on
from lanes.system.shell_scanner import simple_commands
from lanes.system.subprocesses import which
from lanes.trajectory.confinement import agent_variables, hidden_paths
from lanes.trajectory.confinement.file_view import FileView, MountStep
from lanes.trajectory.confinement.hidden_paths import real_path
from lanes.trajectory.confinement.launch import Launcher
from lanes.trajectory.confinement.tools import Tools

# Lanes' own files in the job's folder, which quote the rules or the patches.
_EVIDENCE = ("output.log", "junit.xml", "attempts", "patch.diff")


class HostSandbox:
    """What the agent of one attempt can see of the host. `shared_folder` holds the files that Lanes prepares for it."""

    def __init__(self, supervisor: Supervisor, shared_folder: Path) -> None:
        self._supervisor = supervisor
        self._job = supervisor.job.definition
        paths = supervisor.paths
        self._private = paths.scratch / "confinement" / str(supervisor.attempt)
        self._private.mkdir(parents=True, exist_ok=True)
        self._launcher = Launcher(self._private)
        self._obstacle: str | None = None
        self.env: dict[str, str] = {}  # The agent's variables. `wrap` sets them.
        self._around_workspace = supervisor.workspace.top.parent

        rule_files = hidden_paths.find_rule_files(paths.project, self._job.assertion_paths)
        hidden = hidden_paths.find_hidden_paths(paths, rule_files)
        self.view = FileView(hidden, own_folders=[paths.scratch, self._around_workspace])
        self.reaches_docker = self._hide_engines()
        self._links = paths.scratch / "opt" / os.urandom(3).hex()
        self._show_own_folders(shared_folder)
        history = hidden_paths.find_checkout(paths.project) / ".git"
        stores = [real_path(path) for path in (history, *hidden_paths.stored_folders(paths)) if path.exists()]
        self._tools = Tools(self.view, [*rule_files, *stores], self._links)
        for entry in self._job.tools:
            self._add_listed_tool(entry, stores)
        if (python := supervisor.job.python) and python.interpreter:
            self._tools.add_program(Path(python.interpreter.executable))

    @property
    def obstacle(self) -> str:
        """Why the checkout cannot be hidden, or "" if it can. The first use tries it."""
        if self._obstacle is None:
            if is_on(os.environ.get(NO_HIDING)):
                self._obstacle = f"{NO_HIDING} is set"
            elif sys.platform != "linux":
                self._obstacle = "only Linux has the namespaces for that"
            else:
                self._obstacle = self._launcher.probe(self._mount_steps(for_probe=True))
        return self._obstacle

    def expose(self, path: Path) -> str:
        """Show a program or another file to the agent, and return a path for it that does not name the checkout."""
        if self.view.is_hidden(real_path(path)):
            self._tools.add(path, subject=f"its use of {path}")
        self._tools.add_program(path)
        return str(self._tools.neutral_path(path))

    def wrap(self, process: ProcessSpec) -> ProcessSpec:
        """Return the process that starts this one under the launcher."""
        supervisor = self._supervisor
        env = supervisor.env | process.env
        agent_variables.add_tools_in(env, self._tools)
        self._add_programs_of_agent(env)
        command = process.command if self._job.agent else supervisor.keep_workspace_pythonpath(process.command)
        program, argv = find_program(command, env, supervisor.workspace.root, self._job.cwd)
        if sys.executable in argv:
            self._tools.add_lanes()
            python = str(self._tools.neutral_path(Path(sys.executable)))
            argv = [python if word == sys.executable else word for word in argv]
        neutral_program = self.expose(Path(program))
        if argv[0] == program:
            argv[0] = neutral_program
        if not self._job.agent:
            env["LANES_JOB_DIR"] = self._open_command_folders()
        if self.obstacle or not self._job.agent:  # Without the checkout in reach, the import guard would only name it.
            self._show_if_present(self._around_workspace / "guard")

        unset = agent_variables.telling_names(supervisor.job, env) - process.env.keys()
        for name in env.keys() - unset - agent_variables.declared_names(supervisor.job):
            value = agent_variables.without_checkout(name, env[name], self.view, self._tools)
            if value is None:
                unset.add(name)
            else:
                env[name] = value
        self.env = {name: value for name, value in env.items() if name not in unset}
        mounts = [] if self.obstacle else self._mount_steps()
        command = self._launcher.command(neutral_program, argv, unset, mounts)
        # Crash recovery finds the launcher by Lanes' variables. The others must not reach an ACP client either, which
        # passes its variables on to the agent's MCP servers.
        withheld = frozenset(name for name in unset if not name.startswith("LANES_"))
        return replace(process, command=command, env=env, unset=withheld)

    def start_error(self) -> str:
        """Return why the agent's program did not start, or "" if it did."""
        return self._launcher.start_error()

    def _mount_steps(self, for_probe: bool = False) -> list[MountStep]:
        return self.view.mount_steps(self._private / "tmp", with_other_entries=not for_probe)

    def _hide_engines(self) -> bool:
        """Hide the disks, and the sockets of container engines. Return whether the job has asked for an engine."""
        sockets = hidden_paths.find_engine_sockets()
        wanted = sockets & {real_path(self._supervisor.paths.project / entry) for entry in self._job.tools}
        address = self._supervisor.env.get("DOCKER_HOST", "")
        if address:
            wanted.add(real_path(address.removeprefix("unix://")))
        for path in (sockets - wanted) | hidden_paths.find_raw_storage():
            self.view.hide(path)
        return bool(wanted)

    def _show_own_folders(self, shared_folder: Path) -> None:
        paths = self._supervisor.paths
        self._links.mkdir(parents=True)
        shared_folder.mkdir(exist_ok=True)
        for folder in (self._supervisor.workspace.top, self._around_workspace / "home", shared_folder, paths.needs):
            self._show_if_present(folder)
        self._show_if_present(paths.scratch / "tmp")
        for folder in (self._links.parent, paths.scratch / "pythons"):
            if folder.exists():
                self.view.show(folder)

    def _show_if_present(self, folder: Path) -> None:
        if folder.exists():
            self.view.show(folder, writable=True)

    def _add_programs_of_agent(self, env: Mapping[str, str]) -> None:
        """Show the packages that the agent, its MCP servers or the job's `run` start, if they are editable installs."""
        for name, *arguments in filter(None, _commands_of(self._job)):
            program = which(name, env, self._supervisor.workspace.root / self._job.cwd)
            if program is None and "/" in name:
                program = which(name, env, self._supervisor.paths.project)
            if program:
                self._tools.add_program(Path(program), arguments)

    def _add_listed_tool(self, entry: str, stores: list[Path]) -> None:
        path = self._supervisor.paths.project / entry
        if not path.exists():
            raise JobError(f"'tools' names {entry}, which does not exist. Give a path from the folder of lanes.yaml.")
        if any(map(real_path(path).is_relative_to, stores)):
            raise JobError(f"'tools' names {entry}, where git or Lanes keeps copies of the rules. Remove it.")
        self._tools.add_listed(path, subject=f"{entry!r} in 'tools'")

    def _open_command_folders(self) -> str:
        """Let the job's own command use `$LANES_JUNIT` and `$LANES_JOB_DIR`. Return a neutral path of the latter."""
        paths = self._supervisor.paths
        for entry in paths.scratch.iterdir():
            if self.view.is_hidden(entry):  # It may hold the grades of an earlier attempt.
                self.view.hide(entry)
        self.view.show(paths.scratch, writable=True)
        folder = real_path(paths.folder)
        self.view.show(folder, writable=True)
        for name in _EVIDENCE:
            self.view.hide(folder / name)
        link = self._links / "out"
        if not link.is_symlink():
            link.symlink_to(folder)
        return str(link)


def _commands_of(job: Job) -> list[Sequence[str]]:
    """Return the words of the commands that make up the job's agent.

    A script with several commands gives none: the later ones may grade the agent, with code that it must not read.
    """
    if agent := job.agent:
        servers = [(*server.command, *server.args) for server in agent.mcp.values()]
        return [*servers, (agent.bin or agent.vendor, *agent.args)]
    if not isinstance(job.run, str):
        return [job.run or ()]
    commands = simple_commands(job.run)
    if len(commands) != 1:
        return []
    return [list(dropwhile(lambda word: "=" in word, (word.text for word in commands[0].words)))]
