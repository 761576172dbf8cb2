"""Names trajectory rules for reports."""

from collections import Counter
from collections.abc import Sequence

from lanes.trajectory.display_text import preview, shorten
from lanes.trajectory.rules.rule_spec import Rule
from lanes.trajectory.text_expectations import given_keys

_MAX_LENGTH = 120
_SELF_EXPLAINING_KEYS = ("tools", "tool", "status", "outcome")


def describe_rules(rules: Sequence[Rule]) -> list[str]:
    """Return a few words for each rule, such as "absence: shell, web". Rules with the same words get a number."""
    seen: Counter[str] = Counter()
    descriptions = []
    for rule in rules:
        description = _describe(rule)
        seen[description] += 1
        descriptions.append(description if seen[description] == 1 else f"{description} ({seen[description]})")
    return descriptions


def _describe(rule: Rule) -> str:
    parts: list[str] = []
    for key in given_keys(rule):
        value = getattr(rule, key)
        if key in _SELF_EXPLAINING_KEYS:
            parts += [value] if isinstance(value, str) else value
        elif key != "type":
            parts.append(f"{key} {preview(value[0] if isinstance(value, tuple) and len(value) == 1 else value)}")
    return shorten(f"{rule.type}: {', '.join(parts)}", _MAX_LENGTH)
