"""The parts of a command line that the built-in vendors share.

A prompt may start with a dash, as a Markdown list does. Each vendor then passes it so that it is not read as an option.
"""

from collections.abc import Sequence

from lanes.trajectory.agents.agent_vendor import AgentRequest

_MAX_ARGUMENT_BYTES = 100_000  # Linux refuses an argument of 128 KiB.


def job_options(request: AgentRequest) -> list[str]:
    """Return the arguments for the job's `model` and `args`."""
    if request.model:
        return ["--model", request.model, *request.args]
    return list(request.args)


def trailing_prompt(prompt: str) -> list[str]:
    """Return the arguments that give the prompt at the end of a command line."""
    return ["--", prompt] if prompt.startswith("-") else [prompt]


def needs_stdin(request: AgentRequest) -> bool:
    """Return whether the prompt must go to the standard input.

    It may be too long for an argument. And a judge's prompt holds the rubric, which other processes must not see.
    """
    return request.is_judge or len(request.prompt.encode(errors="replace")) > _MAX_ARGUMENT_BYTES


def has_option(args: Sequence[str], *names: str) -> bool:
    """Return whether the job's `args` have one of these options."""
    return any(argument.startswith(names) for argument in args)
