"""Gives the code that runs a job one object for writing to the job's result, its log and the run's reporters."""

from pathlib import Path

from lanes.engine.channel import Sender, SlotEvent
from lanes.engine.job_log import Log
from lanes.events import JobProgress
from lanes.results import JobResult, Outcome
from lanes.secrets.masker import Masker


class JobOutput:
    """Holds a job's result and its log, and sends the job's progress and test events to the main process."""

    def __init__(
        self, result: JobResult, log_path: Path, masker: Masker, events: Sender, excusable: tuple[Outcome, ...]
    ) -> None:
        self.result = result
        self.excusable = excusable  # For a trial, the red outcomes that can leave its job green.
        self.masker = masker
        self.log = Log(log_path, masker)
        self.took_input = False  # The user has typed into one of the job's commands.
        self.notes_for_this_run: set[str] = set()
        self._events = events

    def emit(self, event: SlotEvent) -> None:
        """Send an event to the reporters, without waiting for them."""
        self._events.send(event, wait=False)

    def queue_event(self, event: SlotEvent) -> None:
        """Buffer an event until `flush_events`, so that many events cost one write."""
        self._events.queue(event)

    def flush_events(self) -> None:
        """Send the events that were queued or did not fit into the pipe earlier, without waiting."""
        self._events.flush()

    def progress(self, text: str, lasting: bool = False) -> None:
        """Show what the job is busy with. If `lasting`, the text gets a line of its own in the run's output."""
        self.emit(JobProgress(self.result.id, text, lasting))

    def note(self, text: str, this_run_only: bool = False) -> None:
        """Add a note to the job's result. The summary shows it at the end of the run.

        With `this_run_only`, the result cache does not store the note, because it would be untrue in a later hit.
        """
        note = self.masker.clean(text)  # The result cache stores notes, and does not mask them itself.
        if note not in self.result.notes:
            self.result.notes.append(note)
        if this_run_only:
            self.notes_for_this_run.add(note)
