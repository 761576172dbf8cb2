"""Checks the paths in each call of a transcript, for an agent that could have read the checkout."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from lanes.trajectory.confinement.file_view import FileView
from lanes.trajectory.confinement.path_check import PathCheck, Unplaced
from lanes.trajectory.confinement.shell_expansion import expand
from lanes.trajectory.confinement.shell_paths import SHELL, ShellPaths
from lanes.trajectory.json_values import Object, as_object, iter_texts
from lanes.trajectory.rules.neutral_arguments import neutral_values
from lanes.trajectory.tool_kinds import OTHER, kind_of
from lanes.trajectory.transcripts.model import Transcript

_FOLDER_KEYS = ("workdir", "cwd", "directory", "dir_path", "working_directory", "workingDirectory")
_COMMAND_KEYS = ("command", "cmd")
_BACKGROUND_KEYS = ("run_in_background", "is_background")
_OTHER_LANGUAGES = ("PowerShell", "REPL", "execute_ipython_cell")
_MAX_WORDS_IN_PATH = 8


def check_calls(transcript: Transcript, view: FileView, start: Path, env: Mapping[str, str]) -> None:
    """Raise `Escape` if a call has used a path in the checkout. Otherwise raise `Unplaced` if one may have.

    The agent started in the folder `start`, with the variables `env`.
    """
    check = PathCheck(view, start, env)
    shell = ShellPaths(check)
    for call in range(len(transcript.calls)):
        with shell.collecting_doubts():
            _check_call(transcript, call, check, shell)
    if shell.doubts:
        raise Unplaced(shell.doubts[0])
    if transcript.gap:
        raise Unplaced(f"calls may be missing from its transcript ({transcript.gap})")


def _check_call(transcript: Transcript, call: int, check: PathCheck, shell: ShellPaths) -> None:
    name = transcript.calls.names[call]
    kind = kind_of(transcript, call)
    arguments = transcript.calls.arguments(call)
    stated_paths = transcript.calls.paths.get(call, [])
    if kind in ("subagent", "skill"):  # What these lead to is in the transcript as calls, or else is a gap.
        return
    _place_all(stated_paths, check, searches=False)
    if arguments is None and not (stated_paths and kind in ("read", "write")):
        raise Unplaced(f"the transcript does not show the arguments of {name}")
    fields = as_object(arguments)
    for key in _FOLDER_KEYS:
        if isinstance(folder := fields.get(key), str):
            check.change_folder(folder)
    if kind == "shell":
        _check_shell_call(name, fields, shell)
    elif kind in ("read", "write"):
        paths = neutral_values(kind, arguments, stated_paths)
        if not paths:
            raise Unplaced(f"the transcript does not show the file of {name}")
        _place_all(paths, check, searches=kind == "read", writes=kind == "write")
        if kind == "write":
            check.note_write()
    elif kind == "file_search":
        texts = [text for key, value in fields.items() if not _is_regex(name, key) for text in iter_texts(value)]
        base = str(fields.get("path") or ".")
        _place_all([base, *texts, *(os.path.join(base, text) for text in texts if text != base)], check, searches=True)
    else:
        # An MCP server is the job's own program, so only a path that the agent gives it can lead it astray.
        paths = [text for text in iter_texts(arguments) if len(text.split()) <= _MAX_WORDS_IN_PATH]
        _place_all(paths, check, searches=kind != "web")
        if kind is None or (kind == OTHER and fields.keys() & {*_COMMAND_KEYS, "code", "script"}):
            raise Unplaced(f"the tool {name} may read any file")
        if kind == OTHER and ("mcp" in name.lower() or "." in name):
            check.note_write()


def _check_shell_call(name: str, fields: Object, shell: ShellPaths) -> None:
    command = next((fields[key] for key in _COMMAND_KEYS if key in fields), None)
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    is_posix_shell = name not in _OTHER_LANGUAGES and SHELL.fullmatch(
        os.path.basename(str(fields.get("shell") or "sh"))
    )
    if isinstance(command, str) and is_posix_shell:
        shell.read(command, in_background=any(fields.get(key) for key in _BACKGROUND_KEYS))
    elif fields.get("chars") != "":  # Codex sends an empty text in order to wait for more output.
        raise Unplaced(f"what {name} has run is not a shell command that Lanes can read")


def _is_regex(tool: str, key: str) -> bool:
    """Return whether this argument of a search tool is the text to find, and not a glob of files."""
    return key in ("pattern", "query") and "glob" not in tool.lower() and "find" not in tool.lower()


def _place_all(texts: list[str], check: PathCheck, searches: bool, writes: bool = False) -> None:
    doubt = None
    for text in texts:
        for path in _spellings(text, check):
            try:
                check.place(path, glob.has_magic(path), searches, writes)
            except Unplaced as error:  # A later path may still prove an escape.
                doubt = doubt or error
    if doubt:
        raise doubt


def _spellings(text: str, check: PathCheck) -> Iterator[str]:
    """Yield the paths that a tool may take the text for. Many tools expand `~` and lists in braces."""
    text = text.removeprefix("file://")
    yield text
    if re.fullmatch(r"(~/)?[\w./*?{},-]+", text):
        yield from (field.text for field in expand(text, check.variables))
