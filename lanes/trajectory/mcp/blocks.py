"""Sends the setup calls and the request of a live check's `assert` or `assert_*` block, and checks the answers."""

from collections.abc import Sequence

import anyio

from lanes.errors import LanesError
from lanes.trajectory import live_check_spec as spec
from lanes.trajectory.display_text import preview
from lanes.trajectory.json_values import MISSING, Object, look_up, to_text
from lanes.trajectory.mcp import expect
from lanes.trajectory.mcp.client import Client
from lanes.trajectory.mcp.expect import FailedRequest
from lanes.trajectory.mcp.pagination import list_all
from lanes.trajectory.mcp.replies import Reply, json_reply, prompt_reply, resource_reply, tool_reply

# A notification may arrive after the result that it belongs to, so Lanes waits for it.
MIN_NOTIFICATION_WAIT = 0.1  # Lanes always waits this many seconds.
MAX_NOTIFICATION_WAIT = 1.0  # While an expectation about notifications is not met, it waits up to this many.


async def run_block(client: Client, setup: Sequence[spec.Step], block: spec.Block) -> tuple[Reply, list[str]]:
    """Run the setup steps, then the block's request. Return the reply, and a message for each unmet expectation."""
    if isinstance(block, spec.LoggingBlock) and block.set_level:
        await client.request("logging/setLevel", level=block.set_level)
    for number, step in enumerate(setup, 1):
        try:
            await _run_setup_step(client, step)
        except FailedRequest as error:
            raise FailedRequest(f"setup step {number} ({step.tool}): {error}") from None
    files_before = expect.snapshot_files(block.expect, client.environment)
    setup_count = len(client.notifications)
    reply = await _send_request(client, block)

    problems = list(expect.find_reply_problems(block.expect, reply))
    problems += expect.find_file_problems(block.expect, client.environment, files_before)
    checks_notifications = isinstance(block, spec.LoggingBlock | spec.NotificationsBlock)
    checks_error = block.expect.is_error is not None or block.expect.not_error is not None
    if checks_notifications and reply.is_error and not checks_error:
        problems.append("the tool's result is an error. If that is meant, expect 'is_error: true'")
    subscribed = isinstance(block, spec.ResourcesBlock) and bool(block.subscribe)
    if checks_notifications or subscribed or block.expect.min_progress:
        problems += await _await_notifications(client, block, setup_count)
    if isinstance(block, spec.ResourcesBlock) and block.unsubscribe:
        await client.request("resources/unsubscribe", uri=client.environment.substitute(block.unsubscribe))
    if reply.unsearchable_reason and block.expect.not_contains and not problems:
        raise LanesError(f"not_contains: cannot tell whether the text is absent: {reply.unsearchable_reason}.")
    return reply, problems


async def _run_setup_step(client: Client, step: spec.Step) -> None:
    """Call a setup step's tool, and store the values that the step captures as variables."""
    reply = await _call_tool(client, step.tool, step.args)
    if reply.is_error:
        raise FailedRequest(f"the result is an error: {preview(reply.text, 500)}")
    for variable, path in step.capture.items():
        value = reply.text if path == "$" else look_up(expect.find_json(reply.text), path)
        if value is MISSING:
            raise FailedRequest(f"cannot capture {variable}: {path} is missing from {preview(reply.text, 500)}")
        client.environment.variables[variable] = to_text(value)


async def _send_request(client: Client, block: spec.Block) -> Reply:
    """Send the MCP request that an `assert` or `assert_*` block describes, and return the reply.

    A block without a request, such as an `assert_logging` that names no tool, gets an empty reply.
    """
    substitute = client.environment.substitute
    match block:
        case spec.ToolBlock():
            # A server reports progress only when it is asked to.
            expected_methods = (*getattr(block.expect, "methods", ()), *getattr(block.expect, "not_methods", ()))
            progress = block.capture_progress or "notifications/progress" in expected_methods
            return await _call_tool(client, block.tool, block.args, progress)
        case spec.LoggingBlock() if block.tool:
            return await _call_tool(client, block.tool, block.args)
        case spec.ResourcesBlock():
            return await _request_resources(client, block)
        case spec.PromptsBlock() if block.list:
            return json_reply(await list_all(client, "prompts", substitute(block.list.cursor)))
        case spec.PromptsBlock() if block.get:
            result = await client.request(
                "prompts/get", name=substitute(block.get.name), arguments=substitute(block.get.arguments)
            )
            return prompt_reply(result)
        case spec.CompletionBlock():
            name_key = "name" if block.ref.type == "ref/prompt" else "uri"
            reference = {"type": block.ref.type, name_key: block.ref.name}
            argument = {"name": block.argument.name, "value": block.argument.value}
            result = await client.request(
                "completion/complete", ref=substitute(reference), argument=substitute(argument)
            )
            return json_reply(result)
    return Reply()


async def _call_tool(client: Client, tool: str, arguments: Object, progress: bool = False) -> Reply:
    """Call a tool with the variables in its arguments replaced. With `progress`, ask for progress notifications."""
    meta = {"_meta": {"progressToken": "lanes"}} if progress else {}
    result = await client.request("tools/call", name=tool, arguments=client.environment.substitute(arguments), **meta)
    return tool_reply(result)


async def _request_resources(client: Client, block: spec.ResourcesBlock) -> Reply:
    """Subscribe to a resource if the block says so, then list the resources or read one."""
    if block.subscribe:
        await client.request("resources/subscribe", uri=client.environment.substitute(block.subscribe))
    if block.list:
        return json_reply(await list_all(client, "resources", client.environment.substitute(block.list.cursor)))
    if not block.read:
        return Reply()
    return resource_reply(await client.request("resources/read", uri=client.environment.substitute(block.read)))


async def _await_notifications(client: Client, block: spec.Block, setup_count: int) -> list[str]:
    """Wait briefly for the block's expectations about notifications to be met, and return those that are not."""
    # The wait ends before the check's time limit, so that a missing notification is a failure and not a timeout.
    before_time_limit = anyio.current_effective_deadline() - 2 * MIN_NOTIFICATION_WAIT
    deadline = min(anyio.current_time() + MAX_NOTIFICATION_WAIT, before_time_limit)
    while True:
        await anyio.sleep(MIN_NOTIFICATION_WAIT)
        problems = list(expect.find_notification_problems(block, client.notifications, setup_count))
        if not problems or anyio.current_time() > deadline:
            return problems
