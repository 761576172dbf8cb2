"""Grades one assertion file against a live server."""

from msgspec.structs import replace

from lanes.errors import LanesError
from lanes.trajectory.assertion_files import Assertion, parse_timeout
from lanes.trajectory.display_text import shorten
from lanes.trajectory.grade import Grade
from lanes.trajectory.live_check_spec import Sampling, SamplingBlock, Server
from lanes.trajectory.live_options import LiveOptions
from lanes.trajectory.mcp.check_environment import CheckEnvironment
from lanes.trajectory.mcp.expect import FailedRequest


def check_live(assertion: Assertion, options: LiveOptions) -> Grade:
    """Start or connect to the assertion's server, send its request, and grade the reply.

    A wrong reply or a JSON-RPC error gives `failed`. A server that hangs, crashes or cannot start gives `error`.
    """
    block = assertion.block
    assert block
    seconds = parse_timeout(assertion.timeout) if assertion.timeout else options.timeout
    environment = CheckEnvironment(_server_settings(assertion, options), options.fixture, seconds)
    try:
        with environment:
            # The slow import of the MCP SDK comes here, so that it overlaps with the first server's start.
            from lanes.trajectory.mcp.blocks import run_block
            from lanes.trajectory.mcp.client import run_session

            reply, problems = run_session(environment, lambda client: run_block(client, assertion.setup, block))
    except FailedRequest as error:
        return Grade("failed", str(error), environment.server_output())
    except LanesError as error:
        return Grade("error", str(error), environment.server_output())
    if not problems:
        if environment.process and str(environment.process.stray_output):
            return Grade("passed", details=environment.server_output())
        return Grade("passed")
    details = problems[1:]
    if reply.text:
        details.append(f"The text:\n{shorten(reply.text, 4_000)}")
    if server_output := environment.server_output():
        details.append(server_output)
    return Grade("failed", problems[0], "\n".join(details))


def _server_settings(assertion: Assertion, options: LiveOptions) -> Server:
    """Return the assertion's `server`, with the shared options and the mock reply of `assert_sampling` applied."""
    server = options.apply_to(assertion.server)
    block = assertion.block
    if not isinstance(block, SamplingBlock):
        return server
    sampling = Sampling(text=block.mock_text, model=block.mock_model)
    return replace(server, client_capabilities=replace(server.client_capabilities, sampling=sampling))
