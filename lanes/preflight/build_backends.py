"""Tells whether a project's build backend would pack a folder of Lanes into an sdist, and which rule prevents that.

| Backend | Packs `.lanes/` | Packs an `--out` folder | Reads |
|---|---|---|---|
| hatchling | yes | yes | only the nearest `.gitignore` at or above the project, so not the one in `.lanes/` |
| setuptools | if `MANIFEST.in` has a wide pattern | the same | `MANIFEST.in` |
| scikit-build-core, maturin | no | yes | the project's `.gitignore`, and those below it |

flit, pdm-backend, poetry-core and uv_build pack only what the project names, and setuptools-scm only tracked files.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct

STATE = ".lanes"


class MissingRule(Struct, frozen=True):
    """`backend` would pack `folder`, unless `line` is added to `file`."""

    backend: str
    folder: Path
    file: Path
    line: str
    can_append: bool = True  # if not, the user has to find the place for the line
    inherited: Path | None = None  # an ignore file that a new `file` would hide, so that its rules must be copied
    place: str = ""  # where the line belongs, in a TOML file
    explanation: str = ""  # why a line in .gitignore would not do

    def instruction(self, start: Path) -> str:
        """Return a sentence, without its full stop, that tells the user what to add. Its path begins at `start`."""
        place = f"{self.place} in " if self.place else ""
        explanation = f", because {self.explanation}" if self.explanation else ""
        return f"Add `{self.line}` to {place}{os.path.relpath(self.file, start)}{explanation}"


def missing_rules(root: Path, folder: Path) -> Iterator[MissingRule]:
    """Yield a rule for each Python project that would pack `folder`, in the repository of the Lanes project `root`."""
    top = next((parent for parent in (root, *root.parents) if os.path.exists(parent / ".git")), root)
    in_git = os.path.exists(top / ".git")
    for project in folder.parents:
        if not project.is_relative_to(top):
            return
        pyproject, manifest = _read(project / "pyproject.toml"), _read(project / "MANIFEST.in")
        rule = None
        if _builds_with(pyproject, "hatchling"):
            rule = _hatchling_rule(project, top, folder, pyproject)
            if for_artifacts := _hatchling_artifacts_rule(project, folder, pyproject):
                yield for_artifacts
        elif _builds_with(pyproject, "scikit_build_core"):
            rule = _gitignore_rule("scikit-build-core", project, folder)
        elif _builds_with(pyproject, "maturin"):
            rule = _gitignore_rule("maturin", project, folder) if in_git else _cargo_rule(project, folder)
        elif manifest and ("build-backend" not in pyproject or _builds_with(pyproject, "setuptools")):
            rule = _setuptools_rule(project, folder, manifest)
        if rule:
            yield rule


def _builds_with(pyproject: str, backend: str) -> bool:
    """Search the text, because importing a TOML parser would slow the start of every run."""
    if "backend-path" in pyproject:  # a backend in the project's own tree wraps the one that it requires
        return bool(re.search(rf"""["']{backend.replace("_", "[-_]")}""", pyproject))
    settings = (line.partition("#")[0].partition("build-backend")[2] for line in pyproject.splitlines())
    return any(setting.lstrip("\"' \t=").startswith(backend) for setting in settings)


def _hatchling_rule(project: Path, top: Path, folder: Path, pyproject: str) -> MissingRule | None:
    """See https://hatch.pypa.io/latest/config/build/#file-selection."""
    parts = folder.relative_to(project).parts
    ignore_file = _nearest_gitignore(project)
    lines = _read(ignore_file).splitlines() if ignore_file else []
    is_ignored = _is_ignored(parts, lines)
    if is_ignored and "ignore-vcs" not in pyproject and not _hatchling_drops(lines, project):
        return None
    settings = _hatchling_sdist_settings(pyproject)
    if settings is None or not _hatchling_selects(parts, settings):
        return None
    line = _gitignore_line(parts)
    if settings.get("ignore-vcs") or _hatchling_drops(lines, project):
        cause = "`ignore-vcs` is set" if settings.get("ignore-vcs") else f"one of its rules matches {project}"
        return MissingRule(
            "hatchling",
            folder,
            project / "pyproject.toml",
            f'exclude = ["{line}"]',
            can_append=False,
            place="[tool.hatch.build.targets.sdist]",
            explanation=f"hatchling does not use .gitignore when {cause}",
        )
    if is_ignored:
        return None
    is_safe = not _hatchling_drops([line], project)
    if ignore_file is None or not ignore_file.is_relative_to(top):
        return MissingRule("hatchling", folder, project / ".gitignore", line, is_safe, inherited=ignore_file)
    # In a .gitignore above the project, git reads the line from that folder, and hatchling from the project's.
    if ignore_file.parent != project and line.startswith("/") and ignore_file.parent.joinpath(*parts).exists():
        is_safe = False
    return MissingRule("hatchling", folder, ignore_file, line, is_safe)


def _hatchling_artifacts_rule(project: Path, folder: Path, pyproject: str) -> MissingRule | None:
    """hatchling packs what its `artifacts` match, whatever `.gitignore`, `include` and `exclude` say."""
    settings = _hatchling_sdist_settings(pyproject) if "artifacts" in pyproject else None
    parts = folder.relative_to(project).parts
    if settings is None or not _hatchling_selects(parts, settings | {"include": [], "exclude": []}):
        return None
    is_packed = False
    for pattern in settings["artifacts"]:
        if pattern.startswith("!"):
            is_packed = is_packed and not _is_ignored(parts, [pattern[1:]])
        elif _hatchling_may_match(pattern, parts):
            is_packed = True
    if not is_packed:
        return None
    path = _escape("/".join(parts))
    return MissingRule(
        "hatchling",
        folder,
        project / "pyproject.toml",
        f'"!/{path}/**"',
        can_append=False,
        place="the end of hatchling's `artifacts`",
        explanation="those patterns override .gitignore",
    )


def _hatchling_drops(lines: Sequence[str], project: Path) -> bool:
    """hatchling drops all rules if one matches the project's absolute path, as `lib/` does for /var/lib/app.

    See `load_vcs_exclusion_patterns` in hatchling/builders/config.py.
    """
    for_files = [line for line in lines if not line.rstrip().endswith(("/", "/*", "/**"))]
    return _is_ignored(project.parts[1:-1], lines) or _is_ignored(project.parts[1:], for_files)


def _nearest_gitignore(project: Path) -> Path | None:
    for folder in (project, *project.parents):
        if os.path.isfile(folder / ".gitignore"):
            return folder / ".gitignore"
        if os.path.exists(folder / ".git"):
            break
    return None


def _hatchling_sdist_settings(pyproject: str) -> dict[str, Any] | None:
    """Return None for a file that hatchling could not read either."""
    import tomllib

    with suppress(tomllib.TOMLDecodeError, AttributeError, TypeError):
        build = tomllib.loads(pyproject).get("tool", {}).get("hatch", {}).get("build", {})
        settings: dict[str, Any] = build | build.get("targets", {}).get("sdist", {})
        for key in ("include", "exclude", "only-include", "packages", "artifacts"):
            settings[key] = [pattern.strip() for pattern in settings.get(key, ())]
        return settings
    return None


def _hatchling_selects(parts: Sequence[str], settings: dict[str, Any]) -> bool:
    if _is_ignored(parts, settings["exclude"]):
        return False
    if paths := settings["only-include"] or settings["packages"]:
        return any(Path(*parts).is_relative_to(path.strip("/")) for path in paths)
    return not settings["include"] or any(_hatchling_may_match(pattern, parts) for pattern in settings["include"])


def _hatchling_may_match(pattern: str, parts: Sequence[str]) -> bool:
    # A pattern with no slash before its end matches at any depth, so `tests` selects files of an environment too.
    return "/" not in pattern.rstrip("/") or _may_reach(pattern.lstrip("/"), parts)


def _gitignore_rule(backend: str, project: Path, folder: Path) -> MissingRule | None:
    parts = folder.relative_to(project).parts
    if folder.name == STATE or _is_ignored(parts, _read(project / ".gitignore").splitlines()):
        return None
    return MissingRule(backend, folder, project / ".gitignore", _gitignore_line(parts))


def _cargo_rule(project: Path, folder: Path) -> MissingRule | None:
    """Outside git, Cargo reads no `.gitignore` and leaves out only hidden folders."""
    parts = folder.relative_to(project).parts
    line = _gitignore_line(parts)
    if any(part.startswith(".") for part in parts) or line in _read(project / "Cargo.toml"):
        return None
    setting = f'exclude = ["{line}"]'
    return MissingRule("maturin", folder, project / "Cargo.toml", setting, can_append=False, place="[package]")


def _gitignore_line(parts: Sequence[str]) -> str:
    return f"{STATE}/" if parts[-1] == STATE else f"/{_escape('/'.join(parts))}/"


def _is_ignored(parts: Sequence[str], lines: Iterable[str]) -> bool:
    """Apply the lines of a `.gitignore` to a folder. A form that is not understood only costs a redundant rule."""
    ignored = False
    for line in lines:
        pattern = line.rstrip().removeprefix("!")
        if not pattern or line.startswith("#"):
            continue
        anywhere = pattern.startswith("**/") or "/" not in pattern.rstrip("/")
        pattern = pattern.removeprefix("**/").removesuffix("/**").removesuffix("/*")
        names = pattern.strip("/").split("/")
        starts = range(len(parts)) if anywhere else [0]
        if any(len(names) <= len(parts) - start and all(map(_matches, parts[start:], names)) for start in starts):
            ignored = not line.startswith("!")
    return ignored


def _setuptools_rule(project: Path, folder: Path, manifest: str) -> MissingRule | None:
    """See https://setuptools.pypa.io/en/latest/userguide/miscellaneous.html#using-manifest-in."""
    parts = folder.relative_to(project).parts
    is_packed = False
    for line in manifest.splitlines():
        match line.partition("#")[0].split():
            case ["global-include", _, *_]:
                is_packed = True
            case ["graft" | "recursive-include", pattern, *_] if _may_reach(pattern, parts):
                is_packed = True
            case ["prune", pattern] | ["recursive-exclude", pattern, "*"] if _is_ignored(parts, [f"/{pattern}"]):
                is_packed = False
    if not is_packed:
        return None
    # MANIFEST.in has no quoting, so a wildcard stands in for a space or a comment sign.
    pattern = re.sub(r"[\s#]", "?", _escape("/".join(parts)))
    return MissingRule("setuptools", folder, project / "MANIFEST.in", f"prune {pattern}")


def _may_reach(pattern: str, parts: Sequence[str]) -> bool:
    """Tell whether a pattern that starts at the project may match the folder, a folder above it or a file in it."""
    names = [name for name in pattern.split("/") if name not in ("", ".")]
    fixed = names[: names.index("**")] if "**" in names else names
    return all(map(_matches, parts, fixed))


def _matches(name: str, pattern: str) -> bool:
    """Compile a pattern only if it may match: a usual `.gitignore` has dozens with wildcards."""
    if "[" in pattern:
        return name.startswith(re.split(r"[*?\[]", pattern)[0]) and fnmatchcase(name, pattern)
    return all(piece in name for piece in pattern.replace("?", "*").split("*")) and fnmatchcase(name, pattern)


def _escape(path: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", re.sub(r"[\\\n\r]", "\0", path)).replace("\0", "?")


def _read(path: Path) -> str:
    """A byte order mark stays, because hatchling takes it for a part of the first rule."""
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except OSError:
        return ""
