"""Inherited variables that would change what a job runs, or where."""

# Nox reads these as if they were flags, and would silently run fewer or other variants.
NOX_SELECTORS = frozenset({"NOXSESSION", "NOXPYTHON", "NOXEXTRAPYTHON", "NOXFORCEPYTHON", "NOX_PARALLEL"})

# Set by git for its hooks, and by CI servers to carry a token.
_GIT = frozenset(
    f"GIT_{name}"
    for name in (
        "CONFIG_PARAMETERS",
        "CONFIG_COUNT",
        "DIR",
        "INDEX_FILE",
        "WORK_TREE",
        "COMMON_DIR",
        "OBJECT_DIRECTORY",
        "PREFIX",
    )
)
_PREFIXES = ("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_", "LANES_")


def is_inherited(name: str) -> bool:
    return not (name in _GIT or name in NOX_SELECTORS or name.startswith(_PREFIXES))


def is_on(value: str | None) -> bool:
    return (value or "").strip().lower() not in ("", "0", "false", "no", "off")
