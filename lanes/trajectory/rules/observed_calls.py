"""Answers a rule's questions about the calls in a transcript, and tracks what the transcript leaves uncertain."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from lanes.trajectory.display_text import shorten
from lanes.trajectory.json_values import Object, as_object
from lanes.trajectory.rules.match_kinds import CallKinds, DeclaredKinds
from lanes.trajectory.rules.match_names import Ambiguous, name_matches, names_a_server
from lanes.trajectory.rules.neutral_arguments import NEUTRAL_KEYS
from lanes.trajectory.tool_kinds import KINDS
from lanes.trajectory.transcripts.mcp_startup import describe_unproven_server, has_server_prefix, unproven_servers
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.outages import describe_outage
from lanes.trajectory.transcripts.render_text import format_arguments

SHOWN_CALLS = 60
# These may record an MCP tool by its bare name.
FORMATS_WITHOUT_SERVERS = ("acp", "atif", "audit-log", "openai-chat", "otel")


class RuleFinding(Struct, frozen=True):
    """One reason why a rule did not pass."""

    kind: Literal["failed", "error", "inconclusive"]
    text: str
    call: int | None = None  # The index of the call that breaks the rule, or that comes closest to meeting it.


class CallArguments(NamedTuple):
    """A call's arguments as they were recorded, and in their vendor-neutral form if the rule asks for that."""

    call: int
    recorded: Object
    neutral: list[Object]  # There is one for each value of the neutral argument, such as each file of a patch.


class ObservedCalls:
    """Looks up a transcript's calls for the check of one rule.

    If a lookup has no certain answer, as when a call's arguments were not recorded, the reason is stored as a doubt.
    `why_unproven` later reports the first doubt, so that the rule does not pass on missing information.
    """

    def __init__(self, transcript: Transcript, servers: tuple[str, ...], tool_kinds: DeclaredKinds) -> None:
        self.transcript = transcript
        self.calls = transcript.calls
        self._servers = servers
        self._kinds = CallKinds(transcript, servers, tool_kinds)
        self._doubt = ""

    def note_doubt(self, reason: str) -> None:
        """Record why the transcript may not settle the rule. Only the first reason is kept."""
        self._doubt = self._doubt or reason

    def is_call_of(self, tool: str, call: int) -> bool:
        """Return whether `call` is certainly a call of `tool`. If that is unclear, also note a doubt."""
        name = self.calls.names[call]
        answer = self._kinds.matches(tool, call) if tool in KINDS else name_matches(tool, name, self._servers)
        if isinstance(answer, Ambiguous):
            # A call that has only a title, but is known to be of a built-in tool, is not of an MCP server's.
            if not (" " in name and names_a_server(tool) and self._kinds.is_built_in(call)):
                self.note_doubt(answer.reason)
        elif not answer and self.transcript.format in FORMATS_WITHOUT_SERVERS and name_matches(name, tool) is True:
            self.note_doubt(f"the transcript does not say which server {name} is of. Write it as {name}")
        return answer is True

    def is_among(self, tools: Iterable[str], call: int) -> bool:
        """Return whether `call` is certainly a call of one of `tools`, and of nothing more.

        A shell command that reads a skill may do anything else too, so it is not among `[skill]`.
        """
        for tool in tools:
            if name_matches(tool, self.calls.names[call], self._servers) is True:
                return True
            if tool in KINDS and self._kinds.matches(tool, call, by_effect=False) is True:
                return True
        return False

    def doubt_spelling(self, tool: str) -> None:
        """Note a doubt if a name that matched no call looks like a misspelling of one that would."""
        from lanes.trajectory.rules.likely_typos import find_intended_name

        if intended := find_intended_name(tool, self.transcript, self._servers):
            self.note_doubt(f"{tool} looks like a misspelling of {intended}, which was called. Correct or remove it")

    def most_similar_call(self, tool: str) -> int | None:
        """Return the index of a call whose name resembles `tool`, to point out a likely typo."""
        from difflib import get_close_matches

        # Only the ends of the names are compared, because a long server prefix would hide the resemblance.
        endings = {name[-len(tool) - 4 :]: name for name in self.calls.names}
        nearest = get_close_matches(tool, endings, n=1)
        return self.calls.names.index(endings[nearest[0]]) if nearest else None

    def calls_of(self, tool: str | None, start: int = 0) -> Iterator[int]:
        """Yield the index of each call of `tool`, or of every call if `tool` is None, from the index `start` on."""
        if tool is not None:
            self._doubt_unready_servers(tool)
        for call in range(start, len(self.calls)):
            if tool is None or self.is_call_of(tool, call):
                yield call

    def first_call_of(self, tool: str, start: int = 0) -> int | None:
        """Return the index of the first call of `tool` at or after the index `start`, or None."""
        return next(self.calls_of(tool, start), None)

    def _doubt_unready_servers(self, tool: str = "") -> None:
        """Note a doubt if the rule concerns an MCP server that was never seen to connect.

        That an agent did not call a tool proves nothing if the agent never had the tool.
        """
        for server, status in unproven_servers(self.transcript).items():
            if server in self._servers or has_server_prefix(tool, server):
                self.note_doubt(describe_unproven_server(server, status))

    def calls_with_arguments(self, tool: str | None, keys: Collection[str]) -> Iterator[CallArguments]:
        """Yield the arguments of each call of `tool`, for a rule that asks about `keys`.

        A call whose arguments are missing, or are not a JSON object, is left out and recorded with `note_doubt`.
        """
        neutral_key = NEUTRAL_KEYS.get(tool or "")
        for call in self.calls_of(tool):
            arguments = self.calls.arguments(call)
            if tool and neutral_key in keys and self._kinds.is_built_in(call):
                if neutral := self._kinds.neutral_arguments(tool, call):
                    if len(keys) > 1 and not isinstance(arguments, dict):
                        self.note_doubt(f"of the arguments of {self.label(call)}, only the {neutral_key} is known")
                    yield CallArguments(call, as_object(arguments), neutral)
                    continue
                if arguments is not None:
                    self.note_doubt(f"the transcript does not show the {neutral_key} of {self.label(call)}")
                    continue
            if isinstance(arguments, dict):
                yield CallArguments(call, arguments, [])
            elif arguments is None:
                self.note_doubt(f"the arguments of {self.label(call)} were not recorded")
            else:
                self.note_doubt(f"the arguments of {self.label(call)} are not a JSON object")

    def label(self, call: int) -> str:
        """Return the name of a call for messages, such as "call 3 (read_file)"."""
        return f"call {call + self.calls.first_number} ({shorten(self.calls.names[call], 100)})"

    def why_unproven(self, claim: str, needs_ending: bool = True) -> RuleFinding | None:
        """Return a finding if the transcript is too incomplete or unclear to decide `claim`, and None otherwise.

        `claim` is a phrase for the message, such as "read_file was called".

        Call this before concluding anything from calls that the transcript does not show. Pass `needs_ending=False` if
        later calls could not change the conclusion, so that an unfinished transcript is enough.
        """
        transcript = self.transcript
        if needs_ending and transcript.outage:
            return RuleFinding("inconclusive", f"cannot tell whether {claim}: {describe_outage(transcript.outage)}")
        if needs_ending and transcript.outcome == "incomplete":
            cause = f" ({transcript.gap})" if transcript.gap else ""
            return RuleFinding("inconclusive", f"cannot tell whether {claim}: the transcript is unfinished{cause}")
        if transcript.outcome == "failure" and not self.calls:
            self.note_doubt(f"the agent failed before its first call ({shorten(transcript.error, 200) or 'no reason'})")
        self._doubt_unready_servers()
        if reason := self._doubt or transcript.gap:
            return RuleFinding("error", f"cannot tell whether {claim}: {reason}")
        return None


def format_calls(transcript: Transcript, marked: set[int]) -> str:
    """Return a numbered list of the transcript's calls, with ">" before those whose index is in `marked`.

    Of a long list, only the start, the end and the neighbours of the first ten marked calls are shown.
    """
    calls = transcript.calls
    if not calls:
        return "There were no calls."
    shown = {*range(SHOWN_CALLS // 2), *range(len(calls) - SHOWN_CALLS // 2, len(calls))}
    for call in sorted(marked)[:10]:
        shown.update(range(call - 3, call + 4))
    lines = ["The calls:"]
    previous = -1
    for call in sorted(shown):
        if not 0 <= call < len(calls):
            continue
        if call > previous + 1:
            lines.append(f"       ... {call - previous - 1:,} more")
        marker = ">" if call in marked else " "
        number = call + calls.first_number
        line = f"{marker}{number:>4}. {shorten(calls.names[call], 100)} {format_arguments(calls, call, 100)}"
        if calls.statuses[call] not in ("ok", "unknown"):
            line += f" [{calls.statuses[call]}]"
        lines.append(line)
        previous = call
    return "\n".join(lines)
