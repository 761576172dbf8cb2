"""Describes the mistakes in a suite's `split` and `local_only` patterns that its inventory reveals."""

import heapq
from collections.abc import Iterator, Mapping, Sequence

from lanes.injected.partition import LOCAL_ONLY, SelectionRules, matcher, may_match_inside
from lanes.text import count, list_briefly

_MAX_COMPARED_IDS = 300


def describe_disputes(disputed: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Yield one sentence for the tests that the split gives to no lane, and one for those that it gives to several.

    `disputed` maps each such test to the lanes whose patterns match it.
    """
    if unclaimed := [test for test, lanes in disputed.items() if not lanes]:
        yield (
            f"no lane claims {count(len(unclaimed), 'test')}: {list_briefly(unclaimed, 3)}. "
            "Add a pattern to the suite's 'split', or give one lane 'rest'."
        )
    if contested := [test for test, lanes in disputed.items() if lanes]:
        lanes = " and ".join(map(repr, disputed[contested[0]]))
        yield (
            f"lanes {lanes} claim the same {count(len(contested), 'test')}: {list_briefly(contested, 3)}. "
            "Narrow their patterns in the suite's 'split'."
        )


def describe_unmatched_patterns(
    rules: SelectionRules, tests: Sequence[str], skipped_modules: Sequence[str] = ()
) -> Iterator[str]:
    """Yield a sentence for each pattern that matches no test, and could match none in a skipped module."""
    for lane, pattern in unmatched_patterns(rules, tests, skipped_modules):
        yield f"the suite's pattern {pattern!r} for {lane!r} matches no test. {suggest_tests(pattern, tests)}"


def unmatched_patterns(
    rules: SelectionRules, tests: Sequence[str], skipped_modules: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield the lane and the pattern for each pattern that matches no test, and none that a skipped module may have."""
    for lane, patterns in [*rules.split.items(), (LOCAL_ONLY, rules.local_only)]:
        for pattern in patterns:
            if any(map(matcher([pattern]), tests)):
                continue
            if not any(may_match_inside(pattern, module) for module in skipped_modules):
                yield lane, pattern


def suggest_tests(pattern: str, tests: Sequence[str]) -> str:
    """Return a hint for a pattern that matches no test: a wider pattern that does match, or the most similar ids."""
    text = pattern.strip("*\"'")[:200]
    widened = f"*{text}*"
    if containing := list(filter(matcher([widened]), tests)):
        return f"It has to match the whole id; {widened!r} matches {list_briefly(containing, 3)}."
    if not tests:
        return "The suite has no tests."
    text = text.replace("*", "").lower()
    trigrams = {text[start : start + 3] for start in range(len(text))}

    def count_shared_trigrams(test: str) -> int:
        return sum(map(test.lower().__contains__, trigrams))

    # difflib is too slow for a large suite, so it ranks only the ids that share the most trigrams with the pattern.
    candidates = heapq.nlargest(_MAX_COMPARED_IDS, tests, key=count_shared_trigrams)
    best = heapq.nlargest(3, dict.fromkeys(candidates), key=lambda test: _similarity(test, text))
    return f"Nearest: {', '.join(best)}."


def _similarity(test: str, text: str) -> tuple[int, int]:
    """Return a sort key for how closely a test id resembles `text`. A higher key is a closer match.

    Characters in common raise the key, and gaps between them lower it. On a tie, the shorter id wins.
    """
    import difflib

    *blocks, _ = difflib.SequenceMatcher(None, test.lower()[:400], text).get_matching_blocks()
    if not blocks:
        return 0, -len(test)
    common = sum(block.size for block in blocks)
    span = blocks[-1].a + blocks[-1].size - blocks[0].a
    return 3 * common - span, -len(test)
