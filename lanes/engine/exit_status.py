"""What a process's exit says about its job."""

import signal

from lanes import text
from lanes.engine.protocols import ExitStatus
from lanes.outcome import Finding, FindingKind
from lanes.system.processes import signal_name

STOPPED = "the run was stopped"

# A process brings the other signals on itself, as with a segfault or an abort.
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_NOT_FOUND = 127


def judge_exit(exit: ExitStatus, timeout: float, script: bool = False) -> Finding | None:
    """Return None for a success."""
    if exit.stopped:
        return Finding(FindingKind.STOPPED, STOPPED)
    if exit.timed_out:
        return Finding(FindingKind.CUT_SHORT, f"timed out after {text.duration(timeout)}", retry=True)
    if exit.detail and exit.code:
        return Finding(FindingKind.CUT_SHORT, f"killed: {exit.detail}", retry=True)
    if -exit.code in _FROM_OUTSIDE:
        return Finding(FindingKind.CUT_SHORT, f"killed by {signal_name(-exit.code)}", retry=True)
    if exit.code < 0:
        return Finding(FindingKind.COMMAND_FAILED, f"crashed with {signal_name(-exit.code)}", retry=True)
    if exit.code == _NOT_FOUND and script:
        return Finding(
            FindingKind.UNTRUSTWORTHY, "exit code 127: the shell did not find a program that the script names"
        )
    if exit.code:
        return Finding(FindingKind.COMMAND_FAILED, f"exit code {exit.code}", retry=True)
    return None
