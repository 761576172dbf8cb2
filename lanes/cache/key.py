"""A job's cache key, in named parts, so that a miss can say what changed."""

from hashlib import sha256

import msgspec

# Each part, such as "files" or "variables", has a digest for each thing in it, named as a miss reports it.
Parts = dict[str, dict[str, str]]


class Key(msgspec.Struct):
    parts: Parts
    digest: str


def make_key(parts: Parts) -> Key:
    parts = printable(parts)
    return Key(parts, sha256(msgspec.json.encode(parts, order="sorted")).hexdigest())


def printable(parts: Parts) -> Parts:
    """Return the parts with escapes in the names that are not plain text, as that of a file need not be."""
    result = {}
    for part, digests in parts.items():
        if not "".join(digests).isprintable():
            digests = {_printable(name): digest for name, digest in digests.items()}
        result[_printable(part)] = digests
    return result


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def changes(old: Parts, new: Parts) -> list[str]:
    """Return a phrase for each difference, such as "src/app.py changed"."""
    changed, added, removed = [], [], []
    for part in {**new, **old}:
        before, after = old.get(part, {}), new.get(part, {})
        if before != after:
            changed += [f"{name} changed" for name in sorted(after) if before.get(name, after[name]) != after[name]]
            added += [f"{name} is new" for name in sorted(after.keys() - before.keys())]
            removed += [f"{name} is gone" for name in sorted(before.keys() - after.keys())]
    return list(dict.fromkeys(changed + added + removed))
