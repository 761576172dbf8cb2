"""Applies a job's time limit, a stop and the job's log to the plugin code that the job's slot calls."""

from collections.abc import Iterator
from contextlib import contextmanager

from lanes.engine.cancellation import Cancellation, Stopped, TimedOut
from lanes.engine.job_output import JobOutput

# A call that begins after a stop gets this long, so that the results of the tests that did run are still read.
_MAX_SECONDS_AFTER_STOP = 2.0


class PluginSupervision:
    """The `JobSupervision` of one job. `seconds` is the time limit of each call, or None for no limit."""

    def __init__(self, output: JobOutput, cancellation: Cancellation, seconds: float | None) -> None:
        self.masker = output.masker
        self.write_to_log = output.log.write_verbatim
        self._output = output
        self._cancellation = cancellation
        self._seconds = seconds

    @contextmanager
    def limit(self, call: str) -> Iterator[None]:
        """Interrupt the block at the time limit or at a stop, and say in the job's result that `call` was running."""
        try:
            with self._cancellation.interruptible(self._seconds, seconds_after_stop=_MAX_SECONDS_AFTER_STOP):
                yield
        except TimedOut:
            raise TimedOut(f"while {call}") from None
        except Stopped:
            self._output.note(f"the run was stopped while {call}")
            raise
