"""Turns the exit status of a job's process into a `Finding`: a reason not to pass, such as "exit code 1".

`lanes.outcome` decides the job's outcome from the findings.
"""

import signal

from lanes import text
from lanes.engine.executor_protocol import ExitStatus
from lanes.outcome import Finding, FindingKind
from lanes.system.processes import signal_name

STOPPED = "the run was stopped"

# These signals come from another process. Any other, such as SIGSEGV or SIGABRT, means that the process has crashed.
_EXTERNAL_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_SHELL_COMMAND_NOT_FOUND = 127


def judge_exit(exit: ExitStatus, timeout: float, script: bool = False) -> Finding | None:
    """Return why a process failed, such as a timeout, a crash or its exit code, or None if it succeeded.

    `timeout` is the time limit to name in the reason. `script` says that the process was a shell, whose exit code 127
    means that a program is missing.
    """
    if exit.stopped:
        return Finding(FindingKind.STOPPED, STOPPED)
    if exit.quit_debugger:
        return Finding(FindingKind.CUT_SHORT, "the debugger was quit")
    if exit.timed_out:
        return Finding(FindingKind.CUT_SHORT, f"timed out after {text.duration(timeout)}", retry=True)
    if exit.detail and exit.code:
        return Finding(FindingKind.CUT_SHORT, f"killed: {exit.detail}", retry=True)
    if -exit.code in _EXTERNAL_SIGNALS:
        return Finding(FindingKind.CUT_SHORT, f"killed by {signal_name(-exit.code)}", retry=True)
    if exit.code < 0:
        return Finding(FindingKind.COMMAND_FAILED, f"crashed with {signal_name(-exit.code)}", retry=True)
    if exit.code == _SHELL_COMMAND_NOT_FOUND and script:
        return Finding(
            FindingKind.UNTRUSTWORTHY, "exit code 127: the shell did not find a program that the script names"
        )
    if exit.code:
        return Finding(FindingKind.COMMAND_FAILED, f"exit code {exit.code}", retry=True)
    return None
