"""Decides from an agent's exit status and transcript whether it crashed, met an outage or was not logged in."""

import re
import signal

from lanes.engine.executor_protocol import ExitStatus
from lanes.outcome import Finding, FindingKind
from lanes.text import without_full_stop
from lanes.trajectory.display_text import shorten
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.outages import describe_outage, is_outage

_KILLED_EXIT_CODES = (128 + signal.SIGKILL, -signal.SIGKILL)
_FORMATS_WITHOUT_CLOSING_EVENT = ("audit-log", "claude-session")
_LOGIN_ERROR = re.compile(
    r"not (logged in|authenticated)|(please|must) (log ?in|sign in)|run \S{,20} ?/?login"
    r"|auth(entication)? (method|required|failed)|unauthori[sz]ed|token has expired|failed to authenticate"
    r"|(invalid|incorrect|missing|no) (x-)?api[ _-]key|api key (not valid|is invalid)",
    re.IGNORECASE,
)


def judge_agent_run(
    exit_status: ExitStatus,
    exit_finding: Finding | None,
    transcript: Transcript | str,
    stderr: str,
    login_remedy: str,
    server_failure: str,
) -> Finding | None:
    """Return what went wrong with the agent's run, such as a missing login or a timeout, or None if nothing did.

    `exit_finding` is what the exit status alone would mean. If no transcript could be read, `transcript` is a string
    that says why. Trajectory rules are not checked here.
    """
    if server_failure and not exit_status.stopped:
        advice = "Repair it, or take it out of the agent's settings."
        return Finding(FindingKind.UNTRUSTWORTHY, server_failure, advice=advice, retry=True)
    interrupted = exit_status.stopped or exit_status.timed_out
    if not exit_status.stopped and (outage := _find_outage(transcript, stderr, exit_finding)):
        timeout_note = f"{exit_finding.reason}: " if exit_finding and exit_status.timed_out else ""
        return Finding(FindingKind.CUT_SHORT, timeout_note + describe_outage(outage), retry=True)
    if exit_finding and (interrupted or exit_finding.kind == FindingKind.UNTRUSTWORTHY):
        return exit_finding
    if login_error := _find_login_error(transcript, stderr):
        return Finding(FindingKind.UNTRUSTWORTHY, f"the agent is not logged in: {login_error}. {login_remedy}".strip())

    exit_note = f" ({exit_finding.reason})" if exit_finding else ""
    killed = exit_status.code in _KILLED_EXIT_CODES
    if isinstance(transcript, str):
        reason = without_full_stop(transcript) + exit_note
        if killed or (exit_finding and exit_finding.kind == FindingKind.CUT_SHORT):
            return Finding(FindingKind.CUT_SHORT, reason, retry=True)
        if exit_finding and (last_line := stderr.strip().rpartition("\n")[2]) and not last_line.startswith("lanes: "):
            reason += f". Its log ends with: {without_full_stop(shorten(last_line, 200))}"
        return Finding(FindingKind.UNTRUSTWORTHY, reason, retry=True)
    if transcript.outcome == "incomplete":
        return Finding(FindingKind.CUT_SHORT, f"its transcript is unfinished{exit_note}", retry=True)
    if transcript.outcome == "failure":
        return _reported_failure(transcript)
    # An agent that has reported success may be killed while it shuts its servers down, which is harmless.
    if killed and transcript.format not in _FORMATS_WITHOUT_CLOSING_EVENT:
        return None
    return exit_finding


def _find_outage(transcript: Transcript | str, stderr: str, exit_finding: Finding | None) -> str:
    """Return the error with which the model's service cut the run short, or an empty string."""
    if isinstance(transcript, Transcript):
        return transcript.outage
    if exit_finding is None or exit_finding.kind != FindingKind.COMMAND_FAILED:
        return ""
    # Cursor prints no event if its first request fails, and gives the error as its last line on stderr.
    last_line = stderr.strip().rpartition("\n")[2]
    return last_line if is_outage(last_line) and not _LOGIN_ERROR.search(last_line) else ""


def _reported_failure(transcript: Transcript) -> Finding:
    """Return the finding for an agent that says it failed.

    A failure before the first call, such as a model that does not exist, is no evidence about the agent's behaviour.
    """
    cause = f": {shorten(transcript.error, 200)}" if transcript.error else ""
    if transcript.calls:
        return Finding(FindingKind.COMMAND_FAILED, f"the agent failed{cause}", retry=True)
    return Finding(FindingKind.UNTRUSTWORTHY, f"the agent failed before its first call{cause}", retry=True)


def _find_login_error(transcript: Transcript | str, stderr: str) -> str:
    """Return the line in which an unsuccessful agent says that it is not logged in, or an empty string."""
    if isinstance(transcript, str):
        text = stderr
    elif transcript.outcome == "success":
        return ""
    elif transcript.calls:
        text = transcript.error  # An agent that made calls was logged in, so its stderr is about something else.
    else:
        text = f"{transcript.error}\n{stderr}"
    for line in text.splitlines():
        if _LOGIN_ERROR.search(line.strip()):
            return without_full_stop(shorten(line.strip(), 200))
    return ""
