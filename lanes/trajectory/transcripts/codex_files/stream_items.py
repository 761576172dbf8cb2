"""Describes the items of `codex exec --json`, and the events that Lanes adds to them from Codex's session files."""

from lanes.trajectory.json_values import Json, Object, as_object, as_text, dig, first_present, parse_if_json

NOT_CALLS = ("agent_message", "reasoning", "todo_list", "error")

# These are Lanes' additions, which stream_events.py writes.
VERSION = 1
SESSION_EVENT = "lanes.codex_session"  # The event which says that its turn was compared with the session files.
SESSION_TEXT = "lanes.codex_text"  # The event for a message or a script from the session files.
SESSION_CALL = "session_call"  # The field of an item that holds the call's name and arguments from those files.


def name_and_arguments(item: Object) -> tuple[Json, Json]:
    """Return the tool name and the arguments of the call that an item stands for."""
    if SESSION_CALL in item:
        return dig(item, SESSION_CALL, "name"), dig(item, SESSION_CALL, "arguments")
    kind = item.get("type")
    if kind == "command_execution":
        if "command" not in item:
            return "shell", None
        return "shell", {"command": item["command"]}
    # Older versions of Codex give the tool's name under `name` or `function`.
    legacy_name = as_text(item.get("name") or dig(item, "function", "name"))
    if kind == "mcp_tool_call" or legacy_name:
        name = as_text(item.get("tool")) or legacy_name
        server = as_text(item.get("server"))
        if server and name:
            name = f"{server}.{name}"
        arguments = first_present(as_object(item.get("function")) | item, "arguments", "input")
        return name, parse_if_json(arguments)
    return kind, {key: value for key, value in item.items() if key not in ("id", "type", "status")}
