"""Checks that each agent's vendor supports the job's keys, and that the programs of agents and judges are installed."""

import os
from collections.abc import Iterable, Iterator

from msgspec import Struct

from lanes.config.model.job import Job
from lanes.plan.request import Plan, PlannedJob
from lanes.system.subprocesses import which
from lanes.text import list_briefly
from lanes.trajectory.agents.agent_vendor import AgentRequest
from lanes.trajectory.agents.vendors import Vendor


class ProgramCheck(Struct, frozen=True):
    """The result of looking for one program. An empty `problem` means that it was found."""

    subject: str
    problem: str
    is_required: bool  # A job that would run needs the program, and has no `setup` or `needs` that could install it.


def unsupported_keys(jobs: Iterable[PlannedJob]) -> Iterator[tuple[str, str]]:
    """Yield the id of each job whose agent has a key that its vendor would ignore, with a message."""
    for job in jobs:
        agent = job.definition.agent
        has_optional_keys = agent and (agent.turns or agent.skills or agent.mcp or agent.deny)
        if agent and has_optional_keys and (problem := Vendor(agent.vendor).describe_unsupported_keys(agent)):
            yield job.id, problem


def agent_programs(plan: Plan) -> Iterator[ProgramCheck]:
    """Look for the programs that the plan's agents, judges and MCP servers need on this machine.

    The jobs that are skipped count too, because a job with an agent runs only when it is named.
    """
    users: dict[tuple[str, bool, bool], list[str]] = {}
    for job in plan.jobs.values():
        definition = job.definition
        if definition.container or (job.settled and job.settled.skipped_for == "os"):
            continue
        env = dict(os.environ) | {str(name): value for name, value in definition.env.items()}
        for program in _programs(definition, env):
            is_found = any(which(program, env, folder) for folder in (plan.root, plan.root / definition.cwd))
            is_required = not (job.settled or definition.setup or job.needs)
            users.setdefault((program, is_found, is_required or is_found), []).append(job.id)
    for (program, is_found, is_required), job_ids in users.items():
        place = "an executable file" if "/" in program else "on the PATH"
        problem = "" if is_found else f"it is not {place}. Install it, or name the right program in the config."
        yield ProgramCheck(f"program {program}, for {list_briefly(job_ids, 3)}", problem, is_required)


def _programs(job: Job, env: dict[str, str]) -> list[str]:
    programs = []
    agent = job.agent
    if agent:
        programs.append(agent.bin or _usual_program(agent.vendor, env))
        programs += [server.command[0] for server in agent.mcp.values() if server.command]
    if job.judge and (job.judge.bin or not agent or agent.vendor != job.judge.vendor):
        programs.append(job.judge.bin or _usual_program(job.judge.vendor, env))
    return list(dict.fromkeys(programs))


def _usual_program(vendor: str, env: dict[str, str]) -> str:
    request = AgentRequest(prompt="Hi.", model=None, program=None, args=(), approve=False, in_container=False, env=env)
    return Vendor(vendor).command_for(request).argv[0]
