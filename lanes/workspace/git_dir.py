"""Builds the `.git` folder of a project's copy, with the checkout's history, index and refs.

The checkout's `.git` is never copied as it is. Its config, hooks, logs and FETCH_HEAD may hold a token, and the `.git`
of a worktree or a submodule points at a folder that git would then write to. Objects are copied and not hard-linked, so
that no chmod or chown in the copy reaches the original.
"""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from lanes.system.git import git, records
from lanes.workspace.copy_files import copy_small_files

_REFS = ("refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace")
_OBJECTS = re.compile(r"[0-9a-f]{38,}|.+\.(pack|idx|promisor)")
_KEPT_SETTINGS = re.compile(
    r"core\.(autocrlf|eol|filemode|ignorecase|precomposeunicode|symlinks|sparsecheckout|sparsecheckoutcone)"
    r"|extensions\.(objectformat|partialclone)|user\.(name|email)"
    r"|remote\.[^:@]+\.(fetch|promisor|partialclonefilter)|branch\..+\.merge|submodule\.(.+\.)?active"
)
# The copied files keep their modification times, but have other inodes and, in a container, other owners. With these
# settings git compares only the time and the size (https://mail-archive.com/git@vger.kernel.org/msg16273.html),
# so `git diff-index` and `git describe --dirty` call a clean copy clean.
_ADDED_SETTINGS = (("core.checkstat", "minimal"), ("core.trustctime", "false"), ("core.untrackedcache", "false"))


def rebuild_history(source: Path, target: Path) -> None:
    """Create the `.git` folder `target`, with the commits, refs and index of the repository at `source`."""
    # In a linked worktree these differ: the first has the index, and the second has the objects.
    own_path, common_path = git(source, "rev-parse", "--git-dir", "--git-common-dir").splitlines()
    git_dir = source / own_path
    common_dir = source / common_path
    for name in ("objects/pack", "refs/heads", "refs/tags", "info", "hooks"):
        (target / name).mkdir(parents=True)
    _write(target / "config", _config_text(source))
    # The refs are copied before the objects, so that a commit made meanwhile cannot leave a ref without its object.
    _copy_refs(source, target)
    _copy_existing(common_dir, target, ["shallow", "info/exclude", "info/attributes"])
    shared_indexes = [path.name for path in git_dir.glob("sharedindex.*")]
    _copy_existing(git_dir, target, ["index", "info/sparse-checkout", *shared_indexes])
    for store in _object_stores(source, common_dir):
        for name in copy_small_files(store, target / "objects", list(_new_objects(store, target / "objects"))):
            shutil.copy2(store / name, target / "objects" / name)
    # The index's untracked cache, whose signature is UNTR, holds the path of the checkout.
    if (target / "index").exists() and b"UNTR" in (target / "index").read_bytes():
        git(target.parent, "update-index", "--no-untracked-cache")


def _copy_existing(source: Path, target: Path, names: list[str]) -> None:
    for name in names:
        if (source / name).exists():
            shutil.copy2(source / name, target / name)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(text))


def _copy_refs(source: Path, target: Path) -> None:
    """Write the branches, tags and `HEAD` of the working tree `source` into the `.git` folder `target`."""
    packed = []
    for line in git(source, "for-each-ref", "--format=%(objectname) %(refname) %(symref)", *_REFS).split("\n")[:-1]:
        commit, name, destination = line.split(" ")
        if destination:
            _write(target / name, f"ref: {destination}\n")
        else:
            packed.append(f"{commit} {name}\n")
    _write(target / "packed-refs", "".join(packed))
    branch = git(source, "symbolic-ref", "--quiet", "HEAD", ok=(0, 1))
    _write(target / "HEAD", f"ref: {branch}" if branch else git(source, "rev-parse", "HEAD"))


def _object_stores(source: Path, common_dir: Path) -> Iterator[Path]:
    """Yield the repository's object folder and those of its alternates.

    TeamCity's checkouts, like those of `git clone --reference`, borrow their objects from a mirror.
    """
    yield common_dir / "objects"
    if (common_dir / "objects/info/alternates").exists():
        for line in git(source, "-c", "core.quotepath=false", "count-objects", "--verbose").splitlines():
            if line.startswith("alternate: "):
                yield source / line.removeprefix("alternate: ")


def _new_objects(store: Path, target: Path) -> Iterator[str]:
    """Yield the object files in `store` that `target` lacks, and create their folders in `target`."""
    # The packs come last, because a repack that runs meanwhile moves loose objects into them.
    for folder in sorted(name for name in os.listdir(store) if len(name) == 2 or name == "pack"):
        (target / folder).mkdir(exist_ok=True)
        present = set(os.listdir(target / folder))
        for name in os.listdir(store / folder):
            if name not in present and _OBJECTS.fullmatch(name):
                yield f"{folder}/{name}"


def _config_text(source: Path) -> str:
    """Return the text of the copy's `.git/config`, with only the repository's settings that are on an allowlist.

    Any other setting might hold a credential or point at the original.
    """
    listed = records(git(source, "config", "--list", "-z", "--show-scope"))
    settings = list(_ADDED_SETTINGS)
    for scope, entry in zip(listed[::2], listed[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        if scope not in ("local", "worktree"):
            continue
        if not has_value:
            value = "true"  # Git reads a key without a value as true.
        if kept := _value_to_keep(key, value):
            settings.append((key, kept))
    extended = any(key.startswith("extensions.") for key, _ in settings)
    settings.append(("core.repositoryformatversion", "1" if extended else "0"))
    return "".join(_format_setting(key, value) for key, value in settings)


def _value_to_keep(key: str, value: str) -> str | None:
    """Return the value that a setting gets in the copy, or None if the setting is left out."""
    if re.fullmatch(r"remote\.[^:@]+\.url", key):
        return _public_url(value)
    if re.fullmatch(r"branch\..+\.remote", key):
        return value if re.fullmatch(r"[\w.-]+", value) else None  # `git push -u URL` puts a URL here.
    return value if _KEPT_SETTINGS.fullmatch(key) else None


def _public_url(url: str) -> str | None:
    """Return a remote's URL without its credentials, or None if it is not a network URL.

    A remote that is a local folder is dropped, because a push from the copy would write to that folder.
    """
    if match := re.fullmatch(r"(https?|git|ssh)://(?:(.*)@)?([^?#@]*).*", url):
        scheme, user, rest = match.groups()
        if user == "git":
            return f"{scheme}://git@{rest}"
        return f"{scheme}://{rest}"
    return url if re.fullmatch(r"(git@)?[\w.-]+:(?!//|:)[^@]+", url) else None


def _format_setting(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    header = f"{section} {_quoted(subsection)}" if subsection else section
    return f"[{header}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
