"""Describes a call in Codex's files with the name and the arguments that `codex exec --json` would give it."""

import posixpath
import re
import shlex
from functools import partial

from msgspec import Struct

from lanes.trajectory.json_values import Json, Object, as_object, as_text, content_text, dig, parse_if_json, to_text

# The type that each kind of completed item has in the stream. The stream leaves out all other kinds.
STREAM_TYPES = {
    "CommandExecution": "command_execution",
    "FileChange": "file_change",
    "McpToolCall": "mcp_tool_call",
    "WebSearch": "web_search",
    "CollabAgentToolCall": "collab_tool_call",
}

_SHELL_TOOLS = ("exec_command", "shell", "shell_command", "local_shell", "container.exec")
_SCRIPT_TOOLS = ("exec", "wait")  # The first runs a script, and the second waits for one that is still running.
_PATCHED_FILE = re.compile(
    r"^[ \t]*\*\*\* (Add|Update|Delete) File: (.*\S)(?:\s*\*\*\* Move to: (.*\S))?", re.MULTILINE
)
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)


class SessionCall(Struct, kw_only=True):
    """What Codex's files say about one call.

    The request is what the model or a script asked for. The item is Codex's record of the effect. A call that Codex
    refused has no item, and a script's call has no request unless there is a trace.
    """

    is_subagents: bool
    cwd: str
    tool: str = ""  # The request's tool, or empty if the request is not known.
    namespace: str = ""
    input: Json = None
    item: Object = {}
    has_output: bool = False
    output: Json = None
    traced_status: str = ""

    @property
    def is_script(self) -> bool:
        """Whether this only runs or awaits a script. The calls that the script makes count in its place."""
        return self.tool in _SCRIPT_TOOLS and self.namespace in ("", "functions")

    @property
    def stream_type(self) -> str:
        """The type of the item with which the stream would show this call, or an empty string."""
        if self.item:
            return STREAM_TYPES.get(as_text(self.item.get("type")), "")
        if self.namespace.startswith("mcp__") or self.tool.startswith("mcp__"):
            return "mcp_tool_call"
        if self.tool == "web_search" or self.namespace == "web":
            return "web_search"
        if self.tool in _SHELL_TOOLS:
            return "command_execution"
        return "file_change" if self.tool == "apply_patch" else ""

    def name_and_arguments(self) -> tuple[str, Json]:
        """Return the call's name, and its arguments or None if they were not recorded."""
        arguments = parse_if_json(self.input)
        if self.tool == "write_stdin":
            # What is typed into a running shell is a command too, so a rule about `command` has to see it.
            typed = as_text(dig(arguments, "chars"))
            return self.tool, arguments | {"command": typed} if typed else arguments
        match self.stream_type:
            case "command_execution":
                return "shell", self._shell_arguments(arguments)
            case "file_change":
                return "file_change", self._changes(arguments)
            case "mcp_tool_call" if self.item:
                return f"{self.item.get('server')}.{self.item.get('tool')}", self.item.get("arguments")
            case "mcp_tool_call":
                name = f"{self.namespace.removesuffix('__')}__{self.tool}" if self.namespace else self.tool
                return name.removeprefix("mcp__").replace("__", ".", 1), arguments
            case "web_search":
                return "web_search", self._item_fields() if self.item else arguments
        if self.tool:
            return self.tool, arguments
        kind = as_text(self.item.get("type"))
        name = "view_image" if kind == "ImageView" else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower()
        return name, self._item_fields()

    def status(self) -> str:
        """Return "completed", "failed", "in_progress", or "unknown" if the call ended but the files do not say how."""
        if self.item:
            failed = self.item.get("status") in ("failed", "declined") or self.item.get("error")
            return "failed" if failed else "completed"
        if not (self.has_output or self.traced_status):
            return "in_progress"
        if self.stream_type == "command_execution" and (code := self._exit_code()) is not None:
            return "failed" if code else "completed"
        if self.traced_status:
            return "completed" if self.traced_status == "completed" else "failed"
        return "unknown"

    def output_text(self) -> str:
        """Return the call's result as text, without any image that it holds."""
        item = self.item
        output = item.get("aggregated_output") or dig(item, "error", "message") or dig(item, "result", "content")
        output = output or dig(self.output, "output") or self.output
        if not output or dig(output, "image_url"):
            return ""
        return to_text(output) if isinstance(output, dict) else content_text(output)

    def _exit_code(self) -> int | None:
        if isinstance(code := dig(self.output, "exit_code"), int):
            return code
        header = content_text(self.output).partition("Output:")[0]  # The rest is the command's own text.
        found = _EXIT_CODE.search(header)
        return int(found[1]) if found else None

    def _shell_arguments(self, requested: Json) -> Json:
        """Return the command under the key `command`, with the request's other arguments, such as `workdir`."""
        command = self.item.get("command") or dig(requested, "cmd") or dig(requested, "command")
        if command is None:
            return requested
        if isinstance(command, list):
            command = shlex.join(map(to_text, command))
        options = {key: value for key, value in as_object(requested).items() if key not in ("cmd", "command", "type")}
        return {"command": command} | options

    def _changes(self, requested: Json) -> Json:
        """Return the files that a patch changed or, if it was not applied, those that it would have changed."""
        if self.item:
            by_path = sorted(as_object(self.item.get("changes")).items())
            return {"changes": [_change(path, dig(how, "type"), dig(how, "move_path")) for path, how in by_path]}
        files = _PATCHED_FILE.findall(as_text(requested) or as_text(dig(requested, "input")))
        if not files:
            return requested
        in_cwd = partial(posixpath.join, self.cwd)
        return {"changes": [_change(in_cwd(path), kind.lower(), to and in_cwd(to)) for kind, path, to in files]}

    def _item_fields(self) -> Object:
        return {key: value for key, value in self.item.items() if key not in ("id", "type", "status", "result")}


def _change(path: str, kind: Json, move_path: Json) -> Object:
    """Return one file of a patch as the stream shows it, and with the new path of a moved file, which it leaves out."""
    return {"path": path, "kind": kind} | ({"move_path": move_path} if move_path else {})
