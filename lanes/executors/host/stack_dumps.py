"""Dumps a fixed list of processes on the host."""

from collections.abc import Callable, Sequence
from pathlib import Path

from lanes.executors.host.host_process_table import HostProcessTable
from lanes.executors.process_tree import ProcessTree
from lanes.system.process_table import Running


def dump(processes: Sequence[Running], folder: Path, mask: Callable[[str], str], timed_out: bool) -> None:
    """Write the processes to `processes.txt` in `folder`, and ask them for their stacks."""
    ProcessTree(HostProcessTable(lambda _: list(processes))).dump_stacks(folder, mask, timed_out)
