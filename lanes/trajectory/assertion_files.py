"""Finds and loads assertion files."""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import astuple

from lanes.config.convert import convert
from lanes.config.model.field_types import Section
from lanes.config.scalars import duration
from lanes.config.yaml_loader import read_yaml
from lanes.errors import UsageError
from lanes.glob_walk import Walk
from lanes.system.parallel import map_on_cores
from lanes.trajectory import live_check_spec as live
from lanes.trajectory.rules.rule_spec import Rule, TraceEntry, check_tool_kinds

SUFFIXES = (".yaml", ".yml")

_MIN_FILES_PER_PROCESS = 50


class Assertion(Section, frozen=True, kw_only=True):
    """The content of one assertion file, which is one test: either trajectory rules or one live check."""

    name: str = ""
    description: str = ""
    skip: bool = False
    skip_unless_env: str = ""
    timeout: str = ""

    trace: list[TraceEntry] | None = None
    audit_log: str = ""
    servers: tuple[str, ...] = ()
    tool_kinds: dict[str, tuple[str, ...]] = {}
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
            parse_timeout(self.timeout)
        check_tool_kinds(self.tool_kinds)
        blocks = self._blocks()
        if not blocks and not self.trajectory:
            raise ValueError("it has no rule. Give it 'trajectory' rules, 'assert' or an 'assert_*' block.")
        if len(blocks) > 1 or (blocks and self.trajectory):
            raise ValueError("it has more than one of 'trajectory', 'assert' and 'assert_*'. Give each its own file.")
        if blocks:
            self._refuse_variables_in(blocks[0].expect.forbidden_texts())

    @property
    def block(self) -> live.Block | None:
        """The `assert` or `assert_*` block, or None if the file has trajectory rules."""
        return next(iter(self._blocks()), None)

    def skip_reason(self, environ: Mapping[str, str]) -> str:
        """Return why this assertion is skipped in the given environment, or an empty string if it runs."""
        if self.skip:
            return "it has 'skip: true'"
        if self.skip_unless_env and not environ.get(self.skip_unless_env):
            return f"{self.skip_unless_env} is not set"
        return ""

    def _refuse_variables_in(self, forbidden_texts: Iterable[str]) -> None:
        """Raise `ValueError` if a text that must be absent uses `{{fixture}}` or a variable that `setup` captures.

        Variables are not replaced in expected text, so such a check could never fail.
        """
        variables = {"fixture"}
        for step in self.setup:
            variables.update(step.capture)
        for text in forbidden_texts:
            if variables.intersection(live.PLACEHOLDER.findall(text)):
                raise ValueError(f"{text!r} could never be found: a variable is not replaced in expected text.")

    def _blocks(self) -> list[live.Block]:
        return [value for value in astuple(self) if isinstance(value, live.Block)]


class AssertionFile(Struct, frozen=True):
    """The result of loading one file: its assertion, or the problem that makes the file invalid."""

    name: str  # The file's path, as messages and reports show it.
    assertion: Assertion | None
    problem: str = ""


def live_assertions(files: Iterable[AssertionFile], environ: Mapping[str, str]) -> list[Assertion]:
    """Return the assertions that check a live MCP server and are not skipped."""
    assertions = []
    for file in files:
        if file.assertion and not file.assertion.trajectory and not file.assertion.skip_reason(environ):
            assertions.append(file.assertion)
    return assertions


def may_grade_transcript(files: Iterable[AssertionFile], environ: Mapping[str, str]) -> bool:
    """Return whether any assertion file would check a transcript: one with `trajectory` rules that is not skipped.

    An invalid file counts too, because its rules are unknown.
    """
    for file in files:
        if file.assertion is None or (file.assertion.trajectory and not file.assertion.skip_reason(environ)):
            return True
    return False


def parse_timeout(text: str) -> float:
    """Convert an assertion file's `timeout`, such as "30s", to seconds. Raise `ValueError` if it has no unit.

    mcp-assert ignores a number without a unit, so there is no way to tell what its author meant.
    """
    try:
        if not text.strip()[-1:].isdecimal():
            return duration(text)
    except ValueError:
        pass
    raise ValueError(f"'timeout' must be a duration with a unit, such as 30s or 1m30s, not {text[:60]!r}.")


def load_files(paths: Iterable[str], base: Path) -> list[AssertionFile]:
    """Load the assertion files at these paths, which are relative to `base`.

    A folder is searched at any depth. A file that is named twice is loaded once. A path without any assertion file
    raises `UsageError`, but an invalid file is returned with its `problem`.
    """
    display_names: dict[str, str] = {}  # For each file, its path as the user would write it.
    for path in paths:
        start = os.path.join(base, path)
        for file in find_files(path, base):
            display_name = os.path.normpath(path + file.removeprefix(start))
            display_names.setdefault(os.path.normpath(file), display_name)

    def load(file: str) -> AssertionFile:
        return _load_file(Path(file), display_names[file])

    return map_on_cores(load, list(display_names), _MIN_FILES_PER_PROCESS)


def find_files(path: str, base: Path) -> list[str]:
    """Return the assertion files at `path`, which is relative to `base`. Raise `UsageError` if there are none."""
    start = os.path.join(base, path)
    if not os.path.exists(start):
        raise UsageError(f"{path}: there is no such assertion file or folder in {base}.")
    if not os.path.isdir(start):
        return [start]
    try:
        files = sorted(_search_folder(start))
    except OSError as error:
        raise UsageError(f"{error.filename}: cannot be searched for assertion files: {error.strerror}.") from None
    if not files:
        raise UsageError(f"{path}: this folder has no .yaml or .yml files, so there is nothing to check.")
    return files


def _search_folder(folder: str) -> list[str]:
    """Return the assertion files below a folder. Raise `UsageError` for a link that cannot be followed.

    If links give a folder several paths, its files are returned once, under the most direct path.
    """
    walk = Walk(Path(folder), "**", skip=_is_hidden, enter_runs=True)
    _refuse_links(folder, walk.dangling, "leads nowhere")
    _refuse_links(folder, walk.refused, "leads to a folder that Lanes does not search")
    real_folder = cache(os.path.realpath)
    files: dict[tuple[str, str], str] = {}
    for name in walk.files:
        if name.lower().endswith(SUFFIXES) and not _is_hidden(name):
            path = os.path.join(folder, name)
            parent, file_name = os.path.split(path)
            files.setdefault((real_folder(parent), file_name), path)
    return list(files.values())


def _refuse_links(folder: str, links: Iterable[str], problem: str) -> None:
    """Raise `UsageError` for the first of these links below `folder` that is not hidden."""
    for link in links:
        if not _is_hidden(link):
            path = os.path.join(folder, link)
            raise UsageError(f"{path}: this link {problem}, so assertion files may be missing. Correct or remove it.")


def _is_hidden(path: str) -> bool:
    """Return whether the name starts with a dot, as do `.git` and the side files of macOS and editors."""
    return os.path.basename(path).startswith(".")


def _load_file(path: Path, name: str) -> AssertionFile:
    try:
        return AssertionFile(name, convert(read_yaml(path, name), Assertion, "the file"))
    except UsageError as error:
        return AssertionFile(name, None, str(error))
