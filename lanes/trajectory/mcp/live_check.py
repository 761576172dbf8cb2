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
    block = assertion.block
    assert block
    seconds = parse_timeout(assertion.timeout) if assertion.timeout else options.timeout
    environment = CheckEnvironment(_server(assertion, options), options.fixture, seconds)
    try:
        with environment:
            # Imported only now, so that the SDK loads while the first server starts.
            from lanes.trajectory.mcp.blocks import perform
            from lanes.trajectory.mcp.client import run_session

            reply, problems = run_session(environment, lambda client: perform(client, assertion.setup, block))
    except LanesError as error:
        return Grade("failed" if isinstance(error, FailedRequest) else "error", str(error), environment.server_output())
    if not problems:
        misbehaved = environment.process and str(environment.process.stray_output)
        return Grade("passed", details=environment.server_output() if misbehaved else "")
    text = f"The text:\n{shorten(reply.text, 4_000)}" if reply.text else ""
    return Grade("failed", problems[0], "\n".join(filter(None, [*problems[1:], text, environment.server_output()])))


def _server(assertion: Assertion, options: LiveOptions) -> Server:
    server = options.apply_to(assertion.server)
    if isinstance(block := assertion.block, SamplingBlock):
        sampling = Sampling(text=block.mock_text, model=block.mock_model)
        return replace(server, client_capabilities=replace(server.client_capabilities, sampling=sampling))
    return server
