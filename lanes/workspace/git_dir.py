"""A `.git` folder built from nothing, with the checkout's history, index and refs.

The checkout's own is never copied whole: its config, hooks, logs and FETCH_HEAD may hold a token, and a worktree's or
a submodule's points at a folder that git would then write to. Objects are copied and not linked, so that no chmod or
chown in the copy reaches the original.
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
# The copy's files have their times but other inodes, and in a container other owners. With these, the index still
# fits them, so `git diff-index` and `git describe --dirty` call a clean copy clean.
_OWN_SETTINGS = (("core.checkstat", "minimal"), ("core.trustctime", "false"), ("core.untrackedcache", "false"))


def rebuild_history(source: Path, target: Path) -> None:
    own, shared = (source / line for line in git(source, "rev-parse", "--git-dir", "--git-common-dir").splitlines())
    for name in ("objects/pack", "refs/heads", "refs/tags", "info", "hooks"):
        (target / name).mkdir(parents=True)
    _write(target / "config", _config(source))
    # Refs first: the objects that they name then exist, whatever is committed meanwhile.
    _copy_refs(source, target)
    for folder, names in (
        (shared, ("shallow", "info/exclude", "info/attributes")),
        (own, ("index", "info/sparse-checkout", *(path.name for path in own.glob("sharedindex.*")))),
    ):
        for name in names:
            if (folder / name).exists():
                shutil.copy2(folder / name, target / name)
    for store in _object_stores(source, shared):
        for name in copy_small_files(store, target / "objects", list(_new_objects(store, target / "objects"))):
            shutil.copy2(store / name, target / "objects" / name)
    if (target / "index").exists() and b"UNTR" in (target / "index").read_bytes():
        git(target.parent, "update-index", "--no-untracked-cache")  # that cache names the checkout


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(text))


def _copy_refs(source: Path, target: Path) -> None:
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


def _object_stores(source: Path, shared: Path) -> Iterator[Path]:
    """TeamCity's checkouts, like `git clone --reference`, borrow their objects from a mirror."""
    yield shared / "objects"
    if (shared / "objects/info/alternates").exists():
        for line in git(source, "-c", "core.quotepath=false", "count-objects", "--verbose").splitlines():
            if line.startswith("alternate: "):
                yield source / line.removeprefix("alternate: ")


def _new_objects(store: Path, target: Path) -> Iterator[str]:
    # Packs last: a repack that runs meanwhile moves loose objects into them.
    for folder in sorted(name for name in os.listdir(store) if len(name) == 2 or name == "pack"):
        (target / folder).mkdir(exist_ok=True)
        present = set(os.listdir(target / folder))
        for name in os.listdir(store / folder):
            if name not in present and _OBJECTS.fullmatch(name):
                yield f"{folder}/{name}"


def _config(source: Path) -> str:
    listed = records(git(source, "config", "--list", "-z", "--show-scope"))
    settings = list(_OWN_SETTINGS)
    for scope, entry in zip(listed[::2], listed[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        if scope in ("local", "worktree") and (kept := _kept(key, value if has_value else "true")):
            settings.append((key, kept))
    extended = any(key.startswith("extensions.") for key, _ in settings)
    settings.append(("core.repositoryformatversion", "1" if extended else "0"))
    return "".join(_setting(key, value) for key, value in settings)


def _kept(key: str, value: str) -> str | None:
    if re.fullmatch(r"remote\.[^:@]+\.url", key):
        return _public_url(value)
    if re.fullmatch(r"branch\..+\.remote", key):
        return value if re.fullmatch(r"[\w.-]+", value) else None  # `git push -u URL` puts the URL here
    return value if _KEPT_SETTINGS.fullmatch(key) else None


def _public_url(url: str) -> str | None:
    """Without credentials. None for a folder on this machine, which a push from the copy would write to."""
    if match := re.fullmatch(r"(https?|git|ssh)://(?:(.*)@)?([^?#@]*).*", url):
        scheme, user, rest = match.groups()
        return f"{scheme}://{'git@' if user == 'git' else ''}{rest}"
    return url if re.fullmatch(r"(git@)?[\w.-]+:(?!//|:)[^@]+", url) else None


def _setting(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    header = f"{section} {_quoted(subsection)}" if subsection else section
    return f"[{header}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
