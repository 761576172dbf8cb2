"""Checks that the environment variable of a declared secret holds a real value."""

import os
import re

from lanes.config.model.secret import IfMissing

# The placeholder that TeamCity, GitHub Actions or Azure Pipelines leaves in a variable when it cannot find the secret.
_UNRESOLVED_REFERENCE = r"(?s)%?credentialsJSON:.*|%(env|system|secure|vault)[.:].+%|\$\{\{.*\}\}|\$\([\w.]+\)"


def is_missing(name: str) -> bool:
    """Return whether the environment variable is unset or blank."""
    return not os.environ.get(name, "").strip()


def problem(name: str, if_missing: IfMissing) -> str:
    """Return a message that says why the secret cannot be used, or "" if nothing is wrong.

    A missing secret is a problem only with `if_missing: fail`. The message never includes the secret's value.
    """
    if re.fullmatch(_UNRESOLVED_REFERENCE, os.environ.get(name, "").strip()):
        return "it is still a reference, which the CI server did not fill in. Check the secret's name and scope there."
    if if_missing == "fail" and is_missing(name):
        state = "empty" if name in os.environ else "not set"
        return f"it is {state}. Set it, or declare it with 'if_missing: skip'."
    return ""
