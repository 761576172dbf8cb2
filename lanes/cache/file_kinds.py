"""What the result cache can tell about a file from its name."""

import os
import re
from collections.abc import Iterable
from fnmatch import translate

# Tools write these while a job runs, which would keep it from ever being cached.
TOOL_CACHE_FOLDERS = (
    ".lanes",
    ".nox",
    ".tox",
    "__pycache__",
    ".pytest_cache",
    "pytest-cache-files-*",
    ".mypy_cache",
    ".ruff_cache",
    ".import_linter_cache",
    ".hypothesis",
    ".benchmarks",
    ".ipynb_checkpoints",
    ".eggs",
    "*.egg-info",
    ".gradle",
    ".idea",
)
TOOL_CACHE_FILES = (".coverage", ".coverage.*", ".eslintcache", ".DS_Store", ".*.sw[a-p]", ".#*")

# Python and its tools find these without being told, whether or not git ignores them.
_SOURCE_ENDINGS = (".py", ".pyi", ".so", ".toml", ".ini", ".cfg", ".lock", ".env", ".coveragerc", ".python-version")
# Programs read these, and hardly ever write one with new content each time, as they do a log or a report.
_RESOURCE_ENDINGS = (".yaml", ".yml", ".conf", ".properties", ".mo", ".dylib", ".pem")
_SCRIPT_ENDINGS = (".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")

_tool_cache_folder = re.compile("|".join(map(translate, TOOL_CACHE_FOLDERS))).match
_tool_cache_file = re.compile("|".join(map(translate, TOOL_CACHE_FILES))).match


def is_tool_cache_folder(name: str) -> bool:
    return bool(_tool_cache_folder(name))


def is_tool_cache_file(path: str) -> bool:
    return bool(_tool_cache_file(path.rpartition("/")[2]))


def tool_cache_files(paths: Iterable[str]) -> set[str]:
    """Return the tool cache files among many paths. All are hidden, which spares most paths the match."""
    return {path for path in paths if ("/." in path or path[0] == ".") and is_tool_cache_file(path)}


def is_source(path: str) -> bool:
    """Return whether the file is Python code, or settings that tools load by themselves."""
    return path.endswith(_SOURCE_ENDINGS) or path.rpartition("/")[2].startswith(".env.")


def counts_although_ignored(path: str) -> bool:
    """Return whether an ignored file that lies beside the project's own files is an input all the same."""
    return is_source(path) or path.endswith(_RESOURCE_ENDINGS)


def is_script(path: str) -> bool:
    return is_source(path) or path.endswith(_SCRIPT_ENDINGS)


def is_python_environment(folder: str) -> bool:
    marks = ("pyvenv.cfg", "conda-meta")
    has_mark = any(os.path.exists(os.path.join(folder, mark)) for mark in marks)
    return has_mark and os.path.lexists(os.path.join(folder, "bin/python"))
