"""Finishes the teardown of a run that was killed: its processes, containers, artifacts and reports.

Give it the run's secrets, or it withholds the files that it cannot check. It may be repeated.
"""

import argparse

from lanes.cli.run_dir_argument import add_run, run_folder
from lanes.errors import LanesError
from lanes.teardown.recovery.finish_dead_run import finish

EXAMPLE = """
lanes teardown
lanes teardown out/ci
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser)


def execute(args: argparse.Namespace) -> int:
    # A pipeline calls this whatever has happened, also when the run never began.
    if (folder := run_folder(args.run)) is None:
        print(f"Nothing to do: there is no run{f' {args.run}' if args.run else ''}.")
    elif (remains := finish(folder)) is None:
        print(f"Nothing to do: no teardown is pending in {folder}.")
    else:
        for remark in remains.remarks:
            print(remark)
        if remains.problems:
            raise LanesError("\n".join([f"Part of the teardown of {remains.id} failed:", *remains.problems]))
        print(f"Finished the teardown of {remains.id}. Its reports are in {folder}.")
    return 0
