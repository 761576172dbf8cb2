"""Run lanes or jobs, together with the jobs that they wait for.

If a single job is selected, the arguments after -- are passed to its command.
"""

import argparse
from pathlib import Path

from lanes.app.run_lanes import run
from lanes.cli.selection_arguments import add_run_flags, add_selection, request_from
from lanes.errors import UsageError

EXAMPLE = """
lanes run main -j 4
lanes run --changed
lanes run main/unit -- -k login
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    add_run_flags(parser)
    add = parser.add_argument
    add("--machine", metavar="ID", help="run the jobs of this machine of the pipeline, as `lanes pipeline` lists them")
    add("--received", type=Path, metavar="DIR", help="the folder with the runs of the machines that it waits for")


def execute(args: argparse.Namespace) -> int:
    request = request_from(args)
    if args.machine is not None:
        from lanes.app.run_machine import run_machine

        return run_machine(request, args.machine, args.received).exit_code
    if args.received:
        raise UsageError("--received is for a machine of a pipeline. Name that with --machine.")
    return run(request).exit_code
