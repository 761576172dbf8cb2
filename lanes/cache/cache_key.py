"""A job's cache key. It consists of named digests, so that a miss can say what has changed."""

from hashlib import sha256

import msgspec

# Each part, such as "files" or "variables", maps the name of each thing in it to a digest. A miss shows those names.
Parts = dict[str, dict[str, str]]


class Uncacheable(Exception):
    """The cache cannot tell what a job depends on, or cannot store or restore its pass. The message says why."""


class Key(msgspec.Struct):
    """A job's cache key: a named digest of each thing that the job depends on, and one digest over all of them."""

    parts: Parts
    digest: str


def make_key(parts: Parts) -> Key:
    """Return the key that consists of these parts. The order of the parts does not affect its digest."""
    parts = escape_names(parts)
    return Key(parts, sha256(msgspec.json.encode(parts, order="sorted")).hexdigest())


def escape_names(parts: Parts) -> Parts:
    """Return the parts with every unprintable name escaped. A file's name may hold bytes that JSON cannot."""
    escaped = {}
    for part, digests in parts.items():
        if not all(map(str.isprintable, digests)):
            digests = {_escape(name): digest for name, digest in digests.items()}
        escaped[_escape(part)] = digests
    return escaped


def _escape(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def describe_changes(old: Parts, new: Parts) -> list[str]:
    """Return a phrase for each difference, such as "src/app.py changed". Edits come first, and removals last."""
    changed = []
    added = []
    removed = []
    for part in new | old:
        before = old.get(part, {})
        after = new.get(part, {})
        if before == after:
            continue
        for name in sorted(before.keys() | after.keys()):
            if name not in before:
                added.append(f"{name} is new")
            elif name not in after:
                removed.append(f"{name} is gone")
            elif before[name] != after[name]:
                changed.append(f"{name} changed")
    return list(dict.fromkeys(changed + added + removed))
