"""Carries messages between the main process and a slot, as lines of JSON on a pipe."""

import os
from typing import Any

import msgspec

from lanes.events import JobFinished, JobProgress, TestFinished, TestsPlanned, TestsReused
from lanes.results import JobResult
from lanes.secrets.mask_fields import mask_fields
from lanes.secrets.masker import Masker
from lanes.spending import Spending

_READ_SIZE = 2**16


class ScreenOutput(msgspec.Struct, frozen=True, tag=True):
    """Masked output of the job that has the terminal, to be shown as it is."""

    job: str
    data: bytes
    has_cursor: bool  # A command may move the cursor, so Lanes must not draw its status area.


class KeyboardRequest(msgspec.Struct, frozen=True, tag=True):
    """Says whether the job that has the terminal wants the keys that the user types from now on."""

    is_wanted: bool
    passes_interrupt: bool = False  # Ctrl-C is for the job's debugger, and does not stop the run.


SlotEvent = JobProgress | TestsPlanned | TestFinished | TestsReused | JobFinished | ScreenOutput | KeyboardRequest


class JobRequest(msgspec.Struct):
    """The message that tells a slot to run one job of the plan."""

    job: str
    needed: list[JobResult]  # The results of the jobs in its `needs` and `after`.
    # `PlannedJob` describes these fields.
    granted_cores: int = 1
    trial: int = 0
    spent_before: Spending = Spending()


REQUEST_DECODER = msgspec.json.Decoder(JobRequest)
EVENT_DECODER = msgspec.json.Decoder(SlotEvent)


class Sender:
    """The writing end of a pipe. It buffers the messages that do not fit into the pipe."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._unsent = bytearray()

    @property
    def backlog(self) -> int:
        """The number of bytes that did not fit into the pipe yet."""
        return len(self._unsent)

    def send(self, message: SlotEvent | JobRequest, wait: bool) -> None:
        """Send a message, after any that are still buffered.

        Without `wait` this never blocks. A slot then still enforces its job's timeout while the main process is stuck
        on a stalled terminal and reads nothing.
        """
        self.queue(message)
        self.flush(wait)

    def queue(self, message: SlotEvent | JobRequest) -> None:
        """Buffer a message until the next `flush`."""
        self._unsent += msgspec.json.encode(message) + b"\n"

    def flush(self, wait: bool = False) -> None:
        """Write the buffered messages: all of them with `wait`, and otherwise as much as the pipe takes."""
        if not self._unsent:
            return
        os.set_blocking(self.descriptor, wait)
        try:
            while self._unsent:
                written = os.write(self.descriptor, self._unsent)
                del self._unsent[:written]
        except BlockingIOError:
            pass
        except BrokenPipeError:  # The reader has died. This process learns that from the pipe that it reads.
            self._unsent.clear()


class EventSender(Sender):
    """Sends a slot's events with their secrets masked. A slot may know more secrets than the main process does.

    Reused results arrive by the thousand, so only their number is sent.
    """

    def __init__(self, descriptor: int, masker: Masker) -> None:
        super().__init__(descriptor)
        self._masker = masker
        self._unsent_reused: dict[str, int] = {}

    def queue(self, message: SlotEvent | JobRequest) -> None:
        if isinstance(message, TestFinished) and message.case.reused:
            self._unsent_reused[message.job] = self._unsent_reused.get(message.job, 0) + 1
            return
        self._queue_reused_count()
        super().queue(mask_fields(message, self._masker))

    def flush(self, wait: bool = False) -> None:
        self._queue_reused_count()
        super().flush(wait)

    def _queue_reused_count(self) -> None:
        while self._unsent_reused:
            super().queue(TestsReused(*self._unsent_reused.popitem()))


class Receiver:
    """The reading end of a pipe."""

    def __init__(self, descriptor: int, decoder: msgspec.json.Decoder[Any]) -> None:
        self.descriptor = descriptor
        self._decoder = decoder
        self._partial_line = b""

    def receive(self) -> list[Any] | None:
        """Read once, and return the messages that are now complete. Return None once the sender has gone."""
        data = os.read(self.descriptor, _READ_SIZE)
        if not data:
            return None
        lines, _, self._partial_line = (self._partial_line + data).rpartition(b"\n")
        return self._decoder.decode_lines(lines)
