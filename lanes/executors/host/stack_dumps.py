"""What a job's processes on the host are doing."""

import os
import shlex
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from lanes.system.process_table import Running, handles
from lanes.system.processes import send
from lanes.system.subprocesses import CommandFailed, capture


def dump(processes: Sequence[Running], folder: Path, mask: Callable[[str], str], timed_out: bool) -> None:
    lines = [
        f"{each.pid:>8} {each.state:<10} {'  ' * each.depth}{shlex.join(each.argv) or each.name}" for each in processes
    ]
    (folder / "processes.txt").write_text(mask("\n".join([f"{'PID':>8} {'STATE':<10} COMMAND", *lines, ""])), "utf-8")
    # The pytest plugin answers SIGURG with its stacks. It is harmless where nothing handles it.
    asked = [each for each in processes if is_python(each) and handles(each.pid, signal.SIGURG) is not False]
    for process in asked:
        send(process.pid, signal.SIGURG)
    for process in processes:
        if timed_out and os.path.basename(process.program) == "java":
            _jvm_stacks(process, folder, mask)
    time.sleep(0.2 if asked else 0)


def is_python(process: Running) -> bool:
    return os.path.basename(process.program).lower().startswith(("python", "pypy"))


def _jvm_stacks(process: Running, folder: Path, mask: Callable[[str], str]) -> None:
    try:
        stacks = capture(
            [str(Path(process.program).with_name("jcmd")), str(process.pid), "Thread.print"], folder, {}, 15
        )
    except CommandFailed:
        send(process.pid, signal.SIGQUIT)  # a runtime without jcmd prints them on its own output
        time.sleep(0.5)
    else:
        (folder / f"jvm-{process.pid}.txt").write_text(mask(stacks), "utf-8")
