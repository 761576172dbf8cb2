"""What each block of an assertion file asks of its server."""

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

SETTLE = 0.1  # seconds in which a notification may follow the result that it belongs to
PATIENCE = 1.0  # the same, for one that is expected and has not come


async def perform(client: Client, setup: Sequence[spec.Step], block: spec.Block) -> tuple[Reply, list[str]]:
    """Returns the reply, and what is wrong with it."""
    if isinstance(block, spec.LoggingBlock) and block.set_level:
        await client.ask("logging/setLevel", level=block.set_level)
    for number, step in enumerate(setup, 1):
        try:
            await _set_up(client, step)
        except FailedRequest as refusal:
            raise FailedRequest(f"setup step {number} ({step.tool}): {refusal}") from None
    before, setup_count = expect.snapshot(block.expect, client.environment), len(client.notifications)
    reply = await _request(client, block)
    problems = [
        *expect.reply_problems(block.expect, reply),
        *expect.file_problems(block.expect, client.environment, before),
    ]
    about_events = isinstance(block, spec.LoggingBlock | spec.NotificationsBlock)
    if about_events and reply.is_error and (block.expect.is_error, block.expect.not_error) == (None, None):
        problems.append("the tool's result is an error. If that is meant, expect 'is_error: true'")
    subscribed = isinstance(block, spec.ResourcesBlock) and bool(block.subscribe)
    if about_events or subscribed or block.expect.min_progress:
        problems += await _await_notifications(client, block, setup_count)
    if isinstance(block, spec.ResourcesBlock) and block.unsubscribe:
        await client.ask("resources/unsubscribe", uri=client.environment.fill(block.unsubscribe))
    if reply.unread and block.expect.not_contains and not problems:
        raise LanesError(f"not_contains: cannot tell whether the text is absent: {reply.unread}.")
    return reply, problems


async def _set_up(client: Client, step: spec.Step) -> None:
    reply = await _call(client, step.tool, step.args)
    if reply.is_error:
        raise FailedRequest(f"the result is an error: {preview(reply.text, 500)}")
    for variable, path in step.capture.items():
        value = reply.text if path == "$" else look_up(expect.json_in(reply.text), path)
        if value is MISSING:
            raise FailedRequest(f"cannot capture {variable}: {path} is missing from {preview(reply.text, 500)}")
        client.environment.variables[variable] = to_text(value)


async def _request(client: Client, block: spec.Block) -> Reply:
    fill = client.environment.fill
    match block:
        case spec.ToolBlock():
            # A server reports progress only when it is asked to.
            named = (*getattr(block.expect, "methods", ()), *getattr(block.expect, "not_methods", ()))
            progress = block.capture_progress or "notifications/progress" in named
            return await _call(client, block.tool, block.args, progress)
        case spec.LoggingBlock() if block.tool:
            return await _call(client, block.tool, block.args)
        case spec.ResourcesBlock():
            return await _resources(client, block)
        case spec.PromptsBlock() if block.list:
            return json_reply(await list_all(client, "prompts", fill(block.list.cursor)))
        case spec.PromptsBlock() if block.get:
            result = await client.ask("prompts/get", name=fill(block.get.name), arguments=fill(block.get.arguments))
            return prompt_reply(result)
        case spec.CompletionBlock():
            reference = {"type": block.ref.type, "name" if block.ref.type == "ref/prompt" else "uri": block.ref.name}
            argument = {"name": block.argument.name, "value": block.argument.value}
            return json_reply(await client.ask("completion/complete", ref=fill(reference), argument=fill(argument)))
    return Reply()


async def _call(client: Client, tool: str, arguments: Object, progress: bool = False) -> Reply:
    meta = {"_meta": {"progressToken": "lanes"}} if progress else {}
    result = await client.ask("tools/call", name=tool, arguments=client.environment.fill(arguments), **meta)
    return tool_reply(result)


async def _resources(client: Client, block: spec.ResourcesBlock) -> Reply:
    if block.subscribe:
        await client.ask("resources/subscribe", uri=client.environment.fill(block.subscribe))
    if block.list:
        return json_reply(await list_all(client, "resources", client.environment.fill(block.list.cursor)))
    if not block.read:
        return Reply()
    return resource_reply(await client.ask("resources/read", uri=client.environment.fill(block.read)))


async def _await_notifications(client: Client, block: spec.Block, setup_count: int) -> list[str]:
    end = min(anyio.current_time() + PATIENCE, anyio.current_effective_deadline() - 2 * SETTLE)
    while True:
        await anyio.sleep(SETTLE)
        problems = list(expect.notification_problems(block, client.notifications, setup_count))
        if not problems or anyio.current_time() > end:
            return problems
