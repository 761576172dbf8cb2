"""Reads the audit logs of mcp-assert."""

from lanes.trajectory.json_values import Object
from lanes.trajectory.transcripts.formats.base import TranscriptReader


class AuditLog(TranscriptReader):
    """Reads a file that lists one call on each line, and records neither results nor how the run ended."""

    format = "audit-log"

    @staticmethod
    def recognises(event: Object) -> bool:
        # Other formats' events have a `type`. Taking one of them for a call would hide all of that format's calls.
        return isinstance(event.get("tool"), str) and "type" not in event

    def read(self, event: Object) -> bool:
        if "tool" not in event:
            return False
        call = self.add_call(None, event["tool"], event.get("args"))
        self.calls.statuses[call] = "unknown"
        self.end_turn("success")
        return True
