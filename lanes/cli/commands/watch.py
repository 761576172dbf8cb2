"""Run lanes or jobs with --changed, at once and then whenever a file is saved. Ctrl-C quits.

What failed in one run starts first in the next. --force and --fresh apply only to the first run.
If a single job is selected, the arguments after -- are passed to its command.
"""

import argparse

from lanes.cli.selection_arguments import add_run_flags, add_selection, request_from
from lanes.errors import UsageError

EXAMPLE = """
lanes watch main
lanes watch main/unit -- -x
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection(parser, is_repeated=True)
    add_run_flags(parser, is_repeated=True)
    # The watching process starts itself with this flag for each run. The value is the descriptor of a `WatchState`.
    parser.add_argument("--single-run", type=int, help=argparse.SUPPRESS)


def execute(args: argparse.Namespace) -> int:
    if args.failed:
        raise UsageError("`lanes watch` always runs what failed, and runs it first. Leave out --failed.")
    request = request_from(args)
    if args.single_run is not None:
        from lanes.watch.single_run import run_once

        return run_once(request, args.single_run)
    from lanes.watch.watch_loop import watch

    return watch(request, args.given_arguments)
