"""Finds the files that a glob matches. Every path glob in the config goes through this module.

`*`, `?` and `[...]` match within a name, and `**` across folders. A folder that matches stands for its files. Hidden
files count.

Links are followed as the job's own tools follow them, whether a glob names the link or a wildcard meets it. A file has
each name that leads to it, so a caller that counts files compares their real paths. Three rules bound a walk:

- A folder is not entered from inside itself, and one glob follows each link once.
- Wildcards stay out of `.git`, `.lanes` and run folders, also by way of a link.
- `**` does not follow a link to a folder above the root, such as `/`.

`require` also demands that every glob in a list matches at least one file. The search itself is in `lanes.glob_walk`.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from lanes.errors import JobError
from lanes.glob_walk import HOST, Entries, FileSystem, SharedWalk, Walk, is_literal, matches_any


def matches(root: Path, patterns: Iterable[str], within: Path | None = None, file_system: FileSystem = HOST) -> Entries:
    """Return the files that match any of the patterns, sorted by their path from `root`.

    With `within`, no wildcard follows a link out of that folder. Such a link, or a dangling one, is returned as itself.
    """
    files: Entries = {}
    patterns = list(patterns)
    shared = [pattern for pattern in patterns if SharedWalk.accepts(pattern)]
    if len(shared) > 1:
        patterns = [pattern for pattern in patterns if not SharedWalk.accepts(pattern)]
        walk = SharedWalk(root, shared, file_system)
        files.update(walk.files)
        if walk.links:  # Whether a link is followed depends on the glob, so each goes back for those.
            finished = walk.folders_without_links()
            for pattern in shared:
                files.update(Walk(root, pattern, within=within, without=finished, file_system=file_system).files)
    for pattern in patterns:
        files.update(Walk(root, pattern, within=within, file_system=file_system).files)
    return dict(sorted(files.items()))


def unmatched(patterns: Iterable[str], paths: Iterable[str]) -> list[str]:
    """Return the patterns that match none of these relative paths of files. No folder is read."""
    names_by_folder: dict[str, list[str]] = {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        names_by_folder.setdefault(folder, []).append(name)
    return [pattern for pattern in dict.fromkeys(patterns) if not matches_any(pattern, names_by_folder)]


def require(root: Path, patterns: Iterable[str], key: str, within: Path | None = None) -> Entries:
    """Return the files that match any of the patterns, like `matches`, but raise `JobError` if some may be missing.

    That is the case if a pattern matches nothing, or meets a dangling link or a link that leads out of `within`. `key`
    names the setting for the message, as in "'files'".
    """
    files: Entries = {}
    for pattern in patterns:
        try:
            walk = Walk(root, pattern, within=within)
        except OSError as error:
            raise JobError(
                f"the glob {pattern!r} in {key} cannot be searched: {error.strerror}: {error.filename}"
            ) from None
        if walk.dangling:
            link = min(walk.dangling)
            raise JobError(
                f"the glob {pattern!r} in {key} meets {link}, a link to {os.readlink(root / link)} that leads nowhere. "
                "Restore its target, remove the link, or narrow the glob."
            )
        for link in walk.refused:
            if within and not (root / link).resolve().is_relative_to(within):
                raise JobError(f"the glob {pattern!r} in {key} meets {link}, a link out of {within}. Leave it out.")
        if not walk.files:
            raise JobError(f"{describe_no_match(root, pattern, key)} Correct it or remove it.")
        files.update(walk.files)
    return dict(sorted(files.items()))


def describe_no_match(root: Path, pattern: str, key: str) -> str:
    """Return a sentence that says that the glob matches no file, and names the likely typo."""
    from difflib import get_close_matches

    sentence = f"the glob {pattern!r} in {key} matches no file"
    folder = ""
    for part in pattern.split("/"):
        if not is_literal(part):
            break
        if not os.path.lexists(root / folder / part):
            try:
                similar = get_close_matches(part, os.listdir(root / folder), n=1)
            except OSError:
                similar = []
            hint = ""
            if similar:
                hint = f", but there is {folder}{similar[0]}"
            return f"{sentence}: there is no {folder}{part}{hint}."
        folder += f"{part}/"
    return f"{sentence}."


def files_below(folder: Path) -> Entries:
    """Return all files and links below a folder, sorted by their path from there.

    Unlike a glob, this follows no link and leaves nothing out.
    """
    files: Entries = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        for name, entry in (HOST.entries(os.path.join(folder, prefix)) or {}).items():
            if entry.is_dir(follow_symlinks=False):
                pending.append(f"{prefix}{name}/")
            else:
                files[prefix + name] = entry
    return dict(sorted(files.items()))
