"""Lets the main process start a slot and send it jobs. The code that runs inside the slot is in `slot_main.py`."""

import os
import time
from collections.abc import Callable, Sequence

from lanes.engine.channel import EVENT_DECODER, JobRequest, Receiver, Sender
from lanes.engine.slot_main import SlotConfig, SlotPipes, serve
from lanes.system import processes

# Starts a slot and returns its process id. The slot must not hold the descriptors in the last argument.
SlotStarter = Callable[[SlotConfig, SlotPipes, Sequence[int]], int]


def fork_slot(config: SlotConfig, pipes: SlotPipes, close: Sequence[int]) -> int:
    """Start a slot by forking, which saves the start of an interpreter, the imports and a copy of the plan."""
    return processes.fork(lambda: serve(config, pipes), close=close)


class Slot:
    """The main process's handle on one slot, which is a child process that runs one job at a time."""

    def __init__(self, config: SlotConfig, start_process: SlotStarter, close: Sequence[int]) -> None:
        request_reader, request_writer = os.pipe()
        event_reader, event_writer = os.pipe()
        self.descriptors = (request_writer, event_reader)  # The ends that stay in the main process.
        try:
            self.pid = start_process(config, SlotPipes(request_reader, event_writer), [*close, *self.descriptors])
        except OSError:
            self.close_pipes()
            raise
        finally:
            os.close(request_reader)
            os.close(event_writer)
        self._requests = Sender(request_writer)
        self.events = Receiver(event_reader, EVENT_DECODER)
        self.job: str | None = None  # The id of the job that it is running.
        self.trial = 0  # If that job is repeated, the number of the trial.
        self.started = 0.0  # When that job started, in Unix time.

    def start_job(self, request: JobRequest) -> None:
        """Tell the idle slot to run a job."""
        self.job = request.job
        self.trial = request.trial
        self.started = time.time()
        self._requests.send(request, wait=True)

    def close_pipes(self) -> None:
        """Close the main process's ends of the pipes, which makes an idle slot exit."""
        for descriptor in self.descriptors:
            os.close(descriptor)
