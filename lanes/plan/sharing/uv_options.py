"""Picks out the options of `uv run` and `uv sync` that affect the project's virtual environment."""

from collections import deque

from lanes.plan.sharing.shell_words import Words

# These have no effect on what the project's environment holds. The flags take no value, and the options take one.
_NEUTRAL_FLAGS = frozenset(
    {
        "--",
        "-q",
        "--quiet",
        "-v",
        "--verbose",
        "--frozen",
        "--locked",
        "--offline",
        "--no-sync",
        "--no-progress",
        "--dev",
    }
)
_NEUTRAL_OPTIONS = frozenset({"--with", "-w", "--with-requirements", "--env-file", "--color", "--cache-dir"})
# Any other option is assumed to take a value, unless it starts with one of these.
_VALUELESS_PREFIXES = ("--all-", "--no-dev", "--only-dev", "--no-default", "--no-editable", "--exact", "--inexact")


def environment_options(arguments: Words) -> Words:
    """Return the uv options that may change the virtual environment, with their values. `-p` becomes `--python`.

    `arguments` are uv's arguments without the word `run` or `sync`. Reading stops at the command that uv runs. A
    variable with an unknown value counts as an option, because it might hold one.
    """
    pending: deque[str] = deque()
    for word in arguments:
        if word.startswith("--"):
            pending.extend(word.split("=", 1))
        else:
            pending.append(word)

    options: list[str] = []
    while pending and pending[0].startswith(("-", "$")):
        option = pending.popleft()
        if option in _NEUTRAL_OPTIONS:
            if pending:
                pending.popleft()
        elif option.startswith("-p") and option != "-p":  # The value is attached, as in -p3.12.
            options += ["--python", option.removeprefix("-p")]
        elif option not in _NEUTRAL_FLAGS:
            options.append("--python" if option == "-p" else option)
            takes_value = option.startswith("-") and not option.startswith(_VALUELESS_PREFIXES)
            if takes_value and pending and not pending[0].startswith("-"):
                options.append(pending.popleft())
    if options and options[0] == "-m":  # In `uv run -m pytest -x`, the module is the command.
        return ()
    return tuple(options)
