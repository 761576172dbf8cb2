"""Defines the errors that users see, and the exit codes that go with them."""

from collections.abc import Iterable

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_INCONCLUSIVE = 3

_MAX_CHOICES_SHOWN = 40
_MAX_COMPARED_LENGTH = 200  # `difflib` is slow on long texts.


class LanesError(Exception):
    """An expected error, which is shown without a traceback. Its message gives the cause and the remedy."""

    exit_code = EXIT_FAILED


class UsageError(LanesError):
    """The command line or the config is invalid, or the preflight has failed. No job has started."""

    exit_code = EXIT_USAGE


class NothingFailed(LanesError):
    """`--failed` has nothing to run, because the last run was green. The command ends successfully."""

    exit_code = 0


class JobError(LanesError):
    """An error that makes one job's result untrustworthy. That job ends as `error`, and the run goes on."""


class Interruption(BaseException):
    """Lanes itself is cutting the running code short, so the code in which this is raised is not to blame."""


class Terminated(Interruption, SystemExit):
    """SIGTERM or SIGHUP has arrived outside a run."""


def suggest(name: str, known: Iterable[str], always_list: bool = False) -> str:
    """Return a sentence to show after an unknown name. It offers the closest known name, or else lists the choices.

    With `always_list`, the choices follow the closest name too.
    """
    import difflib
    from unicodedata import normalize

    by_lowercase = {candidate.lower(): candidate for candidate in known}
    if not by_lowercase:
        return "There are none to choose from."
    choices = sorted(by_lowercase.values())
    if len(choices) > _MAX_CHOICES_SHOWN:
        choices = [*choices[:_MAX_CHOICES_SHOWN], "..."]
    listing = f"Choose from: {', '.join(choices)}."
    matches = difflib.get_close_matches(name.lower()[:_MAX_COMPARED_LENGTH], by_lowercase, n=1)
    if not matches:
        return listing
    closest = by_lowercase[matches[0]]
    hint = f"Did you mean {closest!r}?"
    if closest != name and normalize("NFC", closest) == normalize("NFC", name):
        hint += " Its accents are encoded differently, so copy it."
    return f"{hint} {listing}" if always_list else hint
