"""Reads what `report.html` shows of each trial: its rules, its conversation, the end of its log and its files.

An eval can have thousands of trials, and all of them share one size budget. So each trial gets the most detail that
fits its share, and the trials that explain a failure get the largest shares.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from lanes.report.html.conversation_excerpt import KEY_TEXT_FACTOR, excerpt, read_conversation
from lanes.report.html.job_files import CALLS_FILE, list_files, may_hold_secrets
from lanes.report.html.json_element import json_element
from lanes.report.log_tail import read_last_lines
from lanes.report.sanitize import one_line
from lanes.results import GREEN, LOG, JobResult, RuleResult, TrialResult
from lanes.trajectory.display_text import shorten
from lanes.trajectory.transcripts.render_json import Summary

MAX_TOTAL_BYTES = 8_000_000
MAX_TRIAL_BYTES = 1_000_000
MAX_LOG_LINES_WHEN_GREEN = 30

# The weights of the trials' shares.
_FIRST_FAILURE_WEIGHT = 16
_FAILURE_WEIGHT = 3
_PASS_WEIGHT = 1


class _Detail(NamedTuple):
    """How much of a trial is shown."""

    steps: int  # The number of calls, and of messages, at each end of the conversation.
    text_length: int
    log_lines: int
    lists_everything: bool  # Whether the rules that passed are listed, and the files in subfolders.


_DETAILS = (
    _Detail(250, 8_000, 200, True),
    _Detail(60, 1_000, 60, True),
    _Detail(25, 300, 20, True),
    _Detail(12, 120, 10, False),
    _Detail(4, 80, 5, False),
    _Detail(0, 60, 2, False),
)


class TrialDetails(Struct, omit_defaults=True):
    """One trial, as the page's script receives it."""

    job: str
    result: TrialResult
    unlisted_rules: int = 0  # The number of passed rules that were left out of `result.rules`.
    files: list[str] = []
    log: str = ""
    conversation: Summary | None = None


class _Share(NamedTuple):
    """A trial's claim on the budget."""

    job: JobResult
    trial: TrialResult
    weight: int


def trial_elements(jobs: Sequence[JobResult], folder: Path, max_seconds: float) -> Iterator[bytes]:
    """Yield a JSON element for each trial of the jobs, in no order. A job that is not repeated counts as one trial.

    Once the budget is used up or `max_seconds` have passed, a trial gets only its result and its broken rules.
    """
    deadline = time.monotonic() + max_seconds
    shares = [share for job in jobs for share in _shares_of(job)]
    # What a trial leaves of its share goes to those that follow, so the failures and the large trials come last.
    shares.sort(key=lambda share: (share.weight, _content_size(folder, share.trial)))
    unsafe_jobs = {job.id for job in jobs if may_hold_secrets(f"{folder}/{job.dir}")}
    remaining_bytes = MAX_TOTAL_BYTES
    remaining_weight = sum(share.weight for share in shares)
    for job, trial, weight in shares:
        details = TrialDetails(job.id, trial)
        if trial.dir and time.monotonic() < deadline:
            _read_folder(details, f"{folder}/{trial.dir}", job.id in unsafe_jobs, with_log=bool(job.trial_results))
        element = _fit(details, min(MAX_TRIAL_BYTES, remaining_bytes * weight // remaining_weight))
        remaining_bytes -= len(element)
        remaining_weight -= weight
        yield element


def _shares_of(job: JobResult) -> Iterator[_Share]:
    whole_job = TrialResult(number=1, outcome=job.outcome, seconds=job.seconds, dir=job.dir, rules=job.rules)
    failure_weight = _FIRST_FAILURE_WEIGHT
    # The page opens a job at its first failed trial.
    for trial in sorted(job.trial_results or [whole_job], key=lambda trial: trial.outcome != "failed"):
        if trial.outcome in GREEN:
            yield _Share(job, trial, _PASS_WEIGHT)
        else:
            yield _Share(job, trial, failure_weight)
            failure_weight = _FAILURE_WEIGHT


def _content_size(folder: Path, trial: TrialResult) -> int:
    """Return the size of the trial's conversation, or else that of its log."""
    for name in (CALLS_FILE, LOG):
        with suppress(OSError):
            return os.path.getsize(f"{folder}/{trial.dir}/{name}")
    return 0


def _read_folder(details: TrialDetails, folder: str, is_unsafe: bool, with_log: bool) -> None:
    """Fill in the trial's files, its conversation and, `with_log`, the end of its log."""
    files = list_files(folder)
    if is_unsafe or may_hold_secrets(folder):
        files = [LOG] if LOG in files else []
    details.files = [one_line(name) for name in files]
    if CALLS_FILE in files:
        details.conversation = read_conversation(Path(folder, CALLS_FILE))
    is_green = details.result.outcome in GREEN
    if with_log and LOG in files and not (is_green and details.conversation):
        most = _DETAILS[0]
        max_lines = MAX_LOG_LINES_WHEN_GREEN if is_green else most.log_lines
        details.log = "\n".join(read_last_lines(f"{folder}/{LOG}", max_lines, most.text_length * KEY_TEXT_FACTOR))


def _fit(details: TrialDetails, max_bytes: int) -> bytes:
    """Return the JSON element with the most detail that fits, or else one without the conversation and the log."""
    for detail in _DETAILS:
        shortened = _shorten_trial(details, detail)
        element = json_element(b"trial", shortened)
        if len(element) <= max_bytes:
            return element
    return json_element(b"trial", replace(shortened, conversation=None, log=""))


def _shorten_trial(details: TrialDetails, detail: _Detail) -> TrialDetails:
    trial = details.result
    key_text_length = detail.text_length * KEY_TEXT_FACTOR
    rules: list[RuleResult] = []
    marked_calls: set[int] = set()
    for rule in trial.rules:
        if rule.outcome != "passed":
            marked_calls.update(rule.calls)
        if detail.lists_everything or rule.outcome != "passed" or rule.message:
            rules.append(replace(rule, message=shorten(rule.message, key_text_length)))
    conversation = details.conversation
    if conversation:
        conversation = excerpt(conversation, marked_calls, detail.steps, detail.text_length)
    return TrialDetails(
        job=details.job,
        result=replace(trial, reason=shorten(trial.reason, key_text_length), rules=rules),
        unlisted_rules=len(trial.rules) - len(rules),
        files=[name for name in details.files if detail.lists_everything or "/" not in name],
        log="\n".join(details.log.split("\n")[-detail.log_lines :])[-key_text_length:],
        conversation=conversation,
    )
