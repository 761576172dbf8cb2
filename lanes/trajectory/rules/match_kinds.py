"""Matches the vendor-neutral tool names in rules, such as `shell`, with the calls in a transcript."""

from collections.abc import Mapping
from functools import cached_property

from lanes.trajectory.display_text import shorten
from lanes.trajectory.json_values import Object, as_object
from lanes.trajectory.rules.match_names import Ambiguous, name_matches
from lanes.trajectory.rules.neutral_arguments import NEUTRAL_KEYS, neutral_values, skills_read
from lanes.trajectory.tool_kinds import KINDS, ONLY, OTHER, Kinds, kinds_of_tool, possible_kinds
from lanes.trajectory.transcripts.model import Transcript

DeclaredKinds = Mapping[str, tuple[str, ...]]  # An assertion file's `tool_kinds`: the names of the tools of each kind.


class CallKinds:
    """Tells whether a call is of a kind, and gives its arguments under their vendor-neutral names."""

    def __init__(self, transcript: Transcript, servers: tuple[str, ...], declared: DeclaredKinds) -> None:
        self._transcript = transcript
        self._calls = transcript.calls
        self._servers = servers
        self._declared = declared
        self._declared_by_name: dict[str, Kinds] = {}

    def matches(self, kind: str, call: int, by_effect: bool = True) -> bool | Ambiguous:
        """Return whether the name `kind` in a rule refers to this call.

        As any name does, it refers to an MCP tool of that name. With `by_effect`, a call that reads a SKILL.md is
        also a `skill`, and one in which a sub-agent ran is also a `subagent`.
        """
        name = self._calls.names[call]
        by_name = name_matches(kind, name, self._servers)
        if by_name is True or (by_effect and kind == "subagent" and call in self._calls.launchers):
            return True
        kinds = self._kinds(call)
        if kinds == ONLY[OTHER]:
            return by_name if " " not in name else False
        if kind not in kinds:
            if kind == "skill" and by_effect and kinds in (ONLY["read"], ONLY["shell"]):
                return self._reads_skill(call)
            return False
        if len(kinds) > 1:
            return Ambiguous(
                f"{shorten(name, 100)!r} may or may not be a {kind} tool. Give its kind in the file, "
                f"as in 'tool_kinds: {{{kind}: [NAME]}}' or 'tool_kinds: {{other: [NAME]}}'"
            )
        if namesake := self._namesakes.get(kind):
            return Ambiguous(
                f"{kind} may mean the tool {namesake}, or a built-in tool such as {shorten(name, 100)}. "
                f"Write {namesake} for the one, or list it under 'tool_kinds: {{{kind}: [NAME]}}' for both"
            )
        return True

    def neutral_arguments(self, kind: str, call: int) -> list[Object]:
        """Return the call's arguments with the neutral one added, once for each of that argument's values."""
        if kind not in NEUTRAL_KEYS:
            return []
        values = self._values(kind, call)
        if kind == "skill" and self._kinds(call) != ONLY["skill"]:
            values = self._skills_read(call) or []
        arguments = as_object(self._calls.arguments(call))
        return [arguments | {NEUTRAL_KEYS[kind]: value} for value in values]

    def is_built_in(self, call: int) -> bool:
        """Return whether the call is certainly of one of the kinds, and not just of a tool that has a kind's name."""
        kinds = self._kinds(call)
        return len(kinds) == 1 and OTHER not in kinds

    def _kinds(self, call: int) -> Kinds:
        """Return each kind of which the call may be. What the file declares cannot clear a known built-in tool."""
        kinds = possible_kinds(self._transcript, call)
        if len(kinds) == 1 and OTHER not in kinds:
            return kinds
        return self._declared_kind(self._calls.names[call]) or kinds

    def _declared_kind(self, name: str) -> Kinds:
        """Return the kind that the file gives a tool, or no kind. A tool of one of the file's `servers` is `OTHER`."""
        if name not in self._declared_by_name:
            server_tools = tuple(f"{server}.*" for server in self._servers)
            candidates = [(kind, self._declared.get(kind, ())) for kind in (*KINDS, OTHER)] + [(OTHER, server_tools)]
            self._declared_by_name[name] = frozenset()
            for kind, tools in candidates:
                if any(name_matches(tool, name, self._servers) is True for tool in tools):
                    self._declared_by_name[name] = ONLY[kind]
                    break
        return self._declared_by_name[name]

    @cached_property
    def _namesakes(self) -> dict[str, str]:
        """The MCP tools of this run that have the name of a kind, by that kind.

        A rule that was written for such a tool must not be satisfied by a built-in tool.
        """
        namesakes = {}
        for name in sorted({*self._calls.names, *self._transcript.offered_tools}):
            for kind in KINDS:
                has_server = name != kind and kinds_of_tool(name, None) != ONLY[kind]
                is_undeclared = self._declared_kind(name) != ONLY[kind]
                if has_server and is_undeclared and name_matches(kind, name, self._servers) is True:
                    namesakes[kind] = name
        return namesakes

    def _values(self, kind: str, call: int) -> list[str]:
        return neutral_values(kind, self._calls.arguments(call), self._calls.paths.get(call, []))

    def _skills_read(self, call: int) -> list[str] | None:
        kind = "read" if self._kinds(call) == ONLY["read"] else "shell"
        return skills_read(kind, self._values(kind, call))

    def _reads_skill(self, call: int) -> bool | Ambiguous:
        skills = self._skills_read(call)
        if skills is None:
            return Ambiguous(f"call {call + 1} ({shorten(self._calls.names[call], 100)}) may or may not load a skill")
        return bool(skills)
