"""Reads transcripts that are lists of OpenAI chat messages."""

from collections.abc import Callable

from lanes.trajectory.json_values import Json, Object, as_object, content_text, dig, objects, parse_if_json, to_text
from lanes.trajectory.transcripts.formats.base import TranscriptReader

EVENT_PATHS = {"[]": "message", ".messages[]": "message", ".history[]": "message", ".info.exit_status": "exit_status"}
ROLES_WITHOUT_CALLS = ("system", "developer", "user", "tool", "function")


class OpenAiChat(TranscriptReader):
    """Reads a JSON list of messages, which is the whole document or is under `messages` or SWE-agent's `history`."""

    format = "openai-chat"

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self._unanswered: dict[str, list[int]] = {}  # The calls without a result, by id. An id may be reused.
        self._submitted = False

    @staticmethod
    def recognises(event: Object) -> bool:
        return isinstance(dig(event, "message", "role"), str)

    def read(self, event: Object) -> bool:
        if "exit_status" in event:
            self._submitted = event["exit_status"] == "submitted"
            return True
        if "message" not in event:
            return False
        message = as_object(event["message"])
        if _may_hide_calls(message):
            self.note_gap("a message is not in the form of OpenAI's chat, so its calls cannot be read")
        match message.get("role"):
            case "assistant":
                self._read_assistant(message)
            case "tool" | "function":
                ids = message.get("tool_call_ids")
                if not isinstance(ids, list):
                    ids = [message.get("tool_call_id")]
                for id in ids:
                    self.add_result(self._pop_unanswered(id), "unknown", message.get("content"))
                self.add_prompt("")
            case "user":
                self.add_prompt(content_text(message.get("content")))
            case _:
                self.renderer.write_other(message)
        return True

    def finish(self) -> None:
        super().finish()
        if self._submitted:
            self.end_turn("success")

    def _read_assistant(self, message: Object) -> None:
        self.note_unread({key: value for key, value in message.items() if key not in ("tool_calls", "function_call")})
        self.add_agent_text(content_text(message.get("content")))
        self.end_turn("success")  # A call or another message after this one makes the run unfinished again.
        requests = [(request.get("id"), request.get("function")) for request in objects(message.get("tool_calls"))]
        if message.get("function_call"):
            requests.append((None, message["function_call"]))
        for id, function in requests:
            call = self.add_call(id, dig(function, "name"), parse_if_json(dig(function, "arguments")))
            self._unanswered.setdefault(to_text(id), []).append(call)

    def _pop_unanswered(self, id: Json) -> int | None:
        """Return the index of the latest call with this id that has no result yet, and mark it as answered."""
        key = to_text(id)
        waiting = self._unanswered.get(key)
        if not waiting:
            return None
        if len(waiting) == 1:
            del self._unanswered[key]
        return waiting.pop()


def _may_hide_calls(message: Object) -> bool:
    """Return whether a message may hold calls in a form that this reader does not understand.

    Other APIs also keep lists of messages, but put their calls in items, `parts`, content blocks or an `action`.
    """
    if message.get("role") != "assistant":
        return message.get("role") not in ROLES_WITHOUT_CALLS and message.get("type") != "reasoning"
    requests = message.get("tool_calls")
    if requests and objects(requests) != requests:
        return True
    if message.get("parts") or (message.get("action") and not requests):
        return True
    for block in objects(message.get("content")):
        kind = block.get("type", list(block))  # A block without a type is identified by its keys.
        if "tool" in to_text(kind):
            return True
    return False
