"""Classifies files and folders for the result cache: tool caches, source files, scripts and Python environments."""

import os
import re
from collections.abc import Iterable
from fnmatch import translate

# Tools write these folders and files while a job runs. If they were inputs, the job could never be cached.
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

# Python and its tools load files with these endings without being told to, whether or not git ignores them.
_SOURCE_ENDINGS = (".py", ".pyi", ".so", ".toml", ".ini", ".cfg", ".lock", ".env", ".coveragerc", ".python-version")
# Programs read files with these endings. Unlike a log or a report, such a file rarely changes with every run.
_RESOURCE_ENDINGS = (".yaml", ".yml", ".conf", ".properties", ".mo", ".dylib", ".pem")
_SCRIPT_ENDINGS = (".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")

_tool_cache_folder = re.compile("|".join(map(translate, TOOL_CACHE_FOLDERS))).match
_tool_cache_file = re.compile("|".join(map(translate, TOOL_CACHE_FILES))).match


def is_tool_cache_folder(name: str) -> bool:
    """Return whether a folder of this name is a tool's cache, such as `__pycache__`."""
    return bool(_tool_cache_folder(name))


def is_tool_cache_file(path: str) -> bool:
    """Return whether a file is a tool's cache or an editor's temporary file, such as `.coverage`."""
    return bool(_tool_cache_file(path.rpartition("/")[2]))


def tool_cache_files(paths: Iterable[str]) -> set[str]:
    """Return the tool cache files among many paths.

    All such files are hidden, so the slower pattern is tried only on paths that have a hidden name in them.
    """
    hidden = [path for path in paths if "/." in path or path[0] == "."]
    return set(filter(is_tool_cache_file, hidden))


def is_source(path: str) -> bool:
    """Return whether the file's name is that of Python code, or of a settings file such as `.env` or `tox.ini`."""
    return path.endswith(_SOURCE_ENDINGS) or path.rpartition("/")[2].startswith(".env.")


def is_input_although_ignored(path: str) -> bool:
    """Return whether a file is of a kind that is in the cache key even if git ignores it, such as `.env` or YAML.

    The caller asks only about files that lie beside the project's own.
    """
    return is_source(path) or path.endswith(_RESOURCE_ENDINGS)


def is_script(path: str) -> bool:
    """Return whether the file is a source file, or a script in another language such as shell or JavaScript."""
    return is_source(path) or path.endswith(_SCRIPT_ENDINGS)


def is_python_environment(folder: str) -> bool:
    """Return whether the folder is a virtual environment or a conda environment."""
    marks = ("pyvenv.cfg", "conda-meta")
    has_mark = any(os.path.exists(os.path.join(folder, mark)) for mark in marks)
    return has_mark and os.path.lexists(os.path.join(folder, "bin/python"))


def holds_users_files(folder: str) -> bool:
    """Return whether a folder may hold users' files, unlike `.git`, a tool's cache or installed packages."""
    name = os.path.basename(folder)
    return not (name in (".git", "node_modules") or is_tool_cache_folder(name) or is_python_environment(folder))
