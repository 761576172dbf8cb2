"""Checks a trajectory rule against a transcript. Each type of rule has one function here.

A call that is not in a transcript may still have happened, for example if the transcript was cut off. So before a check
concludes that there was no such call, it asks `ObservedCalls.why_unproven` whether the transcript is complete.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from lanes.text import count, list_briefly
from lanes.trajectory.display_text import preview, shorten
from lanes.trajectory.json_values import MISSING, look_up
from lanes.trajectory.rules.match_arguments import find_differences, find_shape_mismatches
from lanes.trajectory.rules.match_kinds import DeclaredKinds
from lanes.trajectory.rules.observed_calls import ObservedCalls, RuleFinding
from lanes.trajectory.rules.rule_spec import Rule, RuleType
from lanes.trajectory.text_expectations import find_text_problems
from lanes.trajectory.transcripts.model import Transcript

Findings = Iterator[RuleFinding | None]  # None stands for "nothing is wrong", and is dropped.
CallProblems = tuple[int, list[str]]  # A call's index, and each way in which the call differs from a rule.


def check_rule(
    rule: Rule, transcript: Transcript, servers: tuple[str, ...] = (), tool_kinds: DeclaredKinds | None = None
) -> list[RuleFinding]:
    """Return the reasons why the rule does not pass. An empty list means that it passes.

    If secrets were masked in the transcript, the unmasked version decides, so that a mask cannot hide a violation.
    """
    findings = []
    for finding in _CHECKS[rule.type](rule, ObservedCalls(transcript, servers, tool_kinds or {})):
        if finding:
            findings.append(RuleFinding(finding.kind, f"{rule.type}: {finding.text}", finding.call))
    if transcript.unmasked is None:
        return findings
    unmasked_findings = check_rule(rule, transcript.unmasked, servers, tool_kinds)
    if [finding.kind for finding in unmasked_findings] == [finding.kind for finding in findings]:
        return findings
    # The unmasked findings' own messages may quote a shortened secret, which masking would not recognise.
    text = f"{rule.type}: not met, in text that is masked as a secret"
    return [RuleFinding(finding.kind, text, finding.call) for finding in unmasked_findings]


def _check_presence(rule: Rule, observed: ObservedCalls) -> Findings:
    """Check that each of the rule's tools was called."""
    for tool in rule.tools:
        if observed.first_call_of(tool) is None:
            yield _never_called(tool, observed)


def _check_absence(rule: Rule, observed: ObservedCalls) -> Findings:
    """Check that none of the rule's tools was called."""
    violated = False
    for tool in rule.tools:
        call = observed.first_call_of(tool)
        if call is not None:
            violated = True
            yield RuleFinding("failed", f"{tool} is forbidden, but it is {observed.label(call)}", call)
    if not violated:
        if observed.transcript.format != "trace":  # The rule's own author has written those calls.
            for tool in rule.tools:
                observed.doubt_spelling(tool)
        yield observed.why_unproven(f"{list_briefly(rule.tools)} stayed unused")


def _check_order(rule: Rule, observed: ObservedCalls) -> Findings:
    """Check that the rule's tools were called in the listed order, with any other calls between them.

    Unless the rule is `loose`, a tool must also not be called before the first call of the tool listed before it. So
    for the tools [a, b], the calls b, a, b pass only a `loose` rule.
    """
    if not rule.loose and (early := _find_early_call(rule, observed)):
        yield early
        return
    previous = -1
    for tool in rule.tools:
        call = observed.first_call_of(tool, start=previous + 1)
        if call is None:
            yield _not_called_after(tool, previous, observed)
            return
        previous = call
    if not rule.loose:
        yield observed.why_unproven("none of them came too early", needs_ending=False)


def _find_early_call(rule: Rule, observed: ObservedCalls) -> RuleFinding | None:
    """Return a finding if a tool was called before any call of the tool that precedes it in the rule."""
    first_calls = {tool: observed.first_call_of(tool) for tool in rule.tools}
    for (earlier_tool, earlier_call), (tool, call) in pairwise(first_calls.items()):
        if call is None:
            continue
        too_early = RuleFinding("failed", f"{observed.label(call)} came before any call of {earlier_tool}", call)
        if earlier_call is None:
            return observed.why_unproven(f"{earlier_tool} came before {tool}", needs_ending=False) or too_early
        if call < earlier_call:
            return too_early
    return None


def _check_count(rule: Rule, observed: ObservedCalls) -> Findings:
    """Check that the number of calls, of the rule's tool or of all tools, is within `min` and `max`."""
    total = 0
    last_call = None
    for call in observed.calls_of(rule.tool):
        total += 1
        last_call = call
    calls = count(total, "call")
    if rule.tool:
        calls += f" of {rule.tool}"
    if rule.max is not None and total > rule.max:
        yield RuleFinding("failed", f"{calls}, but at most {rule.max:,} allowed", last_call)
    elif rule.min is not None and total < rule.min:
        too_few = RuleFinding("failed", f"{calls}, but at least {rule.min:,} needed")
        yield observed.why_unproven(f"there were only {calls}") or too_few
    elif rule.max is not None:
        yield observed.why_unproven(f"there were only {calls}")


def _check_allowlist(rule: Rule, observed: ObservedCalls) -> Findings:
    """Check that only the rule's tools were called."""
    others: dict[str, int] = {}  # The first call of each tool that is not on the list.
    for call, name in enumerate(observed.calls.names):
        if name not in others and not observed.is_among(rule.tools, call):
            others[name] = call
    if others:
        yield RuleFinding("failed", f"not on the list, but called: {list_briefly(list(others))}", min(others.values()))
    else:
        yield observed.why_unproven("only these tools were used")


def _check_status(rule: Rule, observed: ObservedCalls) -> Findings:
    """Check that some call, or every call, ended with the rule's status."""
    yield _check_any_or_all(rule, observed, f"the status {rule.status}", _status_problems(rule, observed))


def _status_problems(rule: Rule, observed: ObservedCalls) -> Iterator[CallProblems]:
    """Yield each call of the rule's tool, with a message if its status is not the one that the rule wants.

    A call whose status the transcript does not show is left out, and recorded with `note_doubt`.
    """
    for call in observed.calls_of(rule.tool):
        status = observed.calls.statuses[call]
        if status == "unknown":
            observed.note_doubt(f"the transcript does not say how {observed.label(call)} ended")
        elif status == "unfinished" and observed.transcript.is_cut_short:
            observed.note_doubt(f"{observed.label(call)} is unfinished")
        elif status == rule.status:
            yield call, []
        else:
            yield call, [f"its status is {status}"]


def _check_args_contain(rule: Rule, observed: ObservedCalls) -> Findings:
    """Check that some call, or every call, of the rule's tool has the rule's arguments."""
    yield _check_any_or_all(rule, observed, preview(rule.args), _argument_problems(rule, observed))


def _argument_problems(rule: Rule, observed: ObservedCalls) -> Iterator[CallProblems]:
    """Yield each call of the rule's tool, with the ways in which its arguments differ from the rule's.

    Of a call that changes several files, one file must match, and with `calls: all` every file must.
    """
    match = rule.match or "exact"
    for call, recorded, neutral in observed.calls_with_arguments(rule.tool, rule.args):
        problems = [list(find_differences(rule.args, arguments, match)) for arguments in neutral or [recorded]]
        if len(neutral) == 1 and not any(find_differences(rule.args, recorded, match)):
            yield call, []
        else:
            yield call, (max if rule.calls == "all" else min)(problems, key=len)


def _check_args_absent(rule: Rule, observed: ObservedCalls) -> Findings:
    """Check that no call has one of the rule's `keys`, and that no call has all of its `args`."""
    match = rule.match or "partial"
    for call, recorded, neutral in observed.calls_with_arguments(rule.tool, {*rule.keys, *rule.args}):
        forbidden = []
        for arguments in (recorded, *neutral):
            forbidden += [f"the argument {key}" for key in rule.keys if look_up(arguments, key) is not MISSING]
            if rule.args and not any(find_differences(rule.args, arguments, match)):
                forbidden.append(preview(rule.args))
        if forbidden:
            yield RuleFinding("failed", f"{observed.label(call)} has {forbidden[0]}, which is forbidden", call)
            return
        for mismatch in find_shape_mismatches(dict.fromkeys(rule.keys) | rule.args, recorded, match):
            observed.note_doubt(f"in {observed.label(call)}, {mismatch}")
    yield observed.why_unproven("no call had these arguments")


def _check_final_text(rule: Rule, observed: ObservedCalls) -> Findings:
    """Check the agent's last message against the rule's text expectations."""
    text = observed.transcript.final_text
    if text is None:
        observed.note_doubt("the transcript has no final text")
    if text is None or observed.transcript.is_cut_short:
        yield observed.why_unproven("the final text is right")
        return
    for problem in find_text_problems(rule, text):
        yield RuleFinding("failed", f"{problem}. The text: {preview(text, 500)}")


def _check_outcome(rule: Rule, observed: ObservedCalls) -> Findings:
    """Check that the agent's run ended in the rule's outcome."""
    transcript = observed.transcript
    if transcript.format in ("trace", "audit-log"):
        observed.note_doubt("a list of calls does not say how the run ended")
        yield observed.why_unproven(f"the run ended in {rule.outcome}")
    elif transcript.is_cut_short:
        yield observed.why_unproven(f"the run ended in {rule.outcome}")
    elif transcript.outcome != rule.outcome:
        yield RuleFinding("failed", f"the run ended in {transcript.outcome}. {shorten(transcript.error, 200)}".strip())


def _check_any_or_all(
    rule: Rule, observed: ObservedCalls, requirement: str, compared: Iterable[CallProblems]
) -> RuleFinding | None:
    """Return a finding unless at least one call meets the rule or, with `calls: all`, there are calls and all do.

    `compared` has each call with the ways in which it differs from the rule. `requirement` describes what a call must
    have, for messages.
    """
    subject = f"call of {rule.tool}" if rule.tool else "call"
    if rule.calls == "all":
        has_calls = False
        for call, problems in compared:
            has_calls = True
            if problems:
                text = f"every {subject} must have {requirement}. In {observed.label(call)}, {'; '.join(problems)}"
                return RuleFinding("failed", text, call)
        if unproven := observed.why_unproven(f"every {subject} had {requirement}"):
            return unproven
        return None if has_calls else _never_called(rule.tool, observed)

    nearest: CallProblems | None = None
    for call, problems in compared:
        if not problems:
            return None
        if nearest is None or len(problems) < len(nearest[1]):
            nearest = (call, problems)
    if unproven := observed.why_unproven(f"a {subject} had {requirement}"):
        return unproven
    if nearest is None:
        return _never_called(rule.tool, observed)
    call, problems = nearest
    text = f"no {subject} has {requirement}. Nearest miss: {observed.label(call)}, where {'; '.join(problems)}"
    return RuleFinding("failed", text, call)


def _not_called_after(tool: str, previous: int, observed: ObservedCalls) -> RuleFinding:
    """Return the finding for a tool of which the transcript shows no call after the call `previous`."""
    if observed.first_call_of(tool) is None:
        return _never_called(tool, observed)
    failure = RuleFinding("failed", f"no call of {tool} follows {observed.label(previous)}", previous)
    return observed.why_unproven(f"{tool} followed") or failure


def _never_called(tool: str | None, observed: ObservedCalls) -> RuleFinding:
    """Return the finding for a required tool of which the transcript shows no call. None stands for any tool."""
    if tool is None:
        return RuleFinding("failed", "there were no calls")
    if unproven := observed.why_unproven(f"{tool} was called"):
        return unproven
    text = f"{tool} was never called"
    similar_call = observed.most_similar_call(tool)
    if similar_call is not None:
        text += f". Nearest miss: {observed.label(similar_call)}"
    return RuleFinding("failed", text, similar_call)


_CHECKS: dict[RuleType, Callable[[Rule, ObservedCalls], Findings]] = {
    "presence": _check_presence,
    "absence": _check_absence,
    "order": _check_order,
    "count": _check_count,
    "allowlist": _check_allowlist,
    "status": _check_status,
    "args_contain": _check_args_contain,
    "args_absent": _check_args_absent,
    "final_text": _check_final_text,
    "outcome": _check_outcome,
}
