"""Grades one assertion file against a live server."""

from msgspec.structs import replace

from lanes.errors import LanesError
from lanes.trajectory.assertion_files import Assertion, time_limit
from lanes.trajectory.grade import Grade
from lanes.trajectory.json_values import shortened
from lanes.trajectory.live_options import LiveOptions
from lanes.trajectory.mcp.check_environment import CheckEnvironment
from lanes.trajectory.mcp.check_spec import Sampling, SamplingBlock, Server
from lanes.trajectory.mcp.expect import Refusal


def check_live(assertion: Assertion, options: LiveOptions) -> Grade:
    block = assertion.block
    assert block
    seconds = time_limit(assertion.timeout) if assertion.timeout else options.timeout
    stage = CheckEnvironment(_server(assertion, options), options.fixture, seconds)
    try:
        with stage:
            # Imported only now, so that the SDK loads while the first server starts.
            from lanes.trajectory.mcp.blocks import perform
            from lanes.trajectory.mcp.client import converse

            reply, problems = converse(stage, lambda client: perform(client, assertion.setup, block))
    except LanesError as error:
        return Grade("failed" if isinstance(error, Refusal) else "error", str(error), stage.server_output())
    if not problems:
        misbehaved = stage.process and str(stage.process.stray_output)
        return Grade("passed", details=stage.server_output() if misbehaved else "")
    text = f"The text:\n{shortened(reply.text, 4_000)}" if reply.text else ""
    return Grade("failed", problems[0], "\n".join(filter(None, [*problems[1:], text, stage.server_output()])))


def _server(assertion: Assertion, options: LiveOptions) -> Server:
    server = options.applied_to(assertion.server)
    if isinstance(block := assertion.block, SamplingBlock):
        sampling = Sampling(text=block.mock_text, model=block.mock_model)
        return replace(server, client_capabilities=replace(server.client_capabilities, sampling=sampling))
    return server
