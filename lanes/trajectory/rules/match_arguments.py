"""Compares a call's arguments with those in a rule."""

import re
from collections.abc import Iterator

from lanes.trajectory.display_text import preview
from lanes.trajectory.json_values import MISSING, Json, Object, look_up, objects, to_text
from lanes.trajectory.regex import pattern
from lanes.trajectory.rules.rule_spec import Match

_EXPECTATION_PHRASES = {"exact": "expected", "partial": "expected it to hold", "regex": "expected it to match"}


def find_differences(wanted: Object, arguments: Json, match: Match) -> Iterator[str]:
    """Yield a message for each path in `wanted` whose value in `arguments` is missing or does not match."""
    for path, expected in wanted.items():
        actual = look_up(arguments, path)
        if actual is MISSING:
            yield f"{path} is missing"
        elif not value_matches(expected, actual, match):
            yield f"{path} is {preview(actual)}, {_EXPECTATION_PHRASES[match]} {preview(expected)}"


def find_shape_mismatches(wanted: Object, arguments: Json, match: Match) -> Iterator[str]:
    """Yield a message for each argument that a rule cannot match properly because of a list on one side only.

    For example, the rule forbids the string "rm -rf", and the call has the list ["rm", "-rf"]. Such an `args_absent`
    rule would miss the very thing that it forbids, so it must not pass.
    """
    for path, expected in wanted.items():
        actual = look_up(arguments, path)
        if actual is MISSING:
            for dot in re.finditer(r"\.", path):
                prefix = path[: dot.start()]
                if objects(look_up(arguments, prefix)):
                    yield f"{prefix} is a list, which {path} does not enter. Nest it, as in 'edits: {{path: a}}'"
        elif isinstance(expected, dict):
            for member in objects(actual) or [actual]:
                yield from find_shape_mismatches(expected, member, match)
        elif isinstance(expected, list) and isinstance(actual, str):
            yield f"{path} is a text, not a list. To forbid each of several texts, give each its own rule"
        elif isinstance(actual, list) and value_matches(expected, " ".join(map(to_text, actual)), match):
            yield f"{path} is a list, whose items together have {preview(expected)}. Write that as a list too"


def value_matches(expected: Json, actual: Json, match: Match) -> bool:
    """Return whether a call's value `actual` matches the value `expected` from a rule.

    Unless `match` is "exact", `actual` may have further keys or items, and a list matches if one of its items does.
    """
    exact = match == "exact"
    if isinstance(expected, dict) and isinstance(actual, dict):
        if exact and expected.keys() != actual.keys():
            return False
        return not any(find_differences(expected, actual, match))
    if isinstance(expected, list) and isinstance(actual, list):
        if not exact:
            return all(_any_item_matches(item, actual, match) for item in expected)
        if len(expected) != len(actual):
            return False
        return all(value_matches(item, other, match) for item, other in zip(expected, actual, strict=True))
    if isinstance(actual, list) and not exact and _any_item_matches(expected, actual, match):
        return True
    if isinstance(expected, dict | list):
        return False
    return _scalar_matches(expected, actual, match)


def _any_item_matches(expected: Json, items: list[Json], match: Match) -> bool:
    return any(value_matches(expected, item, match) for item in items)


def _scalar_matches(expected: Json, actual: Json, match: Match) -> bool:
    """Compare the two values as text, so that 1 matches "1".

    A partial match looks for a substring only if one of the values is a string: the number 1 does not match 10.
    """
    if match == "regex":
        return pattern(to_text(expected)).search(to_text(actual))
    has_string = isinstance(expected, str) or isinstance(actual, str)
    if match == "partial" and has_string and expected not in (None, ""):
        return to_text(expected) in to_text(actual)
    return to_text(expected) == to_text(actual)
