"""Gives the main argument of each kind of tool one name for every vendor, such as `path` for a file that is written."""

import re
import shlex
from fnmatch import fnmatchcase

from lanes.trajectory.json_values import Json, Object, as_object, iter_texts, objects, to_text

NEUTRAL_KEYS = {"shell": "command", "read": "path", "write": "path", "skill": "name"}

_COMMAND_KEYS = ("command", "cmd", "chars", "keystrokes", "script", "code")
_PATH_KEYS = ("path", "file_path", "filePath", "notebook_path", "absolute_path", "paths", "include", "move_path")
_SKILL_KEYS = ("skill", "name", "command")
_PATCHED_FILE = re.compile(r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$", re.MULTILINE)
_SHELL = re.compile(r"(.*/)?(ba|z|da)?sh")
_SKILL_FILE = re.compile(r"(?:^|/)skills/(?:[^/\s]+/){0,3}?([^/\s]+)/SKILL\.md$")
_FOLDER_OF_MENTION = re.compile(r"(?:/([^/\s]+)/)?SKILL\.md")
_EXPANDS = re.compile(r"[*?\[{$`]")
_PRINTERS = ("cat", "sed", "head", "tail", "nl", "less", "more", "bat", "awk")


def neutral_values(kind: str, arguments: Json, stated_paths: list[str]) -> list[str]:
    """Return the values of a call's neutral argument. There are none if the transcript does not show them.

    A patch has a value for each of its files. `stated_paths` are files that the format names beside the arguments.
    """
    fields = as_object(arguments)
    if kind == "shell":
        return [_command_line(fields[key]) for key in _COMMAND_KEYS if fields.get(key) is not None][:1]
    if kind == "skill":
        return [to_text(fields[key]).removeprefix("/") for key in _SKILL_KEYS if fields.get(key)][:1]
    paths = _paths_in(fields)
    if kind == "write" and not paths:
        paths = [path for text in iter_texts(arguments) for path in _PATCHED_FILE.findall(text)]
    return list(dict.fromkeys([*paths, *stated_paths]))


def skills_read(kind: str, values: list[str]) -> list[str] | None:
    """Return the skills whose SKILL.md a `read` or `shell` call prints. Codex and others load a skill in this way.

    `values` are the call's neutral values. Return None if that cannot be told, as for `cp skills/a/SKILL.md b`.
    """
    if not values:
        return None
    if not any("SKILL.md" in value or "skills/" in value for value in values):
        return []
    paths = values if kind == "read" else _printed_files(values[0])
    if any(map(_may_expand_to_skill_file, paths)):
        return None
    skills = [found[1] for path in paths if (found := _SKILL_FILE.search(path))]
    mentioned = {folder for value in values for folder in _FOLDER_OF_MENTION.findall(value)}
    return skills if mentioned <= set(skills) else None


def _may_expand_to_skill_file(path: str) -> bool:
    """Return whether a path has a glob or a variable that could stand for the SKILL.md of an unknown skill."""
    rest = path.partition("skills/")[2]
    name = rest.rpartition("/")[2]
    return bool(_EXPANDS.search(rest)) and (fnmatchcase("SKILL.md", name) or "$" in name or "{" in name)


def _command_line(command: Json) -> str:
    """Return a command as the model wrote it, without the `bash -lc` in which Codex wraps it."""
    words = [to_text(word) for word in command] if isinstance(command, list) else []
    if isinstance(command, str) and re.match(r"\S*sh -l?c ", command):
        words = _split(command)
    if len(words) == 3 and _SHELL.fullmatch(words[0]) and words[1] in ("-c", "-lc"):
        return words[2]
    return " ".join(words) if isinstance(command, list) else to_text(command)


def _paths_in(fields: Object) -> list[str]:
    paths = [path for key in _PATH_KEYS for path in iter_texts(fields.get(key))]
    changes = fields.get("changes")  # Codex lists the files of a patch here, or keys them by their paths.
    paths += as_object(changes)
    for change in objects(changes) or objects(list(as_object(changes).values())):
        paths += _paths_in(change) + _paths_in(as_object(change.get("kind")))
    return paths


def _printed_files(command_line: str) -> list[str]:
    """Return the arguments of each command in the line whose program prints files."""
    files = []
    for command in re.split(r"&&|\|\||[;|\n]", command_line):
        words = _split(command)
        if words and words[0].rpartition("/")[2] in _PRINTERS and ">" not in command and "-i" not in words:
            files += words[1:]
    return files


def _split(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return []
