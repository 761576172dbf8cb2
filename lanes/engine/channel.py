"""Messages between the main process and a slot: JSON lines on a pipe."""

import os
from contextlib import suppress
from typing import Any

import msgspec

from lanes.events import JobFinished, JobProgress, TestFinished, TestsPlanned
from lanes.results import JobResult

SlotEvent = JobProgress | TestsPlanned | TestFinished | JobFinished


class Order(msgspec.Struct):
    job: str
    needed: list[JobResult]


class Sender:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._unsent = bytearray()

    def send(self, message: SlotEvent | Order, wait: bool) -> None:
        """Without `wait` it never blocks: a stalled terminal must not keep a slot from enforcing its timeout."""
        self._unsent += msgspec.json.encode(message) + b"\n"
        self.flush(wait)

    def flush(self, wait: bool = False) -> None:
        if not self._unsent:
            return
        os.set_blocking(self.descriptor, wait)
        with suppress(BlockingIOError):
            try:
                while self._unsent:
                    del self._unsent[: os.write(self.descriptor, self._unsent)]
            except BrokenPipeError:  # the other side has died, which its own pipe tells
                self._unsent.clear()


class Receiver:
    def __init__(self, descriptor: int, decoder: msgspec.json.Decoder[Any]) -> None:
        self.descriptor = descriptor
        self._decoder = decoder
        self._begun = b""

    def receive(self) -> list[Any] | None:
        """The messages that one read completes; None once the other side has gone."""
        data = os.read(self.descriptor, 2**16)
        if not data:
            return None
        lines, _, self._begun = (self._begun + data).rpartition(b"\n")
        return self._decoder.decode_lines(lines)


ORDERS = msgspec.json.Decoder(Order)
EVENTS = msgspec.json.Decoder(SlotEvent)
