"""Matches a reported test case to the id under which the suite's inventory lists it."""

from collections.abc import Container, Iterator
from posixpath import join, normpath

from lanes.results import Case


def find_id(case: Case, ids: Container[str], cwd: str) -> str | None:
    """Return the id among `ids` that describes the case most exactly, or None if the case belongs to none."""
    for candidate in possible_ids(case, cwd):
        if candidate in ids:
            return candidate
    return None


def possible_ids(case: Case, cwd: str) -> Iterator[str]:
    """Yield the ids that an inventory could use for the case, from the most exact one to the least.

    The order is: the id that its runner gave it, its full name, its class, its bare name, and its file.
    """
    if case.id:
        yield case.id
    if case.classname:
        for separator in (".", "::", " ", "#"):
            yield case.classname + separator + case.name
        yield case.classname
        yield case.classname.partition("$")[0]  # On the JVM, this is the class around a nested one.
    yield case.name
    for path in filter(None, (case.file, case.classname)):
        if path.startswith("/"):
            parts = normpath(path).split("/")
            for start in range(len(parts)):
                yield "/".join(parts[start:])
        else:
            yield normpath(join(cwd, path))
            yield normpath(path)
