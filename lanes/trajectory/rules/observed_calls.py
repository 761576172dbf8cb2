"""What a transcript shows, and what it leaves open."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from lanes.trajectory.display_text import shorten
from lanes.trajectory.json_values import Json
from lanes.trajectory.rules.match_names import Unsure, means
from lanes.trajectory.transcripts.mcp_startup import describe_unproven_server, has_server_prefix, unproven_servers
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.render_text import format_arguments

SHOWN_CALLS = 60
WITHOUT_SERVERS = ("audit-log", "openai-chat", "otel")  # formats in which an MCP tool may have its bare name


class Finding(Struct, frozen=True):
    """Why a rule did not pass."""

    kind: Literal["failed", "error", "inconclusive"]
    text: str
    call: int | None = None  # the one at fault, or the nearest miss


class ObservedCalls:
    """One rule's view of a transcript. It remembers whatever it was asked and could not answer."""

    def __init__(self, transcript: Transcript, servers: tuple[str, ...]) -> None:
        self.transcript = transcript
        self.calls = transcript.calls
        self._servers = servers
        self._doubt = ""

    def doubt(self, reason: str) -> None:
        self._doubt = self._doubt or reason

    def is_call_of(self, tool: str, name: str) -> bool:
        answer = means(tool, name, self._servers)
        if isinstance(answer, Unsure):
            self.doubt(answer.reason)
        elif not answer and self.transcript.format in WITHOUT_SERVERS and means(name, tool) is True:
            self.doubt(f"the transcript does not say which server {name} is of. Write it as {name}")
        return answer is True

    def is_among(self, tools: Iterable[str], name: str) -> bool:
        return any(means(tool, name, self._servers) is True for tool in tools)

    def nearest_call(self, tool: str) -> int | None:
        from difflib import get_close_matches

        endings = {name[-len(tool) - 4 :]: name for name in self.calls.names}  # without a long server prefix
        nearest = get_close_matches(tool, endings, n=1)
        return self.calls.names.index(endings[nearest[0]]) if nearest else None

    def calls_of(self, tool: str | None, start: int = 0) -> Iterator[int]:
        names = self.calls.names
        if tool is not None:
            self._doubt_unready_servers(tool)
        return (call for call in range(start, len(names)) if tool is None or self.is_call_of(tool, names[call]))

    def _doubt_unready_servers(self, tool: str = "") -> None:
        """An agent that never had a tool proves nothing by leaving it alone."""
        for server, status in unproven_servers(self.transcript).items():
            if server in self._servers or has_server_prefix(tool, server):
                self.doubt(describe_unproven_server(server, status))

    def with_arguments(self, calls: Iterable[int]) -> Iterator[tuple[int, Json]]:
        for call in calls:
            arguments = self.calls.arguments(call)
            if isinstance(arguments, dict):
                yield call, arguments
            else:
                fault = "were not recorded" if arguments is None else "are not a JSON object"
                self.doubt(f"the arguments of {self.label(call)} {fault}")

    def label(self, call: int) -> str:
        return f"call {call + 1} ({shorten(self.calls.names[call], 100)})"

    def unproven(self, claim: str, needs_the_end: bool = True) -> Finding | None:
        """For a claim that nothing in the transcript contradicts: what keeps it from being proven all the same."""
        transcript = self.transcript
        if needs_the_end and transcript.outcome == "incomplete":
            cause = f" ({transcript.gap})" if transcript.gap else ""
            return Finding("inconclusive", f"cannot tell whether {claim}: the transcript is unfinished{cause}")
        if transcript.outcome == "failure" and not self.calls:
            self.doubt(f"the agent failed before its first call ({shorten(transcript.error, 200) or 'no reason'})")
        self._doubt_unready_servers()
        if reason := self._doubt or transcript.gap:
            return Finding("error", f"cannot tell whether {claim}: {reason}")
        return None


def format_calls(transcript: Transcript, marked: set[int]) -> str:
    """The calls, one a line. Of very many: the first, the last and those around the marked ones."""
    calls = transcript.calls
    if not calls:
        return "There were no calls."
    around = {near for call in sorted(marked)[:10] for near in range(call - 3, call + 4)}
    ends = {*range(SHOWN_CALLS // 2), *range(len(calls) - SHOWN_CALLS // 2, len(calls))}
    lines, previous = ["The calls:"], -1
    for call in sorted(call for call in around | ends if 0 <= call < len(calls)):
        if call > previous + 1:
            lines.append(f"       ... {call - previous - 1:,} more")
        status = "" if calls.statuses[call] in ("ok", "unknown") else f" [{calls.statuses[call]}]"
        name, arguments = shorten(calls.names[call], 100), format_arguments(calls, call, 100)
        lines.append(f"{'>' if call in marked else ' '}{call + 1:>4}. {name} {arguments}{status}")
        previous = call
    return "\n".join(lines)
