"""Finds and loads assertion files."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import astuple

from lanes.config.convert import convert
from lanes.config.model.field_types import Section
from lanes.config.scalars import duration
from lanes.config.yaml_loader import read_yaml
from lanes.errors import UsageError
from lanes.globs import Walk
from lanes.system.parallel import map_on_cores
from lanes.trajectory.mcp import check_spec as live
from lanes.trajectory.rules.rule_spec import Rule, TraceEntry

SUFFIXES = (".yaml", ".yml")


class Assertion(Section, frozen=True, kw_only=True):
    """One file, which is one test."""

    name: str = ""
    description: str = ""
    skip: bool = False
    skip_unless_env: str = ""
    timeout: str = ""

    trace: list[TraceEntry] | None = None
    audit_log: str = ""
    servers: tuple[str, ...] = ()
    trajectory: tuple[Rule, ...] = ()

    server: live.Server = live.Server()
    setup: tuple[live.Step, ...] = ()
    assert_tool: live.ToolBlock | None = field(default=None, name="assert")
    assert_resources: live.ResourcesBlock | None = None
    assert_prompts: live.PromptsBlock | None = None
    assert_completion: live.CompletionBlock | None = None
    assert_sampling: live.SamplingBlock | None = None
    assert_logging: live.LoggingBlock | None = None
    assert_notifications: live.NotificationsBlock | None = None

    def __post_init__(self) -> None:
        if self.timeout:
            time_limit(self.timeout)
        blocks = self._blocks()
        checks = len(blocks) + bool(self.trajectory)
        if not checks:
            raise ValueError("it has no rule. Give it 'trajectory' rules, 'assert' or an 'assert_*' block.")
        if checks > 1:
            raise ValueError("it has more than one of 'trajectory', 'assert' and 'assert_*'. Give each its own file.")
        for block in blocks:
            variables = {"fixture"}.union(*(step.capture for step in self.setup))
            for text in block.expect.forbidden_texts():
                if variables.intersection(live.PLACEHOLDER.findall(text)):
                    raise ValueError(f"{text!r} could never be found: a variable is not replaced in expected text.")

    @property
    def block(self) -> live.Block | None:
        return next(iter(self._blocks()), None)

    def _blocks(self) -> list[live.Block]:
        return [value for value in astuple(self) if isinstance(value, live.Block)]


class AssertionFile(Struct, frozen=True):
    name: str  # its path, as messages and reports show it
    assertion: Assertion | None
    problem: str = ""  # why there is no assertion


def time_limit(text: str) -> float:
    """Raises `ValueError`. mcp-assert ignores a number without a unit, so nobody can tell what one was meant to be."""
    try:
        if not text.strip()[-1:].isdecimal():
            return duration(text)
    except ValueError:
        pass
    raise ValueError(f"'timeout' must be a duration with a unit, such as 30s or 1m30s, not {text[:60]!r}.")


def load_files(paths: Iterable[str], base: Path) -> list[AssertionFile]:
    """Each path is a file, or a folder to search at any depth. A file that is named twice counts once."""
    found: dict[str, str] = {}
    for path in paths:
        start = os.path.join(base, path)
        for file in _files_at(start, path, base):
            found.setdefault(os.path.normpath(file), os.path.normpath(path + file.removeprefix(start)))
    return map_on_cores(lambda file: _load(Path(file), found[file]), list(found), worth_a_fork=50)


def _files_at(start: str, path: str, base: Path) -> list[str]:
    if not os.path.exists(start):
        raise UsageError(f"{path}: there is no such assertion file or folder in {base}.")
    if not os.path.isdir(start):
        return [start]
    try:
        files = sorted(_search(start))
    except OSError as error:
        raise UsageError(f"{error.filename}: cannot be searched for assertion files: {error.strerror}.") from None
    if not files:
        raise UsageError(f"{path}: this folder has no .yaml or .yml files, so there is nothing to check.")
    return files


def _search(folder: str) -> list[str]:
    """Return the assertion files below a folder. Of a folder that links give several names, the most direct counts."""
    walk = Walk(Path(folder), "**", skip=_is_hidden, enter_runs=True)
    for links, fault in (
        (walk.dangling, "leads nowhere"),
        (walk.refused, "leads to a folder that Lanes does not search"),
    ):
        for link in links:
            if not _is_hidden(link):
                path = os.path.join(folder, link)
                raise UsageError(f"{path}: this link {fault}, so assertion files may be missing. Correct or remove it.")
    real_folder = cache(os.path.realpath)
    files: dict[tuple[str, str], str] = {}
    for name in walk.files:
        if name.lower().endswith(SUFFIXES) and not _is_hidden(name):
            path = os.path.join(folder, name)
            parent, file_name = os.path.split(path)
            files.setdefault((real_folder(parent), file_name), path)
    return list(files.values())


def _is_hidden(path: str) -> bool:
    """Such as .git, and the files that macOS and editors put beside others."""
    return os.path.basename(path).startswith(".")


def _load(path: Path, name: str) -> AssertionFile:
    try:
        return AssertionFile(name, convert(read_yaml(path, name), Assertion, "the file"))
    except UsageError as error:
        return AssertionFile(name, None, str(error))
