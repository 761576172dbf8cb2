"""Run lanes or jobs, together with the jobs that they wait for.

If a single job is selected, the arguments after -- are passed to its command.
"""

import argparse

from lanes.app.run_lanes import run
from lanes.cli.selection_arguments import add_run_flags, add_selection, request_from

EXAMPLE = """
lanes run main -j 4
lanes run --changed
lanes run main/unit -- -k login
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    add_run_flags(parser)


def execute(args: argparse.Namespace) -> int:
    return run(request_from(args)).exit_code
