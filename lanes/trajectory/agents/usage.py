"""Adds what an agent or a judge has used to the job's result, and ends an agent that exceeds the job's budget."""

import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.budget import exceeded_so_far
from lanes.engine.supervisor import Supervisor
from lanes.errors import LanesError
from lanes.results import JobResult, Usage
from lanes.spending import Spending, total_spending
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.read_transcript import read_transcript

_MIN_SECONDS_BETWEEN_CHECKS = 0.5


def add_usage(result: JobResult, transcript: Transcript) -> None:
    """Add a transcript's tokens and cost to the job's totals."""
    used = transcript.usage
    tokens = Usage(input_tokens=used.input_tokens, output_tokens=used.output_tokens)
    total = total_spending([result, Spending(tokens, used.cost_usd)])
    result.usage, result.cost_usd = total.usage, total.cost_usd


class BudgetWatch:
    """Follows the usage in a growing transcript, so that an agent in a loop does not spend without limit."""

    def __init__(self, supervisor: Supervisor, file: Path) -> None:
        self.excess = ""  # Once the job is over its budget, this says by how much.
        self._supervisor = supervisor
        self._budget = supervisor.job.definition.budget
        self._file = file
        self._next_check = time.monotonic() + _MIN_SECONDS_BETWEEN_CHECKS

    def check(self, transcript: Transcript) -> None:
        """Set `excess` if this transcript, with the job's earlier attempts and trials, is over the budget."""
        total = replace(self._supervisor.output.result)
        add_usage(total, transcript)
        self.excess = self.excess or exceeded_so_far(self._supervisor.job, total)

    def on_tick(self) -> None:
        """Read the transcript now and then, and end the agent's processes if it is over the budget."""
        began = time.monotonic()
        if not self._budget or self.excess or began < self._next_check:
            return
        with suppress(LanesError):  # The agent may have printed too little so far to tell the format.
            self.check(read_transcript(self._file))
        # A long transcript is read less often, so that reading takes at most a tenth of the time.
        self._next_check = time.monotonic() + max(_MIN_SECONDS_BETWEEN_CHECKS, 10 * (time.monotonic() - began))
        if self.excess:
            self._supervisor.end_processes(everything=False)
