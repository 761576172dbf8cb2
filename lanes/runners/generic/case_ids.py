"""Which id of an inventory a JUnit case belongs to."""

from collections.abc import Container, Iterator
from posixpath import join, normpath

from lanes.results import Case


def id_of(case: Case, ids: Container[str], cwd: str) -> str | None:
    """The most exact one: by its full name, else its class, else its file."""
    return next((name for name in names_of(case, cwd) if name in ids), None)


def names_of(case: Case, cwd: str) -> Iterator[str]:
    if case.classname:
        yield from (case.classname + separator + case.name for separator in (".", "::", " ", "#"))
        yield case.classname
        yield case.classname.partition("$")[0]  # the class around a nested one, on the JVM
    yield case.name
    for path in filter(None, (case.file, case.classname)):
        if path.startswith("/"):
            parts = normpath(path).split("/")
            yield from ("/".join(parts[start:]) for start in range(len(parts)))
        else:
            yield normpath(join(cwd, path))
            yield normpath(path)
