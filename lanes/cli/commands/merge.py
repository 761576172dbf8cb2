"""Merges run folders, at any depth under each PATH, or plain JUnit files into one run folder.

Run folders are audited as a whole: every lane, shard, job and test, of one commit and config.
"""

import argparse
from pathlib import Path
from typing import get_args

from lanes.app.merge_runs import merge
from lanes.cli.selection_arguments import add_shared_flags
from lanes.config.model.field_types import System
from lanes.errors import suggest
from lanes.plan.request import Request

EXAMPLE = """
lanes merge shards --out merged --finish
lanes merge build/test-results --out merged
"""

SYSTEMS = get_args(System)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a run folder, a JUnit file, or a folder of either")
    add("--out", required=True, type=Path, metavar="DIR", help="the merged run folder")
    add("--lane", action="append", default=[], metavar="NAME", help="require this lane (default: every lane)")
    add("--expect", action="append", default=[], type=_lane_on_system, metavar="LANE:OS", help="require it on that OS")
    add("--finish", action="store_true", help="run the jobs that wait for every shard")
    add(
        "--min-tests",
        type=_count,
        metavar="N",
        help="require N executed tests in plain files (default: 1)",
    )
    add("--save-timings", action="store_true", help="update the timings file that balances shards")
    add_shared_flags(parser)


def execute(args: argparse.Namespace) -> int:
    request = Request(folder=args.given_folder, slots=args.slots, ci=args.ci, github_check=args.github_check)
    lanes = [*((lane, "") for lane in args.lane), *args.expect]
    return merge(
        args.paths,
        args.out,
        request,
        lanes=lanes,
        finish=args.finish,
        save_timings=args.save_timings,
        min_tests=args.min_tests,
    ).exit_code


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more.")
    return int(text)


def _lane_on_system(text: str) -> tuple[str, str]:
    lane, _, system = text.rpartition(":")
    if not lane or system not in SYSTEMS:
        raise argparse.ArgumentTypeError(f"{text!r} does not end in a colon and a system. {suggest(system, SYSTEMS)}")
    return lane, system
