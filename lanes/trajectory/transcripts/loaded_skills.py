"""Collects the skills that a stream or a session file of Claude Code shows to have been loaded.

A skill may hold an inline command, which Claude Code runs while it loads the skill. That leaves no call in either
format, and the skill's text appears only with the command's output in its place. So only the skill's file can tell.
"""

import re

from lanes.trajectory.json_values import Object, as_text, content_text, dig, first_present, objects, to_text

VERSION = 1
# Lanes adds this event to a job's transcript. It has the verdict on every skill that was loaded before it.
SKILLS_EVENT = "lanes.claude_skills"
FAILED_COMMAND = "a skill ran an inline command, which leaves no call"

_SKILL_TOOLS = ("Skill", "SlashCommand")
_BUILT_IN_AGENTS = ("general-purpose", "Explore", "Plan", "Bash", "claude", "claude-code-guide", "statusline-setup")
_FOLDER = re.compile(r"Base directory for this skill: (.+)")
_SLASH_COMMAND = re.compile(r"<command-message>.*?</command-message>\s*<command-name>/?(.+?)</command-name>", re.DOTALL)
_FAILURE_REPORT = re.compile(r"(<local-command-stderr>)?(Error: )?Shell command [\w ]+ for pattern")
_NOT_LOADED = re.compile(r"<tool_use_error>(Unknown skill|InputValidationError|Error: No such tool)")
_ADVICE = "Let a job run Claude Code, so that Lanes can read the skills' files"


class LoadedSkills:
    """The skills in the events so far. A skill is known by its name, by its folder, or by both."""

    def __init__(self) -> None:
        self.folders: list[str] = []
        self.custom_agents: list[str] = []  # A stream does not show which skills were preloaded into these.
        self.has_failed_command = False  # Claude Code reported that an inline command failed.
        self._names: dict[str, str] = {}  # The key is the id of the call, or the name if no call loaded the skill.
        self._offers_skills = False

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self._names.values()))

    def read(self, event: Object) -> None:
        """Note what one event of either format says about skills."""
        kind = event.get("type")
        if kind == "result":
            for denial in objects(event.get("permission_denials")):
                self._names.pop(to_text(denial.get("tool_use_id")), None)
        elif kind == "system":
            self._offers_skills |= bool(event.get("skills"))
            self._read_own_text(as_text(first_present(event, "prompt", "content")))
        elif kind in ("user", "assistant"):
            content = dig(event, "message", "content")
            if isinstance(content, str):
                content = [{"text": content}]
            is_from_model = kind == "assistant" and dig(event, "message", "model") != "<synthetic>"
            for block in objects(content):
                self._read_block(block, is_from_model)

    def gap(self) -> str:
        """Return why calls may be missing, if the skills' files are not at hand. Return an empty string if none are."""
        if skills := self.names or self.folders:
            return f"the skill {skills[0]} may have run an inline command, which leaves no call. {_ADVICE}"
        if self.has_failed_command:
            return FAILED_COMMAND
        if self.custom_agents:
            agent = self.custom_agents[0]
            return f"the sub-agent {agent} may have preloaded a skill that runs an inline command. {_ADVICE}"
        return ""

    def clear(self) -> None:
        """Forget the skills so far, because their files have been checked."""
        self.folders.clear()
        self.custom_agents.clear()
        self.has_failed_command = False
        self._names.clear()

    def _read_block(self, block: Object, is_from_model: bool) -> None:
        kind = block.get("type")
        if kind == "tool_use":
            self._read_call(block)
        elif kind == "tool_result":
            id = to_text(block.get("tool_use_id"))
            if id in self._names and block.get("is_error") and _NOT_LOADED.match(content_text(block.get("content"))):
                del self._names[id]
        elif not is_from_model:
            self._read_own_text(as_text(block.get("text")))

    def _read_call(self, block: Object) -> None:
        if block.get("name") in _SKILL_TOOLS:
            words = as_text(dig(block, "input", "skill") or dig(block, "input", "command")).split()
            self._names[to_text(block.get("id"))] = words[0].removeprefix("/") if words else "(unnamed)"
        agent = as_text(dig(block, "input", "subagent_type"))
        if agent and agent not in _BUILT_IN_AGENTS and self._offers_skills:
            self.custom_agents.append(agent)

    def _read_own_text(self, text: str) -> None:
        """Read a text that Claude Code has written itself."""
        if folder := _FOLDER.match(text):
            self.folders.append(folder[1].strip())
        elif command := _SLASH_COMMAND.match(text):
            self._names[command[1]] = command[1]
        elif _FAILURE_REPORT.match(text):
            self.has_failed_command = True
