"""What an inventory shows to be wrong with a suite's patterns."""

from collections.abc import Iterator, Mapping, Sequence

from lanes.injected.partition import LOCAL_ONLY, SelectionRules, matcher, reaches_into
from lanes.text import count, list_briefly

_MAX_COMPARED = 300


def disputes(disputed: Mapping[str, Sequence[str]]) -> Iterator[str]:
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


def idle_patterns(rules: SelectionRules, tests: Sequence[str], skipped_modules: Sequence[str] = ()) -> Iterator[str]:
    for owner, patterns in [*rules.split.items(), (LOCAL_ONLY, rules.local_only)]:
        for pattern in patterns:
            if not any(map(matcher([pattern]), tests)) and not any(reaches_into(pattern, m) for m in skipped_modules):
                yield f"the suite's pattern {pattern!r} for {owner!r} matches no test. {nearest(pattern, tests)}"


def nearest(pattern: str, tests: Sequence[str]) -> str:
    """The sentence that follows a pattern that matches nothing."""
    import difflib
    import heapq

    text = pattern.strip("*\"'")[:200]
    if within := list(filter(matcher([f"*{text}*"]), tests)):
        return f"It has to match the whole id; {f'*{text}*'!r} matches {list_briefly(within, 3)}."
    if not tests:
        return "The suite has no tests."
    text = text.replace("*", "").lower()
    triples = {text[start : start + 3] for start in range(len(text))}
    # difflib is too slow for a large suite, so it only ranks the ids that share most of the text.
    likely = heapq.nlargest(_MAX_COMPARED, tests, key=lambda test: sum(map(test.lower().__contains__, triples)))

    def likeness(test: str) -> tuple[int, int]:
        """Characters in common, less those that lie between them."""
        *blocks, _ = difflib.SequenceMatcher(None, test.lower()[:400], text).get_matching_blocks()
        common = sum(block.size for block in blocks)
        span = blocks[-1].a + blocks[-1].size - blocks[0].a if blocks else 0
        return 3 * common - span, -len(test)

    return f"Nearest: {', '.join(heapq.nlargest(3, dict.fromkeys(likely), key=likeness))}."
