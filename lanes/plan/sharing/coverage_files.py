"""Decides where each job keeps its coverage.py data while it runs.

A job that may run beside others gets a private data file through `$COVERAGE_FILE`, unless it depends on the usual path,
as `mv .coverage out/` and `--cov-append` do. Otherwise it uses the data file in the checkout, and does not run at the
same time as other jobs that use that file.
"""

import os
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from lanes.config.model.field_types import Variable
from lanes.plan.sharing.glob_overlap import overlaps_any
from lanes.plan.sharing.job_commands import JobCommands
from lanes.plan.sharing.junit_outputs import written_paths
from lanes.plan.sharing.script_files import read_script
from lanes.plan.sharing.shell_words import Words, assigned_values, has_any

DEFAULT_DATA_FILE = ".coverage"

# coverage.py tries these files in this order: https://coverage.readthedocs.io/en/latest/config.html
_CONFIG_FILES = (".coveragerc", ".coveragerc.toml", "setup.cfg", "tox.ini", "pyproject.toml")
_DATA_FILE_SETTING = r"""(?m)^\s*(?:run\.)?data_file\s*[=:]\s*["']?([^"'\n]+)"""
_VARIABLE_THAT_MAY_MOVE_DATA = r"COVERAGE_(?!CORE|DEBUG|PROCESS_START)"
_COVERAGE_PROGRAMS = frozenset({"coverage", "coverage3", "coveralls", "codecov"})


class CoverageUse(Struct, frozen=True, kw_only=True):
    """What one job does with coverage.py's data files."""

    data_file: str  # The usual place of the data file: a path from the project's folder, or an absolute path.
    private: bool = False  # The job works on a private data file, which is copied to `data_file` when the job ends.
    globs: frozenset[str] = frozenset()  # The data files in the checkout that the job's commands are known to use.
    measures: bool = False  # The job records new data, which replaces what an earlier run left.
    appends: bool = False  # The job adds to the data that it finds.
    adds_to_earlier_data: bool = False  # The job appends or combines, and does not run `coverage erase`.
    erases: bool = False  # The job removes or combines the data files that it finds.
    combines: bool = False  # The job runs `coverage combine`, which needs files with a suffix.
    writes_report: bool = False  # pytest-cov writes a report file, such as coverage.xml.


def coverage_use(commands: JobCommands, may_run_in_parallel: bool) -> CoverageUse | None:
    """Return how the job uses coverage data, or None if it shows no such use and gets no private data file.

    `may_run_in_parallel` says whether another job of the run may work in the checkout at the same time.
    """
    job_variable = commands.job.definition.env.get(Variable("COVERAGE_FILE"))
    name = job_variable or os.environ.get("COVERAGE_FILE") or configured_data_file(commands.folder) or DEFAULT_DATA_FILE
    data_file = os.path.normpath(os.path.join(commands.cwd, name))
    can_be_private = may_run_in_parallel and not job_variable and not _relies_on_path(commands, name, data_file)
    if not _uses_coverage(commands):
        # The job still gets a private file, because a program that Lanes cannot read may measure coverage.
        return CoverageUse(data_file=data_file, private=True) if can_be_private else None

    globs: set[str] = set()
    for file in _data_files(commands, default=name):
        glob = commands.as_glob(file)
        globs.update((glob, f"{glob}.*"))  # In parallel mode, coverage.py adds a suffix for each process.
    uses_pytest_cov = any(_has_cov_option(words) for words in commands.all)
    appends = _appends(commands)
    subcommands = set(re.findall(r"\bcoverage3? (erase|combine)\b", commands.text))
    return CoverageUse(
        data_file=data_file,
        private=can_be_private and not _private_file_would_fail(commands),
        globs=frozenset(globs),
        measures=measures_coverage(commands) and not appends,
        appends=appends,
        adds_to_earlier_data=(appends or "combine" in subcommands) and "erase" not in subcommands,
        erases=uses_pytest_cov or bool(subcommands),
        combines="combine" in subcommands,
        writes_report=bool(re.search(r"--cov-report[= ](xml|html|json|lcov)", commands.text)),
    )


def measures_coverage(commands: JobCommands) -> bool:
    """Return whether one of the job's commands is `coverage run` or has `--cov`."""
    return any(map(_has_cov_option, commands.all)) or bool(re.search(r"\bcoverage3? run\b", commands.text))


def settings_file(folder: Path) -> Path | None:
    """Return the file from which coverage.py reads its settings when it starts in the folder, if there is one."""
    for name in _CONFIG_FILES:
        text = read_script(folder / name)
        if text and (name.startswith(".coveragerc") or "[coverage:" in text or "[tool.coverage" in text):
            return folder / name
    return None


@cache
def configured_data_file(folder: Path) -> str | None:
    """Return the `data_file` in the folder's coverage.py settings.

    Return ".coverage" if there are settings without that key, and None if there are no coverage.py settings at all.
    """
    if not (path := settings_file(folder)):
        return None
    setting = re.search(_DATA_FILE_SETTING, read_script(path))
    return os.path.expanduser(setting[1].strip()) if setting else DEFAULT_DATA_FILE


def _uses_coverage(commands: JobCommands) -> bool:
    """Return whether the job's `env` or commands show any use of coverage.py."""
    if "COVERAGE_FILE" in commands.job.definition.env:
        return True
    if "cov" not in commands.text.lower():
        return False
    if "COVERAGE_FILE" in commands.text or _mentions_file(commands, DEFAULT_DATA_FILE):
        return True
    return any(_runs_coverage(words) for words in commands.all)


def _runs_coverage(words: Words) -> bool:
    if has_any(words, "install", "add"):  # `pip install coverage` only names the package.
        return False
    return _has_cov_option(words) or any(os.path.basename(word) in _COVERAGE_PROGRAMS for word in words)


def _has_cov_option(words: Words) -> bool:
    return any(word == "--cov" or word.startswith("--cov=") for word in words)


def _relies_on_path(commands: JobCommands, name: str, data_file: str) -> bool:
    """Return whether the job expects the data file in its usual place, or chooses that place at run time.

    `name` is the path as it was configured, and `data_file` is the same path from the project's folder.
    """
    if "$" in name or re.search(_VARIABLE_THAT_MAY_MOVE_DATA, commands.text) or _mentions_file(commands, name):
        return True
    for artifact in commands.job.definition.artifacts.paths:
        # A file of the same name in another folder counts too.
        may_match = os.path.basename(data_file) in artifact or overlaps_any(artifact, (data_file, f"{data_file}.*"))
        if may_match and not _can_collect_from_private_folder(commands, artifact, data_file):
            return True
    return False


def _can_collect_from_private_folder(commands: JobCommands, artifact: str, data_file: str) -> bool:
    """Return whether an entry of `artifacts` is for the data file alone, and the commands show what writes its matches.

    Otherwise a program that Lanes cannot read may move the data file to where the entry looks for it.
    """
    if not is_data_glob(artifact, data_file) or not overlaps_any(artifact, (data_file, f"{data_file}.*")):
        return False
    return any(map(_runs_coverage, commands.all)) or overlaps_any(artifact, written_paths(commands))


def is_data_glob(glob: str, data_file: str) -> bool:
    """Return whether a glob is one such as `.coverage*`, `.coverage.*` or `**/.coverage`, which is meant for data."""
    return os.path.basename(glob).rstrip("*").removesuffix(".") in (DEFAULT_DATA_FILE, os.path.basename(data_file))


def _mentions_file(commands: JobCommands, path: str) -> bool:
    """Return whether a command has the file's base name. `mv .coverage out/` counts, but `.coveragerc` does not.

    Neither does a file with a known suffix that the job itself writes, as in `> .coverage.txt`.
    """
    name = os.path.basename(path)
    if name not in commands.text:
        return False
    written = {os.path.basename(glob) for glob in written_paths(commands) if "*" not in glob} - {name}
    mentions = re.findall(rf"(?<![\w.-]){re.escape(name)}(?![\w-])\S*", commands.text)
    return not written.issuperset(mentions)


def _private_file_would_fail(commands: JobCommands) -> bool:
    """Return whether the job would ignore a `$COVERAGE_FILE` that Lanes sets, or would work differently with it."""
    if commands.changes_folder or _appends(commands):
        return True
    for words in commands.all:
        if _option_values("--data-file", words):
            return True
        for config_file in _custom_config_files(words):
            if "data_file" in read_script(commands.folder / config_file):
                return True
    return False


def _appends(commands: JobCommands) -> bool:
    for words in commands.all:
        if "--cov-append" in words or ("coverage" in words and has_any(words, "-a", "--append")):
            return True
    return False


def _custom_config_files(words: Words) -> list[str]:
    """Return the values of `--rcfile` and `--cov-config`, without the files that coverage.py reads by default."""
    files = _option_values("--rcfile", words) + _option_values("--cov-config", words)
    return [file for file in files if file not in _CONFIG_FILES]


def _option_values(option: str, words: Words) -> list[str]:
    """Return the values of a long option, whether they are written as `--option=value` or as `--option value`."""
    separate_values = [value for word, value in pairwise(words) if word == option]
    return assigned_values(option, words) + separate_values


def _data_files(commands: JobCommands, default: str) -> set[str]:
    """Return the coverage data files that the job's commands use, spelled as in those commands.

    `default` is among them if the commands name no file, or if one of them runs coverage.py without naming a file.
    """
    files: set[str] = set()
    has_exported_variable = False
    for words in commands.all:
        named_files = assigned_values("COVERAGE_FILE", words) + _option_values("--data-file", words)
        is_only_options = words[0].startswith("-")  # pytest's `addopts` is read as a line of its own.
        if named_files:
            files.update(named_files)
            if words[0] == "export":
                has_exported_variable = True
        elif not has_exported_variable and not is_only_options and _runs_coverage(words):
            files.add(default)
    return files or {default}
