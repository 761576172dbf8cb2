"""The rules. One passes only on proof: what a transcript does not show counts only if it shows everything."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from lanes.text import count, list_briefly
from lanes.trajectory.display_text import preview, shorten
from lanes.trajectory.json_values import MISSING, look_up
from lanes.trajectory.rules.match_arguments import blind_spots, differences
from lanes.trajectory.rules.observed_calls import Finding, ObservedCalls
from lanes.trajectory.rules.rule_spec import Rule, RuleType
from lanes.trajectory.text_expectations import find_text_problems
from lanes.trajectory.transcripts.model import Transcript

Findings = Iterator[Finding | None]


def check_rule(rule: Rule, transcript: Transcript, servers: tuple[str, ...] = ()) -> list[Finding]:
    found = [each for each in _RULES[rule.type](rule, ObservedCalls(transcript, servers)) if each]
    shown = [Finding(each.kind, f"{rule.type}: {each.text}", each.call) for each in found]
    if transcript.unmasked is None:
        return shown
    # A mask must not hide what breaks a rule. And no message may quote a secret: cut short, it could not be masked.
    true = check_rule(rule, transcript.unmasked, servers)
    if [each.kind for each in true] == [each.kind for each in shown]:
        return shown
    return [Finding(each.kind, f"{rule.type}: not met, in text that is masked as a secret", each.call) for each in true]


def _presence(rule: Rule, seen: ObservedCalls) -> Findings:
    for tool in rule.tools:
        if next(seen.calls_of(tool), None) is None:
            yield _never_called(tool, seen)


def _absence(rule: Rule, seen: ObservedCalls) -> Findings:
    found = [(tool, call) for tool in rule.tools if (call := next(seen.calls_of(tool), None)) is not None]
    yield from (Finding("failed", f"{tool} is forbidden, but it is {seen.label(call)}", call) for tool, call in found)
    if not found:
        yield seen.unproven(f"{list_briefly(rule.tools)} stayed unused")


def _order(rule: Rule, seen: ObservedCalls) -> Findings:
    if not rule.loose:
        firsts = [(tool, next(seen.calls_of(tool), None)) for tool in dict.fromkeys(rule.tools)]
        for (earlier, before), (later, call) in pairwise(firsts):
            if call is not None and (before is None or call < before):
                claim = f"{earlier} came before {later}"
                early = Finding("failed", f"{seen.label(call)} came before any call of {earlier}", call)
                yield (seen.unproven(claim, needs_the_end=False) if before is None else None) or early
                return
    previous = -1
    for tool in rule.tools:
        call = next(seen.calls_of(tool, previous + 1), None)
        if call is None:
            yield _not_called_after(tool, previous, seen)
            return
        previous = call
    if not rule.loose:
        yield seen.unproven("none of them came too early", needs_the_end=False)


def _count(rule: Rule, seen: ObservedCalls) -> Findings:
    total, last = 0, None
    for last in seen.calls_of(rule.tool):  # noqa: B007
        total += 1
    calls = f"{count(total, 'call')}{f' of {rule.tool}' if rule.tool else ''}"
    if rule.max is not None and total > rule.max:
        yield Finding("failed", f"{calls}, but at most {rule.max:,} allowed", last)
    elif rule.min is not None and total < rule.min:
        yield seen.unproven(f"there were only {calls}") or Finding(
            "failed", f"{calls}, but at least {rule.min:,} needed"
        )
    elif rule.max is not None:
        yield seen.unproven(f"there were only {calls}")


def _allowlist(rule: Rule, seen: ObservedCalls) -> Findings:
    names = seen.calls.names
    others = [name for name in dict.fromkeys(names) if not seen.is_among(rule.tools, name)]
    if others:
        yield Finding("failed", f"not on the list, but called: {list_briefly(others)}", names.index(others[0]))
    else:
        yield seen.unproven("only these tools were used")


def _status(rule: Rule, seen: ObservedCalls) -> Findings:
    def faults() -> Iterator[tuple[int, list[str]]]:
        for call in seen.calls_of(rule.tool):
            if (status := seen.calls.statuses[call]) == "unknown":
                seen.doubt(f"the transcript does not say how {seen.label(call)} ended")
            elif status == "unfinished" and seen.transcript.outcome == "incomplete":
                seen.doubt(f"{seen.label(call)} is unfinished")
            else:
                yield call, [] if status == rule.status else [f"its status is {status}"]

    yield _any_or_all(rule, seen, f"the status {rule.status}", faults())


def _args_contain(rule: Rule, seen: ObservedCalls) -> Findings:
    calls = seen.with_arguments(seen.calls_of(rule.tool))
    faults = ((call, list(differences(rule.args, arguments, rule.match or "exact"))) for call, arguments in calls)
    yield _any_or_all(rule, seen, preview(rule.args), faults)


def _args_absent(rule: Rule, seen: ObservedCalls) -> Findings:
    match = rule.match or "partial"
    for call, arguments in seen.with_arguments(seen.calls_of(rule.tool)):
        forbidden = [f"the argument {key}" for key in rule.keys if look_up(arguments, key) is not MISSING]
        if rule.args and not any(differences(rule.args, arguments, match)):
            forbidden.append(preview(rule.args))
        if forbidden:
            yield Finding("failed", f"{seen.label(call)} has {forbidden[0]}, which is forbidden", call)
            return
        for spot in blind_spots(dict.fromkeys(rule.keys) | rule.args, arguments, match):
            seen.doubt(f"in {seen.label(call)}, {spot}")
    yield seen.unproven("no call had these arguments")


def _final_text(rule: Rule, seen: ObservedCalls) -> Findings:
    text = seen.transcript.final_text
    if text is None:
        seen.doubt("the transcript has no final text")
    if text is None or seen.transcript.outcome == "incomplete":
        yield seen.unproven("the final text is right")
        return
    for problem in find_text_problems(rule, text):
        yield Finding("failed", f"{problem}. The text: {preview(text, 500)}")


def _outcome(rule: Rule, seen: ObservedCalls) -> Findings:
    transcript = seen.transcript
    if transcript.format in ("trace", "audit-log"):
        seen.doubt("a list of calls does not say how the run ended")
        yield seen.unproven(f"the run ended in {rule.outcome}")
    elif transcript.outcome == "incomplete":
        yield seen.unproven(f"the run ended in {rule.outcome}")
    elif transcript.outcome != rule.outcome:
        yield Finding("failed", f"the run ended in {transcript.outcome}. {shorten(transcript.error, 200)}".strip())


def _any_or_all(
    rule: Rule, seen: ObservedCalls, quality: str, faults: Iterable[tuple[int, list[str]]]
) -> Finding | None:
    """`faults` has each call of the rule's tool, with what it lacks."""
    calls = f"call of {rule.tool}" if rule.tool else "call"
    nearest: tuple[int, list[str]] | None = None
    for call, lacking in faults:
        if rule.calls == "all" and lacking:
            return Finding(
                "failed", f"every {calls} must have {quality}. In {seen.label(call)}, {'; '.join(lacking)}", call
            )
        if rule.calls != "all" and not lacking:
            return None
        if nearest is None or len(lacking) < len(nearest[1]):
            nearest = call, lacking
    if unproven := seen.unproven(f"{'every' if rule.calls == 'all' else 'a'} {calls} had {quality}"):
        return unproven
    if nearest is None:
        return _never_called(rule.tool, seen) if rule.tool else Finding("failed", "there were no calls")
    if rule.calls == "all":
        return None
    call, lacking = nearest
    return Finding(
        "failed", f"no {calls} has {quality}. Nearest miss: {seen.label(call)}, where {'; '.join(lacking)}", call
    )


def _not_called_after(tool: str, previous: int, seen: ObservedCalls) -> Finding:
    if next(seen.calls_of(tool), None) is None:
        return _never_called(tool, seen)
    late = Finding("failed", f"no call of {tool} follows {seen.label(previous)}", previous)
    return seen.unproven(f"{tool} followed") or late


def _never_called(tool: str, seen: ObservedCalls) -> Finding:
    if unproven := seen.unproven(f"{tool} was called"):
        return unproven
    call = seen.nearest_call(tool)
    return Finding(
        "failed", f"{tool} was never called{'' if call is None else f'. Nearest miss: {seen.label(call)}'}", call
    )


_RULES: dict[RuleType, Callable[[Rule, ObservedCalls], Findings]] = {
    "presence": _presence,
    "absence": _absence,
    "order": _order,
    "count": _count,
    "allowlist": _allowlist,
    "status": _status,
    "args_contain": _args_contain,
    "args_absent": _args_absent,
    "final_text": _final_text,
    "outcome": _outcome,
}
