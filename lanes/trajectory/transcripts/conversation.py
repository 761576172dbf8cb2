"""Collects the messages and the calls' results of a transcript while it is read, in a bounded amount of memory."""

from collections import deque
from typing import Literal, get_args

from msgspec import Struct

from lanes.trajectory.display_text import escape_controls, shorten

# A "turn" starts each turn of a conversation that has several, and its text is the turn's number.
Role = Literal["turn", "user", "agent", "sub-agent", "error", "warning"]
ROLES = get_args(Role)

MAX_TEXT_LENGTH = 8_000
MESSAGES_AT_EACH_END = 150
MAX_TURN_MESSAGES = 300  # This many starts of turns, prompts and last answers are kept from between the two ends.
FIRST_RESULTS = 4_000
LAST_RESULTS = 250


class Message(Struct):
    """Something that was said in a conversation, or that Lanes says about it."""

    number: int  # The first message is 1. A jump in the numbers shows that messages were left out.
    role: Role
    text: str
    after_call: int  # The number of calls that came before it.


class Conversation:
    """What a transcript has besides its calls. Of a very long one, the start, the end and the turns are kept."""

    def __init__(self) -> None:
        self._message_count = 0
        self._first_messages: list[Message] = []
        self._last_messages: deque[Message] = deque(maxlen=MESSAGES_AT_EACH_END)
        self._turn_messages: list[Message] = []
        self._last_answer: Message | None = None
        self._first_results: dict[int, str] = {}
        self._last_results: deque[tuple[int, str]] = deque(maxlen=LAST_RESULTS)

    def add_message(self, role: Role, text: str, after_call: int) -> None:
        """Append a message, whose secrets must be masked already."""
        self._message_count += 1
        message = Message(self._message_count, role, escape_controls(shorten(text, MAX_TEXT_LENGTH)), after_call)
        if role in ("turn", "user") and len(self._turn_messages) < MAX_TURN_MESSAGES:
            self._turn_messages.append(message)
            if self._last_answer:
                self._turn_messages.append(self._last_answer)
        elif role == "agent":
            self._last_answer = message
        if len(self._first_messages) < MESSAGES_AT_EACH_END:
            self._first_messages.append(message)
        else:
            self._last_messages.append(message)

    def add_result(self, call: int, text: str) -> None:
        """Record a call's output, which must be masked and shortened already."""
        if call < FIRST_RESULTS:
            self._first_results[call] = text
        else:
            self._last_results.append((call, text))

    def messages(self) -> list[Message]:
        """Return the messages that were kept, in order."""
        kept = [*self._first_messages, *self._turn_messages, *self._last_messages]
        if self._last_answer:
            kept.append(self._last_answer)
        by_number = {message.number: message for message in kept}
        return [by_number[number] for number in sorted(by_number)]

    def results(self) -> dict[int, str]:
        """Return the outputs that were kept, by the index of their call."""
        return self._first_results | dict(self._last_results)
