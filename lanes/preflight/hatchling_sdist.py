"""Predicts whether hatchling would pack a folder into an sdist, and finds the rules that prevent that.

hatchling's rules are described at https://hatch.pypa.io/latest/config/build/#file-selection. In this module, `parts`
holds the components of the folder's path from the project's folder.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lanes.preflight.ignore_patterns import gitignore_line, is_ignored, literal_pattern, may_reach, read_or_empty
from lanes.preflight.missing_rule import MissingRule


def missing_hatchling_rules(project: Path, repository: Path, folder: Path, pyproject: str) -> Iterator[MissingRule]:
    """Yield the lines that the project must add so that hatchling leaves `folder` out of its sdist.

    `pyproject` is the text of the project's pyproject.toml.
    """
    if rule := _missing_artifacts_rule(project, folder, pyproject):
        yield rule
    if rule := _missing_exclusion_rule(project, repository, folder, pyproject):
        yield rule


def _missing_exclusion_rule(project: Path, repository: Path, folder: Path, pyproject: str) -> MissingRule | None:
    """Return the missing line for `.gitignore`, or for hatchling's `exclude` if it would not use `.gitignore`."""
    parts = folder.relative_to(project).parts
    ignore_file = _nearest_gitignore(project)
    ignore_lines = read_or_empty(ignore_file).splitlines() if ignore_file else []
    is_in_gitignore = is_ignored(parts, ignore_lines)
    if is_in_gitignore and "ignore-vcs" not in pyproject and not _discards_gitignore(ignore_lines, project):
        return None  # This is the usual case, and it is decided without the slow import of a TOML parser.
    settings = _sdist_settings(pyproject)
    if settings is None or not _selects(parts, settings):
        return None
    if settings.get("ignore-vcs"):
        return _exclude_rule(project, folder, "`ignore-vcs` is set")
    if _discards_gitignore(ignore_lines, project):
        return _exclude_rule(project, folder, f"one of its rules matches {project}")
    if is_in_gitignore:
        return None

    line = gitignore_line(parts)
    can_append = not _discards_gitignore([line], project)
    if ignore_file is None or not ignore_file.is_relative_to(repository):
        return MissingRule("hatchling", folder, project / ".gitignore", line, can_append, inherited=ignore_file)
    # If the .gitignore is above the project, git reads the line from the file's folder, but hatchling reads it from
    # the project's. The line must not make git ignore an unrelated folder there.
    if ignore_file.parent != project and line.startswith("/") and ignore_file.parent.joinpath(*parts).exists():
        can_append = False
    return MissingRule("hatchling", folder, ignore_file, line, can_append)


def _exclude_rule(project: Path, folder: Path, cause: str) -> MissingRule:
    """Return the rule for hatchling's `exclude` setting. `cause` says why hatchling does not use `.gitignore`."""
    line = gitignore_line(folder.relative_to(project).parts)
    return MissingRule(
        "hatchling",
        folder,
        project / "pyproject.toml",
        f'exclude = ["{line}"]',
        can_append=False,
        place="[tool.hatch.build.targets.sdist]",
        explanation=f"hatchling does not use .gitignore when {cause}",
    )


def _missing_artifacts_rule(project: Path, folder: Path, pyproject: str) -> MissingRule | None:
    """Return the `!` pattern to add to hatchling's `artifacts` setting, if that setting may match a file in `folder`.

    hatchling packs whatever `artifacts` matches, regardless of `.gitignore`, `include` and `exclude`.
    """
    if "artifacts" not in pyproject:
        return None
    settings = _sdist_settings(pyproject)
    parts = folder.relative_to(project).parts
    if settings is None or not _selects(parts, settings | {"include": [], "exclude": []}):
        return None
    is_packed = False
    for pattern in settings["artifacts"]:
        if pattern.startswith("!"):
            if is_ignored(parts, [pattern[1:]]):
                is_packed = False
        elif _may_match(pattern, parts):
            is_packed = True
    if not is_packed:
        return None
    return MissingRule(
        "hatchling",
        folder,
        project / "pyproject.toml",
        f'"!/{literal_pattern(parts)}/**"',
        can_append=False,
        place="the end of hatchling's `artifacts`",
        explanation="those patterns override .gitignore",
    )


def _discards_gitignore(lines: Sequence[str], project: Path) -> bool:
    """Return whether hatchling would discard all of these `.gitignore` lines.

    hatchling does that if one line matches the project's own absolute path, as `lib/` does for /var/lib/app. See
    `load_vcs_exclusion_patterns` in
    https://github.com/pypa/hatch/blob/master/backend/src/hatchling/builders/config.py.
    """
    # hatchling matches the path as if it named a file, so a pattern for folders can match only a parent folder.
    file_patterns = [line for line in lines if not line.rstrip().endswith(("/", "/*", "/**"))]
    return is_ignored(project.parts[1:-1], lines) or is_ignored(project.parts[1:], file_patterns)


def _nearest_gitignore(project: Path) -> Path | None:
    """Return the only `.gitignore` that hatchling reads: the nearest at or above the project, within the repository."""
    for folder in (project, *project.parents):
        if os.path.isfile(folder / ".gitignore"):
            return folder / ".gitignore"
        if os.path.exists(folder / ".git"):
            break
    return None


def _sdist_settings(pyproject: str) -> dict[str, Any] | None:
    """Return hatchling's build settings for the sdist, or None if hatchling could not read them either."""
    import tomllib

    try:
        build = tomllib.loads(pyproject).get("tool", {}).get("hatch", {}).get("build", {})
        settings: dict[str, Any] = build | build.get("targets", {}).get("sdist", {})
        for key in ("include", "exclude", "only-include", "packages", "artifacts"):
            settings[key] = [pattern.strip() for pattern in settings.get(key, ())]
    except (tomllib.TOMLDecodeError, AttributeError, TypeError):
        return None
    return settings


def _selects(parts: Sequence[str], settings: dict[str, Any]) -> bool:
    """Return whether hatchling's `include`, `exclude` and similar settings may put a file of the folder in the sdist.

    This does not consider `.gitignore`.
    """
    if is_ignored(parts, settings["exclude"]):
        return False
    if only_paths := settings["only-include"] or settings["packages"]:
        return any(Path(*parts).is_relative_to(path.strip("/")) for path in only_paths)
    if not settings["include"]:
        return True
    return any(_may_match(pattern, parts) for pattern in settings["include"])


def _may_match(pattern: str, parts: Sequence[str]) -> bool:
    """Return whether a pattern of `include` or `artifacts` may match a file in the folder."""
    # A pattern with no slash before its end matches at any depth. `tests` therefore selects files of a virtual
    # environment in the folder too.
    return "/" not in pattern.rstrip("/") or may_reach(pattern.lstrip("/"), parts)
