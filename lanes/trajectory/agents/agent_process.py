"""Turns a vendor's `AgentCommand` into a process that the job's supervisor can start."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.trajectory.agents.agent_vendor import AgentCommand

# Executors give a process no standard input, and start it in the job's `cwd`. This script changes both. The input may
# hold later prompts, so its file is removed once it is open.
_WITH_INPUT = 'cd "$1" && exec <"$2" && rm -f "$2" && shift 2 && exec "$@"'


def process_for(
    supervisor: Supervisor,
    command: AgentCommand,
    folder: Path,
    cwd: str = ".",
    confine: Callable[[ProcessSpec], ProcessSpec] = lambda process: process,
) -> ProcessSpec:
    """Return the process that runs `command`. Its standard input is kept in `folder`, below the scratch folder.

    `confine` puts the agent in its sandbox. The command's `client`, if it has one, stays outside.
    """
    process = ProcessSpec(command=list(command.argv), env=dict(command.env), may_use_terminal=False)
    if command.client:
        process = confine(process)
        process = replace(process, command=[*command.client, *process.command], ends_first=True)
    if command.stdin or cwd != ".":
        input_file = folder / "input"
        folder.mkdir(exist_ok=True)
        input_file.write_text(command.stdin, "utf-8", errors="replace")
        supervisor.executor.send(input_file)
        with_input = ["/bin/sh", "-c", _WITH_INPUT, "sh", cwd, supervisor.executor.path(input_file)]
        process = replace(process, command=[*with_input, *process.command])
    return process if command.client else confine(process)


def find_in_checkout(supervisor: Supervisor, word: str) -> Path | None:
    """Return the file or folder of the checkout that a word of a command names, if the job's sandbox lacks it.

    Such a path is relative to the project. A container cannot use the host's files, so it gets None.
    """
    if supervisor.job.definition.workspace != "sandbox" or not supervisor.executor.sees_host_files:
        return None
    try:
        path = supervisor.paths.project / word
        is_in_sandbox = not Path(word).is_absolute() and (job_cwd(supervisor) / word).exists()
        return path if path.exists() and not is_in_sandbox else None
    except (OSError, ValueError):  # The word is too long for a path, or has a null character.
        return None


def job_cwd(supervisor: Supervisor) -> Path:
    """Return the folder on the host in which the job's commands start."""
    return supervisor.workspace.root / supervisor.job.definition.cwd
