"""Adds the ignore rules that keep Lanes' logs and environments out of the project's sdist."""

import os
import re
import sys
from pathlib import Path

from lanes.errors import JobError
from lanes.preflight.build_backends import missing_rules
from lanes.preflight.ignore_patterns import STATE_FOLDER
from lanes.preflight.missing_rule import MissingRule
from lanes.run_dir import JOURNAL, is_run_folder


def add_ignore_rules(root: Path, out: Path | None, on_ci: bool, uses_state: bool = True) -> None:
    """Append the lines to `.gitignore` or `MANIFEST.in` that keep `.lanes/` and the `--out` folder out of an sdist.

    Each added line is reported on stderr, and so is each line that the user has to add by hand.

    `uses_state` is false for a command that writes only to `out`, such as a merge of plain JUnit files.

    On CI this only reports the missing rules, because a changed checkout would change the version that a build takes
    from git.
    """
    root = root.resolve()
    folders = [root / STATE_FOLDER] if uses_state else []
    if out and not out.resolve().is_relative_to(root / STATE_FOLDER) and _can_be_run_folder(out):
        folders.append(out.resolve())
    for folder in folders:
        for rule in missing_rules(root, folder):
            packed = f"{rule.backend} would pack {os.path.relpath(folder, root)}/, with its logs, into an sdist"
            file = os.path.relpath(rule.file, root)
            if not on_ci and rule.can_append and _append(rule):
                message = f"Added `{rule.line}` to {file}, because {packed}. Commit that change."
            else:
                message = f"{packed}, and a job that builds one is an error. {rule.instruction(root)}."
            print(f"lanes: {message}", file=sys.stderr, flush=True)


def differs_only_by_added_rules(top: Path, name: str) -> bool:
    """Return whether the tracked file `name` is as committed, apart from rules that `add_ignore_rules` appends.

    Each shard adds the rule for its own `--out` folder, which must not keep the shards from being merged.
    """
    file = top / name
    if file.name not in (".gitignore", "MANIFEST.in"):
        return False
    from lanes.system.git import ANY_OWNER, git

    try:
        committed = git(top, *ANY_OWNER, "cat-file", "blob", f"HEAD:{name}").splitlines()
        current = os.fsdecode(file.read_bytes()).splitlines()
    except (JobError, OSError):
        return False
    if current[: len(committed)] != committed:
        return False
    return all(_is_added_rule(line, file.parent) for line in current[len(committed) :])


def _is_added_rule(line: str, project: Path) -> bool:
    """Return whether `add_ignore_rules` could have written this line, for `.lanes/` or for a run folder."""
    if line in (f"{STATE_FOLDER}/", f"prune {STATE_FOLDER}"):
        return True
    rule = re.fullmatch(r"/([^*]+)/|prune ([^*]+)", line)
    return rule is not None and _can_be_run_folder(project / (rule[1] or rule[2]))


def _can_be_run_folder(out: Path) -> bool:
    """Return whether the folder is missing, is empty, or holds a run.

    Any other folder, as in a mistaken `--out src`, is refused later and must not be added to an ignore file first.
    """
    try:
        names = os.listdir(out)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return not names or JOURNAL in names or is_run_folder(out)


def _append(rule: MissingRule) -> bool:
    """Append the rule's line, with the file's own line endings. Return False if the file is left unchanged."""
    if rule.file.is_symlink():  # Other projects may share the link's target.
        return False
    try:
        copied = rule.inherited.read_bytes() if rule.inherited else b""
        before = rule.file.read_bytes() if rule.file.exists() else copied
        if b"\0" in before:  # The file is in UTF-16, which no backend reads.
            return False
        line_end = b"\r\n" if b"\r\n" in before else b"\n"
        separator = line_end if before and not before.endswith(b"\n") else b""
        with rule.file.open("ab") as file:
            file.write(copied + separator + os.fsencode(rule.line) + line_end)
    except OSError:
        return False
    return True
