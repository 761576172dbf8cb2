"""Whether the declared secrets have arrived."""

import os
import re

from lanes.config.model.secret import IfMissing

# As TeamCity, GitHub Actions and Azure Pipelines write a value that they were meant to fill in.
_REFERENCE = r"(?s)%?credentialsJSON:.*|%(env|system|secure|vault)[.:].+%|\$\{\{.*\}\}|\$\([\w.]+\)"


def is_missing(name: str) -> bool:
    return not os.environ.get(name, "").strip()


def problem(name: str, if_missing: IfMissing) -> str:
    """Empty when there is none. It never quotes the value."""
    if re.fullmatch(_REFERENCE, os.environ.get(name, "").strip()):
        return "it is still a reference, which the CI server did not fill in. Check the secret's name and scope there."
    if if_missing == "fail" and is_missing(name):
        state = "empty" if name in os.environ else "not set"
        return f"it is {state}. Set it, or declare it with 'if_missing: skip'."
    return ""
