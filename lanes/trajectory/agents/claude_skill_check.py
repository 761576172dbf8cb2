"""Finds out from their files whether the skills that Claude Code loaded in a job have inline commands."""

import glob
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from lanes.config.model.agent import Agent
from lanes.trajectory.agents.job_file_finder import JobFileFinder
from lanes.trajectory.json_values import Object, as_text, dig, objects
from lanes.trajectory.transcripts.formats.claude import call_blocks
from lanes.trajectory.transcripts.json_lines import lines_with_events
from lanes.trajectory.transcripts.loaded_skills import FAILED_COMMAND, SKILLS_EVENT, VERSION, LoadedSkills

# Claude Code runs !`command` at the start of a word, and a code block that opens with ```!. A placeholder for arguments
# may turn into nothing, so what follows one can be the start of a word too.
_INLINE_COMMAND = re.compile(r"(?:(?<!\S)|\$\w+(?:\[\d+\])?)!`[^`]+`|```!")
_DECLARED_NAME = re.compile(r"""^name:\s*["']?([^\s"']+)""", re.MULTILINE)
_STANDARD_FILES = ("skills/*/SKILL.md", "commands/**/*.md")


class ClaudeSkillCheck:
    """Checks the skills of one conversation, turn by turn. Create it just before the first command starts."""

    def __init__(self, files: JobFileFinder, agent: Agent | None, env: Mapping[str, str]) -> None:
        self._files = files
        self._agent = agent
        self._config_folder = env.get("CLAUDE_CONFIG_DIR") or f"{env.get('HOME', '')}/.claude"
        self._seen_lines: set[str] = set()  # The ids of the session file's lines that earlier turns have written.
        folders = (self._config_folder, f"{files.cwd}/.claude")
        files.watch([f"{folder}/{part}" for folder in folders for part in ("skills", "commands")], ["**/*.md"])

    def verdict_on(self, output: Path) -> Object | None:
        """Return the event to append to a command's output, or None if the output needs none."""
        skills = LoadedSkills()
        starts: list[Object] = []
        sessions: dict[str, None] = {}
        for _, event in lines_with_events(output):
            skills.read(event)
            if event.get("type") == SKILLS_EVENT:  # The command has printed the transcript of an earlier job.
                skills.clear()
            if event.get("subtype") == "init" or ("parentUuid" in event and not starts):
                starts.append(event)
                sessions[as_text(event.get("session_id") or event.get("sessionId"))] = None
        if not starts:
            return None
        folders = self._folders_with_skills(starts)
        # Only the session files show a skill that the prompt names with a slash, or that a sub-agent preloads.
        found_sessions = [self._read_session(session, skills) for session in sessions]
        gap = self._check_loaded(skills, folders)
        if not gap and not all(found_sessions) and (skills.custom_agents or self._may_have_slash_prompt()):
            gap = self._check_all(folders)
        if gap or skills.gap():
            return {"type": SKILLS_EVENT, "version": VERSION, "skills": skills.names, "gap": gap}
        return None

    def _may_have_slash_prompt(self) -> bool:
        return self._agent is None or any(prompt.lstrip().startswith("/") for prompt in self._agent.prompts)

    def _read_session(self, session: str, skills: LoadedSkills) -> bool:
        """Add the skills in the new lines of a session's files. Return whether the session has any files."""
        if not re.fullmatch(r"[\w-]+", session):
            return False
        start = f"{glob.escape(self._config_folder)}/projects/*/{session}"
        files = self._files.find(f"{start}.jsonl", f"{start}/subagents/**/*.jsonl")
        for path in files.values():
            for _, event in lines_with_events(path):
                line_id = as_text(event.get("uuid"))
                if line_id and line_id not in self._seen_lines:
                    self._seen_lines.add(line_id)
                    if not call_blocks(dig(event, "message", "content")):  # The stream tells more about the calls.
                        skills.read(event)
        return bool(files)

    def _folders_with_skills(self, starts: list[Object]) -> list[str]:
        """Return a glob for each folder that may have `skills` and `commands` in it."""
        folders = [self._config_folder]
        for start in starts:
            cwd = PurePosixPath(as_text(start.get("cwd")) or self._files.cwd)
            added = start.get("additional_directories")
            projects = [cwd, *cwd.parents, *(added if isinstance(added, list) else [])]
            folders += [posixpath.join(str(project), ".claude") for project in projects]
            folders += [as_text(plugin.get("path")) for plugin in objects(start.get("plugins"))]
        return [glob.escape(folder) for folder in dict.fromkeys(folders) if folder.startswith("/")]

    def _check_loaded(self, skills: LoadedSkills, folders: list[str]) -> str:
        """Return why the loaded skills may have run a command, or an empty string if none of them can have."""
        known_names = set()
        for folder in dict.fromkeys(skills.folders):
            name = posixpath.basename(folder)
            files = self._files.find(f"{glob.escape(folder)}/SKILL.md")
            if gap := self._check_files(name, files):
                return gap
            known_names.add(name)
            for path in files.values():
                known_names.update(_DECLARED_NAME.findall(_text_of(path))[:1])
        for name in skills.names:
            if name not in known_names and (gap := self._check_files(name, self._find_by_name(name, folders))):
                return gap
        return FAILED_COMMAND if skills.has_failed_command else ""

    def _find_by_name(self, name: str, folders: list[str]) -> dict[str, Path]:
        """Return the files that may define a skill or a command. One named "a:b" is in a plugin or a subfolder."""
        last_part = glob.escape(name.rpartition(":")[2])
        patterns = (f"skills/{last_part}/SKILL.md", f"commands/**/{last_part}.md")
        return self._files.find(*(f"{folder}/{pattern}" for folder in folders for pattern in patterns))

    def _check_files(self, skill: str, files: dict[str, Path]) -> str:
        if not files:
            return f"the file of the skill {skill} was not found, so the skill may have run an inline command"
        for name, path in files.items():
            if _INLINE_COMMAND.search(_text_of(path)):
                return f"the skill {skill} has an inline command, which runs without a call"
            if self._files.has_changed(name):
                return f"the skill {skill} changed while the agent ran, so it may have run an inline command"
        return ""

    def _check_all(self, folders: list[str]) -> str:
        """Return a reason if any skill at all has an inline command. This is for a run that has no session file."""
        patterns = [f"{folder}/{pattern}" for folder in folders for pattern in _STANDARD_FILES]
        for name, path in self._files.find(*patterns).items():
            if _INLINE_COMMAND.search(_text_of(path)):
                skill = PurePosixPath(name.removesuffix("/SKILL.md")).stem
                return f"the skill {skill} has an inline command, and there is no session file to show whether it ran"
        return ""


def _text_of(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace")
