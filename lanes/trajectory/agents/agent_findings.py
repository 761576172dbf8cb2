"""What the end of an agent's process and its transcript say, before any rule does."""

import re
import signal

from lanes.engine.protocols import ExitStatus
from lanes.outcome import Finding, FindingKind
from lanes.trajectory.json_values import shortened
from lanes.trajectory.transcripts.model import Transcript

_KILLED = (128 + signal.SIGKILL, -signal.SIGKILL)
_NO_CLOSING_EVENT = ("audit-log", "claude-session")
_NO_LOGIN = re.compile(
    r"not (logged in|authenticated)|(please|must) (log ?in|sign in)|run \S{,20} ?/?login"
    r"|auth(entication)? (method|required|failed)|unauthori[sz]ed|token has expired"
    r"|(invalid|incorrect|missing|no) (x-)?api[ _-]key|api key (not valid|is invalid)",
    re.IGNORECASE,
)


def judge_run(
    exit: ExitStatus,
    by_exit: Finding | None,
    transcript: Transcript | str,
    stderr: str,
    login_remedy: str,
    server_failure: str,
) -> Finding | None:
    """Return what is wrong with the run, if anything. `transcript` is text where there is none, and says why."""
    if server_failure and not exit.stopped:
        return Finding(
            FindingKind.UNTRUSTWORTHY,
            server_failure,
            advice="Repair it, or take it out of the agent's settings.",
            retry=True,
        )
    if by_exit and (exit.stopped or exit.timed_out or by_exit.kind == FindingKind.UNTRUSTWORTHY):
        return by_exit
    ending = f" ({by_exit.reason})" if by_exit else ""
    if complaint := _login_complaint(transcript, stderr):
        return Finding(FindingKind.UNTRUSTWORTHY, f"the agent is not logged in: {complaint}. {login_remedy}".strip())
    if isinstance(transcript, str):
        killed = (by_exit and by_exit.kind == FindingKind.CUT_SHORT) or exit.code in _KILLED
        return Finding(
            FindingKind.CUT_SHORT if killed else FindingKind.UNTRUSTWORTHY, transcript.rstrip(".") + ending, retry=True
        )
    if transcript.outcome == "incomplete":
        return Finding(FindingKind.CUT_SHORT, f"its transcript is unfinished{ending}", retry=True)
    if transcript.outcome == "failure":
        reason = f"the agent failed{'' if transcript.calls else ' before its first call'}"
        cause = f": {shortened(transcript.error, 200)}" if transcript.error else ""
        return Finding(
            FindingKind.COMMAND_FAILED if transcript.calls else FindingKind.UNTRUSTWORTHY, reason + cause, retry=True
        )
    # An agent that has said it is done may be killed while it shuts its servers down.
    said_so = transcript.format not in _NO_CLOSING_EVENT
    return None if exit.code in _KILLED and said_so else by_exit


def _login_complaint(transcript: Transcript | str, stderr: str) -> str:
    texts = [stderr]
    if not isinstance(transcript, str):
        if transcript.outcome == "success":
            return ""
        texts = [transcript.error] if transcript.calls else [transcript.error, stderr]
    lines = (line.strip() for text in texts for line in text.splitlines())
    return next((shortened(line, 200).removesuffix(".") for line in lines if _NO_LOGIN.search(line)), "")
