"""Sorts each vendor's built-in tools into the vendor-neutral kinds that rules and `deny` name.

A kind says which tool was called, not what the call achieved: `sed -i` is a call of kind `shell`, not `write`.
"""

import re
from collections.abc import Mapping
from typing import Protocol

from lanes.trajectory.json_values import Json, dig

KINDS = ("shell", "write", "web", "subagent", "read", "file_search", "skill")
OTHER = "other"  # The tool is known to be of none of the kinds, as a to-do list or an MCP server's tool is.

Kinds = frozenset[str]  # The kinds of which a call may be. It is certain if there is only one.
ANY_KIND: Kinds = frozenset({*KINDS, OTHER})
ONLY: dict[str, Kinds] = {kind: frozenset({kind}) for kind in ANY_KIND}


def _table(**names: str) -> dict[str, tuple[str, ...]]:
    return {kind: tuple(words.split()) for kind, words in names.items()}


# https://code.claude.com/docs/en/tools-reference, and the names of earlier versions.
CLAUDE_TOOLS = _table(
    shell="Bash PowerShell Monitor REPL",
    write="Write Edit MultiEdit NotebookEdit",
    web="WebFetch WebSearch",
    subagent="Agent Task Workflow SendMessage RemoteTrigger",
    read="Read NotebookRead",
    file_search="Glob Grep LS LSP",
    skill="Skill SlashCommand",
    other="""AskUserQuestion BashOutput CronCreate CronDelete CronList EnterPlanMode EnterWorktree ExitPlanMode
        ExitWorktree KillBash KillShell ListAgents ListMcpResourcesTool PushNotification ReadMcpResourceDirTool
        ReadMcpResourceTool ReportFindings ScheduleWakeup StructuredOutput TaskCreate TaskGet TaskList TaskOutput
        TaskStop TaskUpdate TodoRead TodoWrite ToolSearch WaitForMcpServers""",
)
# These are the items of `codex exec --json`, and the tools in its session files.
CODEX_TOOLS = _table(
    shell="shell shell_command local_shell exec_command write_stdin",
    write="file_change apply_patch",
    web="web_search",
    subagent="collab_tool_call spawn_agent resume_agent send_input followup_task",
    read="view_image",
    file_search="grep_files list_dir",
    other="""close_agent create_goal curr_time get_context_remaining get_goal interrupt_agent list_agents
        list_mcp_resource_templates list_mcp_resources read_mcp_resource request_permissions request_user_input
        send_message tool_search update_goal update_plan wait_agent""",
)
# https://github.com/google-gemini/gemini-cli/blob/main/packages/core/src/tools/tool-names.ts
GEMINI_TOOLS = _table(
    shell="run_shell_command",
    write="write_file replace",
    web="web_fetch google_web_search",
    subagent="invoke_agent delegate_to_agent codebase_investigator cli_help generalist browser_agent",
    read="read_file read_many_files",
    file_search="glob grep_search search_file_content list_directory",
    skill="activate_skill",
    other="""ask_user complete_task enter_plan_mode exit_plan_mode get_internal_docs list_background_processes
        list_mcp_resources read_background_output read_mcp_resource save_memory tracker_add_dependency
        tracker_create_task tracker_get_task tracker_list_tasks tracker_update_task tracker_visualize update_topic
        write_todos""",
)
# A transcript has "ToolCall" after each of these names.
_CURSOR_TOOLS = _table(
    shell="shell writeShellStdin piBash",
    write="write edit delete applyAgentDiff piEdit piWrite",
    web="webSearch webFetch fetch",
    subagent="task createAgent sendToAgent",
    read="read piRead",
    file_search="glob grep ls semSearch piGrep piFind piLs",
    other="""askQuestion await createPlan getMcpTools listMcpResources mcp readLints readMcpResource readTodos reflect
        switchMode updateTodos""",
)
# These are the tools of OpenHands, SWE-agent, Terminus, OpenCode, Kimi CLI and Anthropic's API whose names leave no
# doubt. They appear in the formats that belong to no vendor.
_OTHER_AGENTS_TOOLS = _table(
    shell="bash Shell bash_command execute_bash execute_ipython_cell terminal run_terminal_cmd bash_code_execution",
    write="write edit edit_file multiedit search_replace WriteFile StrReplaceFile",
    web="webfetch websearch FetchURL SearchWeb",
    read="read ReadFile",
    file_search="grep find_file search_dir search_file",
    skill="skill",
    other="finish mark_task_complete submit task_tracker think todo todoread todowrite SetTodoList",
)
_EDITORS = ("str_replace_editor", "str_replace_based_edit_tool", "file_editor")  # Their `command` reads or writes.

_KIND_BY_NAME = {
    name + suffix: kind
    for table, suffix in [
        (CLAUDE_TOOLS, ""),
        (CODEX_TOOLS, ""),
        (GEMINI_TOOLS, ""),
        (_CURSOR_TOOLS, "ToolCall"),
        (_OTHER_AGENTS_TOOLS, ""),
    ]
    for kind, names in table.items()
    for name in names
}
_MCP_NAME = re.compile(r"mcp__[\w.-]+__[\w.-]+|mcp_[^\W_][\w.-]*_[\w.-]+")
_FORMATS_WITH_DOTTED_MCP_NAMES = ("codex", "cursor")


class _Calls(Protocol):
    names: list[str]
    kinds: dict[int, Kinds]

    def arguments(self, call: int) -> Json: ...


class _Transcript(Protocol):
    """The parts of a `Transcript` that decide a call's kind. Importing that class would make a cycle."""

    format: str

    @property
    def calls(self) -> _Calls: ...


def kind_of(transcript: _Transcript, call: int) -> str | None:
    """Return the kind of a call: one of `KINDS`, `OTHER` if it is of none of them, or None if that is not known."""
    kinds = possible_kinds(transcript, call)
    return next(iter(kinds)) if len(kinds) == 1 else None


def possible_kinds(transcript: _Transcript, call: int) -> Kinds:
    """Return each kind of which a call may be. A tool that Lanes does not know may be of any."""
    calls = transcript.calls
    if call in calls.kinds:
        return calls.kinds[call]
    name = calls.names[call]
    if transcript.format == "audit-log":  # An MCP server wrote it, about its own tools.
        return ONLY[OTHER]
    kinds = kinds_of_tool(name, calls.arguments(call) if name in _EDITORS else None)
    if kinds is not ANY_KIND:
        return kinds
    is_mcp_tool = "." in name and transcript.format.startswith(_FORMATS_WITH_DOTTED_MCP_NAMES)
    # A `trace` is written by the rules' own author, so it has no tool that the author does not know.
    return ONLY[OTHER] if is_mcp_tool or transcript.format == "trace" else ANY_KIND


def kinds_of_tool(name: str, arguments: Json) -> Kinds:
    """Return each kind of which a tool with this name may be, whatever the transcript's format."""
    if name in _EDITORS:
        if not isinstance(arguments, Mapping):
            return ONLY["read"] | ONLY["write"]
        return ONLY["read" if dig(arguments, "command") == "view" else "write"]
    if name in _KIND_BY_NAME:
        return ONLY[_KIND_BY_NAME[name]]
    return ONLY[OTHER] if len(name) < 300 and _MCP_NAME.fullmatch(name) else ANY_KIND
