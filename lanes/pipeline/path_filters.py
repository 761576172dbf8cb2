"""Decides which lanes a pull request may leave out, because it changes none of the files in their `ci.paths`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lanes.config.load import Project
from lanes.config.tox_environments import find_environments
from lanes.errors import JobError, UsageError
from lanes.pipeline.layout import Layout
from lanes.system.git import ANY_OWNER, git, records
from lanes.system.working_tree import find_git_top

# A change to one of these can change what any lane does, so it starts all of them.
_PIPELINE_FILES = (".github/workflows/lanes.yml", ".teamcity/settings.kts")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def unchanged_lanes(project: Project, layout: Layout, base: str) -> list[str]:
    """Return the lanes whose `ci.paths` match no file that differs between `HEAD` and its merge base with `base`.

    If git cannot tell, no lane is unchanged. The lanes that measure coverage for one total are all run or all left out,
    because the total of only some could not be judged.
    """
    filtered = [lane for lane in layout.lanes if project.lanes[lane].ci.paths]
    top = find_git_top(project.root)
    if not (filtered and base and top) or (changed := _changed_files(top, base)) is None:
        return []
    config_files = {
        path.relative_to(top).as_posix() for path in _config_files(project, layout) if path.is_relative_to(top)
    }
    if not config_files.union(_PIPELINE_FILES).isdisjoint(changed):
        return []
    unchanged = [lane for lane in filtered if not matching_files(project.lanes[lane].ci.paths, changed)]
    if project.settings.coverage:
        measuring = {lane for job in layout.jobs.values() if job.measures_coverage for lane in job.planned_by}
        if not measuring.issubset(unchanged):
            return [lane for lane in unchanged if lane not in measuring]
    return unchanged


def _config_files(project: Project, layout: Layout) -> list[Path]:
    """Return the files that define the jobs: those of Lanes and Nox, and that of tox."""
    folders = {cell.definition.cwd for job in layout.jobs.values() for cell in job.cells if cell.definition.tox}
    tox_configs = filter(None, (find_environments(project.root / folder) for folder in folders))
    return [*project.files, *(config.path.resolve() for config in tox_configs)]


def check_patterns(project: Project, layout: Layout) -> None:
    """Raise `UsageError` for a pattern that matches no file, because a misspelt one would silently skip its lane."""
    filtered = [lane for lane in layout.lanes if project.lanes[lane].ci.paths]
    top = find_git_top(project.root)
    if not (filtered and top):
        return
    files = records(git(top, *ANY_OWNER, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
    for lane in filtered:
        for pattern in project.lanes[lane].ci.paths:
            if not (pattern.startswith("!") or any(map(_compile(pattern).fullmatch, files))):
                raise UsageError(
                    f"Lane {lane!r} has {pattern!r} in 'ci.paths', which matches no file. Correct it or remove it.\n"
                    f"The patterns start at the top of the repository, {top}."
                )
        if not matching_files(project.lanes[lane].ci.paths, files):
            raise UsageError(f"The 'ci.paths' of lane {lane!r} exclude every file, so no pull request would run it.")


def matching_files(patterns: Sequence[str], files: Iterable[str]) -> list[str]:
    """Return the files that the patterns select.

    As on GitHub, a pattern that starts with `!` excludes, and the last one that matches a file decides. A list that
    starts with an exclusion starts from all files.
    """
    rules = [(not pattern.startswith("!"), _compile(pattern.removeprefix("!"))) for pattern in reversed(patterns)]
    is_selected_by_default = patterns[0].startswith("!")
    selected = []
    for file in files:
        if next((includes for includes, regex in rules if regex.fullmatch(file)), is_selected_by_default):
            selected.append(file)
    return selected


def _compile(pattern: str) -> re.Pattern[str]:
    """Return the expression for the paths that a pattern matches. A folder that matches stands for its files."""
    pattern = pattern.removeprefix("./").strip("/")
    pieces = re.findall(r"\*\*/|\*\*|[*?]|\[\w(?:\w|-\w)*\]|.", pattern, re.DOTALL)
    regex = "".join(_WILDCARDS.get(piece) or (piece if len(piece) > 1 else re.escape(piece)) for piece in pieces)
    try:
        return re.compile(f"{regex}(?:/.*)?", re.DOTALL)
    except re.error as error:
        raise UsageError(f"{pattern!r} in 'ci.paths' is no pattern: {error.msg}.") from None


def _changed_files(top: Path, base: str) -> list[str] | None:
    """Return the files that `HEAD` has changed since it left `base`, under both names if one was renamed.

    Return None if the history does not show that, or if `HEAD` is itself a part of `base`.
    """
    try:
        start = git(top, *ANY_OWNER, "merge-base", "--end-of-options", base, "HEAD").strip()
        if start == git(top, *ANY_OWNER, "rev-parse", "HEAD").strip():
            return None
        options = ("-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        return records(git(top, *ANY_OWNER, "diff-tree", *options, start, "HEAD"))
    except JobError:
        return None
