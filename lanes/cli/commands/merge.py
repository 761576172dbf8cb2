"""Combine run folders, or plain JUnit files, into one run folder. Each PATH is searched at any depth.

Run folders are also audited: together they must hold every lane, shard, job and test, and they must
all come from the same commit and config.
"""

import argparse
from pathlib import Path
from typing import get_args

from lanes.app.merge_runs import merge
from lanes.cli.selection_arguments import add_shared_flags, read_baseline, requested_reporters
from lanes.config.load import configured_reporters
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
    add("--out", required=True, type=Path, metavar="DIR", help="the folder to write the merged run to")
    add("--lane", action="append", default=[], metavar="NAME", help="require this lane (default: every lane)")
    add(
        "--expect",
        action="append",
        default=[],
        type=_parse_lane_and_system,
        metavar="LANE:OS",
        help="require this lane on this operating system",
    )
    add("--finish", action="store_true", help="run the jobs that wait for every shard or machine")
    add("--trigger", metavar="SERVER:EVENT", help="require the machines of the pipeline that this event starts")
    add("--base", default="", metavar="COMMIT", help="excuse the lanes whose ci.paths are unchanged since this commit")
    add(
        "--min-tests",
        type=_parse_count,
        metavar="N",
        help="require at least N executed tests in plain JUnit files (default: 1)",
    )
    add("--save-timings", action="store_true", help="update the timings file that balances shards")
    add_shared_flags(parser)


def execute(args: argparse.Namespace) -> int:
    request = Request(
        folder=args.given_folder,
        slots=args.slots,
        baseline=read_baseline(args),
        ci=args.ci,
        github_check=args.github_check,
        github_comment=args.github_comment,
        reporters=(*configured_reporters(Path.cwd()), *requested_reporters(args)),
    )
    lanes_on_any_system = [(lane, "") for lane in args.lane]
    return merge(
        args.paths,
        args.out,
        request,
        lanes=lanes_on_any_system + args.expect,
        finish=args.finish,
        save_timings=args.save_timings,
        min_tests=args.min_tests,
        trigger=args.trigger,
        base=args.base,
    ).exit_code


def _parse_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more.")
    return int(text)


def _parse_lane_and_system(text: str) -> tuple[str, str]:
    lane, _, system = text.rpartition(":")
    if not lane or system not in SYSTEMS:
        raise argparse.ArgumentTypeError(f"{text!r} does not end in a colon and a system. {suggest(system, SYSTEMS)}")
    return lane, system
