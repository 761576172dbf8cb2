"""Errors that users see, and the exit codes that go with them."""

from collections.abc import Iterable

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_INCONCLUSIVE = 3


class LanesError(Exception):
    """Its message gives the cause and the remedy, and is shown without a traceback."""

    exit_code = EXIT_FAILED


class UsageError(LanesError):
    """Bad usage, bad config or a failed preflight. No job has started."""

    exit_code = EXIT_USAGE


class JobError(LanesError):
    """The job has no trustworthy verdict. It ends as `error`, and the run goes on."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest valid one, else the choices."""
    import difflib
    from unicodedata import normalize

    names = {candidate.lower(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.lower()[:200], names, n=1):
        meant = names[nearest[0]]
        alike = meant != name and normalize("NFC", meant) == normalize("NFC", name)
        return f"Did you mean {meant!r}?" + (" Its accents are encoded differently, so copy it." if alike else "")
    if not names:
        return "There are none to choose from."
    shown = sorted(names.values())
    return f"Choose from: {', '.join(shown[:40])}{', ...' if len(shown) > 40 else ''}."
