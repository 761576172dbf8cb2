"""A list of OpenAI chat messages: bare, under `messages`, or under SWE-agent's `history`."""

from collections.abc import Callable

from lanes.trajectory.json_values import Json, Object, as_object, content_text, dig, objects, parse_if_json, to_text
from lanes.trajectory.transcripts.formats.base import TranscriptReader

EVENT_PATHS = {"[]": "message", ".messages[]": "message", ".history[]": "message", ".info.exit_status": "exit_status"}
SPEAKERS = ("system", "developer", "user", "tool", "function")  # that make no calls


class OpenAiChat(TranscriptReader):
    format = "openai-chat"

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self._unanswered: dict[str, list[int]] = {}  # by id, which gets reused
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
        if _hides_calls(message):
            self.note_gap("a message is not in the form of OpenAI's chat, so its calls cannot be read")
        match message.get("role"):
            case "assistant":
                self._read_assistant(message)
            case "tool" | "function":
                ids = message.get("tool_call_ids")
                for id in ids if isinstance(ids, list) else [message.get("tool_call_id")]:
                    self.add_result(self._take(id), "unknown", message.get("content"))
                self.add_prompt("")
            case "user":
                self.add_prompt(content_text(message.get("content")))
            case _:
                self.renderer.other(message)
        return True

    def finish(self) -> None:
        super().finish()
        if self._submitted:
            self.end_turn("success")

    def _read_assistant(self, message: Object) -> None:
        self.note_unread({key: value for key, value in message.items() if key not in ("tool_calls", "function_call")})
        self.add_agent_text(content_text(message.get("content")))
        self.end_turn("success")  # until a call or another message follows
        requests = [(request.get("id"), request.get("function")) for request in objects(message.get("tool_calls"))]
        if message.get("function_call"):
            requests.append((None, message["function_call"]))
        for id, function in requests:
            call = self.add_call(id, dig(function, "name"), parse_if_json(dig(function, "arguments")))
            self._unanswered.setdefault(to_text(id), []).append(call)

    def _take(self, id: Json) -> int | None:
        waiting = self._unanswered.pop(to_text(id), None)
        if waiting and waiting[:-1]:
            self._unanswered[to_text(id)] = waiting[:-1]
        return waiting[-1] if waiting else None


def _hides_calls(message: Object) -> bool:
    """Other APIs keep lists of messages too, with their calls in items, parts, blocks or an `action` of their own."""
    if message.get("role") != "assistant":
        return message.get("role") not in SPEAKERS and message.get("type") != "reasoning"
    if (requests := message.get("tool_calls")) and objects(requests) != requests:
        return True
    kinds = (to_text(block.get("type", list(block))) for block in objects(message.get("content")))
    acts = message.get("action") and not message.get("tool_calls")
    return bool(acts or message.get("parts")) or any("tool" in kind for kind in kinds)
