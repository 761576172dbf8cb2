"""Decides where each job keeps its coverage.py data while it runs.

A job gets a private data file where it cannot tell the difference. Otherwise it uses the checkout's, and takes turns
with the other jobs that use the same file.
"""

import os
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from lanes.config.model.field_types import Variable
from lanes.plan.sharing.glob_overlap import may_overlap
from lanes.plan.sharing.job_commands import JobCommands, Words, assigned_values, read_script

DEFAULT_DATA_FILE = ".coverage"

# In the order in which coverage.py tries them: https://coverage.readthedocs.io/en/latest/config.html
_CONFIG_FILES = (".coveragerc", ".coveragerc.toml", "setup.cfg", "tox.ini", "pyproject.toml")
_PROGRAMS = frozenset({"coverage", "coverage3", "coveralls", "codecov"})


class CoverageUse(Struct, frozen=True, kw_only=True):
    data_file: str  # from the project's folder, or absolute
    private: bool = False
    globs: frozenset[str] = frozenset()  # the data files that it is known to use in the checkout
    measures: bool = False  # it makes new data, which replaces what an earlier run left
    appends: bool = False  # it adds to the data that it finds
    erases: bool = False  # it removes or consumes the data files that it finds
    writes_report: bool = False  # pytest-cov writes a file, such as coverage.xml


def coverage_use(commands: JobCommands, has_company: bool) -> CoverageUse | None:
    """Return how the job uses coverage data, or None if nothing suggests that it does and it needs no file of its own.

    `has_company` is false for a job that runs alone.
    """
    definition = commands.job.definition
    own = definition.env.get(Variable("COVERAGE_FILE"))
    name = own or os.environ.get("COVERAGE_FILE") or configured_data_file(commands.folder) or DEFAULT_DATA_FILE
    data_file = os.path.normpath(name if commands.cwd == "." else os.path.join(commands.cwd, name))
    is_kept = definition.artifacts.paths and _is_artifact(data_file, definition.artifacts.paths)
    private = has_company and not (
        own or is_kept or "$" in name or _names(commands, name) or "COVERAGE_" in commands.text
    )
    if not _uses_coverage(commands):
        # A program that Lanes cannot read may measure coverage too.
        return CoverageUse(data_file=data_file, private=True) if private else None
    private = private and not _needs_the_real_file(commands)
    files = {commands.as_glob(file) for file in _data_files(commands, name)}
    words = {word.partition("=")[0] for command in commands.all for word in command}
    measures = "--cov" in words or bool(re.search(r"\bcoverage3? run\b", commands.text))
    return CoverageUse(
        data_file=data_file,
        private=private,
        globs=frozenset(files | {f"{file}.*" for file in files}),
        measures=measures and not _appends(commands),
        appends=_appends(commands),
        erases="--cov" in words or bool(re.search(r"\bcoverage3? (erase|combine)\b", commands.text)),
        writes_report=bool(re.search(r"--cov-report[= ](xml|html|json|lcov)", commands.text)),
    )


def _uses_coverage(commands: JobCommands) -> bool:
    if "COVERAGE_FILE" in commands.job.definition.env:
        return True
    if "cov" not in commands.text.lower():
        return False
    return any(map(_runs_coverage, commands.all)) or "COVERAGE_FILE" in commands.text or _names(commands, ".coverage")


def _runs_coverage(words: Words) -> bool:
    if "install" in words or "add" in words:
        return False
    return any(os.path.basename(word) in _PROGRAMS or word.partition("=")[0] == "--cov" for word in words)


def _names(commands: JobCommands, name: str) -> bool:
    """Return whether a command names the data file itself, as `mv .coverage out/` does."""
    name = os.path.basename(name)
    return name in commands.text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", commands.text))


def _is_artifact(data_file: str, artifacts: tuple[str, ...]) -> bool:
    """Return whether the job keeps its data file, or one of that name in another folder."""
    files = (data_file, f"{data_file}.*")
    return any(os.path.basename(data_file) in glob or may_overlap(glob, file) for glob in artifacts for file in files)


def _needs_the_real_file(commands: JobCommands) -> bool:
    """Return whether the job would notice a `$COVERAGE_FILE` of Lanes' choosing, or get around it."""
    if commands.changes_folder or _appends(commands):
        return True
    for words in commands.all:
        # tox does not pass the variable on.
        if "tox" in words or _option_values("--data-file", words):
            return True
        if any("data_file" in read_script(commands.folder / file) for file in _config_options(words)):
            return True
    return False


def _appends(commands: JobCommands) -> bool:
    for words in commands.all:
        if "--cov-append" in words or ("coverage" in words and ("-a" in words or "--append" in words)):
            return True
    return False


def _config_options(words: Words) -> list[str]:
    """Return the config files that a command names, other than those that coverage.py finds by itself."""
    files = [file for option in ("--rcfile", "--cov-config") for file in _option_values(option, words)]
    return [file for file in files if file not in _CONFIG_FILES]


def _option_values(option: str, words: Words) -> list[str]:
    separate = [value for word, value in pairwise(words) if word == option]
    return [*assigned_values(option, words), *separate]


def _data_files(commands: JobCommands, default: str) -> set[str]:
    """Return the data files that the job's commands use, as they are typed."""
    files: set[str] = set()
    is_exported = uses_default = False
    for words in commands.all:
        named = [*assigned_values("COVERAGE_FILE", words), *_option_values("--data-file", words)]
        files.update(named)
        if named and words[0] == "export":
            is_exported = True
        elif not named and not words[0].startswith("-") and _runs_coverage(words):
            uses_default = uses_default or not is_exported
    return files | {default} if uses_default or not files else files


@cache
def configured_data_file(folder: Path) -> str | None:
    """Return the `data_file` in the project's coverage.py settings, or None if it has no such settings."""
    for name in _CONFIG_FILES:
        text = read_script(folder / name)
        if text and (name.startswith(".coveragerc") or "[coverage:" in text or "[tool.coverage" in text):
            setting = re.search(r"""^\s*(?:run\.)?data_file\s*[=:]\s*["']?([^"'\n]+)""", text, re.MULTILINE)
            return os.path.expanduser(setting[1].strip()) if setting else DEFAULT_DATA_FILE
    return None
