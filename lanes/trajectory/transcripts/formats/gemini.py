"""Reads the transcripts of Gemini CLI."""

from lanes.text import count
from lanes.trajectory.json_values import Object, as_text, dig
from lanes.trajectory.transcripts.formats.base import TURN_WITHOUT_END, TranscriptReader
from lanes.trajectory.transcripts.mcp_startup import find_server_failure


class Gemini(TranscriptReader):
    """Reads the events that `gemini --output-format stream-json` prints."""

    format = "gemini"
    _in_turn = False

    @staticmethod
    def recognises(event: Object) -> bool:
        return event.get("type") == "init"

    def read(self, event: Object) -> bool:
        succeeded = event.get("status") == "success"
        error = as_text(dig(event, "error", "message"))
        match event.get("type"):
            case "message" if isinstance(event.get("content"), list | dict):
                return False
            case "message" if event.get("role") == "assistant":
                self.transcript.outcome = "incomplete"
                self.add_text_chunk(as_text(event.get("content")))
            case "init":
                if self._in_turn:
                    self.note_gap(TURN_WITHOUT_END)
                self._in_turn = True
                self.add_prompt("")
            case "message":
                self.add_prompt(as_text(event.get("content")))
            case "tool_use":
                self.add_call(event.get("tool_id"), event.get("tool_name"), event.get("parameters"))
            case "tool_result":
                self.flush_text_chunks()
                call = self.find_call(event.get("tool_id"))
                self.add_result(call, "ok" if succeeded else "error", error or event.get("output"))
            case "error":
                self.note_server_failure(find_server_failure(as_text(event.get("message"))))
                return False
            case "result":
                self._in_turn = False
                self.count_tokens(event.get("stats"), ("input_tokens",), "output_tokens")
                total = dig(event, "stats", "tool_calls")
                if isinstance(total, int) and total > len(self.calls):
                    self.note_gap(f"it counts {count(total, 'call')}, but shows {len(self.calls):,}")
                if succeeded:
                    self.end_turn("success")
                else:
                    self.fail_turn(error)
            case _:
                return False
        return True
