"""Applies a job's time limit, a stop and the job's log to the plugin code that the job's slot calls."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lanes.engine.cancellation import Cancellation, Stopped, TimedOut
from lanes.engine.job_output import JobOutput
from lanes.system.processes import may_have_descendants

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
        self._earlier_processes: set[tuple[int, float]] | None = None  # This is None until a plugin is called.

    @contextmanager
    def limit(self, call: str) -> Iterator[None]:
        """Interrupt the block at the time limit or at a stop, and say in the job's result that `call` was running."""
        if self._earlier_processes is None:
            self._earlier_processes = _running_processes()
        try:
            with self._cancellation.interruptible(self._seconds, seconds_after_stop=_MAX_SECONDS_AFTER_STOP):
                yield
        except TimedOut:
            raise TimedOut(f"while {call}") from None
        except Stopped:
            self._output.note(f"the run was stopped while {call}")
            raise

    def kill_processes(self, keep: Sequence[str]) -> None:
        """Kill the host processes that the plugins have left running, except those that match a pattern in `keep`."""
        earlier = self._earlier_processes
        if earlier is None or not may_have_descendants():
            return
        from lanes.system.process_table import kill_descendants

        kill_descendants(lambda process: process.identity in earlier or process.matches(keep))


def _running_processes() -> set[tuple[int, float]]:
    """Return the identities of this slot's descendants, such as the daemons that earlier jobs were allowed to keep."""
    if not may_have_descendants():
        return set()
    from lanes.system.process_table import descendants

    return {process.identity for process in descendants(lambda _: False)}
