"""Finish the teardown of a run that was killed. It is safe to run again.

This ends the run's processes and containers, collects its artifacts and writes its reports. Set the
same secrets as the run had. Otherwise, files that cannot be checked for those secrets are withheld.
"""

import argparse

from lanes.cli.run_dir_argument import add_run_argument, describe_missing_run, find_run_folder
from lanes.errors import LanesError
from lanes.teardown.recovery.finish_dead_run import finish_dead_run

EXAMPLE = """
lanes teardown
lanes teardown out/ci
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)


def execute(args: argparse.Namespace) -> int:
    """Finish the run's teardown, if any is pending.

    It is not an error if the run does not exist, because a pipeline calls this even if the run never started.
    """
    folder = find_run_folder(args.run)
    if folder is None:
        print(f"Nothing to do: there is {describe_missing_run(args.run)}.")
        return 0
    recovery = finish_dead_run(folder)
    if recovery is None:
        print(f"Nothing to do: no teardown is pending in {folder}.")
        return 0
    for remark in recovery.remarks:
        print(remark)
    if recovery.problems:
        raise LanesError("\n".join([f"Part of the teardown of {recovery.id} failed:", *recovery.problems]))
    print(f"Finished the teardown of {recovery.id}. Its reports are in {folder}.")
    return 0
