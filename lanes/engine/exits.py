"""What a process's exit says about its job."""

import signal

from lanes import words
from lanes.engine.protocols import Exit, Verdict
from lanes.system.processes import signal_name

STOPPED = "the run was stopped"

# A process brings the other signals on itself, as with a segfault or an abort.
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_NOT_FOUND = 127


def judge_exit(exit: Exit, timeout: float, script: bool = False) -> Verdict:
    if exit.stopped:
        return Verdict(outcome="cancelled", reason=STOPPED)
    if exit.timed_out:
        return Verdict(outcome="inconclusive", reason=f"timed out after {words.duration(timeout)}", retry=True)
    if exit.detail and exit.code:
        return Verdict(outcome="inconclusive", reason=f"killed: {exit.detail}", retry=True)
    if -exit.code in _FROM_OUTSIDE:
        return Verdict(outcome="inconclusive", reason=f"killed by {signal_name(-exit.code)}", retry=True)
    if exit.code < 0:
        return Verdict(outcome="failed", reason=f"crashed with {signal_name(-exit.code)}", retry=True)
    if exit.code == _NOT_FOUND and script:
        return Verdict(outcome="error", reason="exit code 127: the shell did not find a program that the script names")
    if exit.code:
        return Verdict(outcome="failed", reason=f"exit code {exit.code}", retry=True)
    return Verdict(outcome="passed")
