"""Writes the `output.log` of a repeated job, which has the end of each trial's log and the trial's outcome."""

import os
from contextlib import suppress
from pathlib import Path

from lanes.results import LOG, JobResult
from lanes.secrets.masker import Masker
from lanes.text import duration

_MAX_BYTES_PER_TRIAL = 64 * 1024


def log_trial(run_folder: Path, job_dir: str, number: int, trial: JobResult, masker: Masker) -> None:
    """Append a trial that has ended to its job's log. A failed write loses nothing, as the trial has its own log."""
    ending = f"--- trial {number}: {trial.outcome} in {duration(trial.seconds)}"
    if reason := trial.reason.partition("\n")[0]:
        ending += f": {masker.clean(reason)}"
    output = b""
    with suppress(OSError):
        output = masker.mask(_end_of_log(run_folder, f"{trial.dir}/{LOG}"))
    if output:
        output = f"--- trial {number}\n".encode() + output.removesuffix(b"\n") + b"\n"
    with suppress(OSError), open(f"{run_folder}/{job_dir}/{LOG}", "ab") as log:
        log.write(output + f"{ending}\n".encode())


def _end_of_log(run_folder: Path, name: str) -> bytes:
    # The trial may have left a link or a named pipe in the place of its log.
    with open(os.open(f"{run_folder}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as log:
        start = max(0, log.seek(0, os.SEEK_END) - _MAX_BYTES_PER_TRIAL)
        log.seek(start)
        end = log.read(_MAX_BYTES_PER_TRIAL)
    if not start:
        return end
    return f"[the start is in {name}]\n".encode() + end.split(b"\n", 1)[-1]
