"""Show the machines of the generated pipeline, and the jobs that each of them runs.

The other actions are steps of that pipeline:

  unchanged  print, as JSON, the ids of the lanes whose ci.paths have not changed since --base
  pythons    find or install each named Python, and link it into --bin
  artifacts  copy the artifacts of each named LANE/JOB from the run folder --run into --out
"""

import argparse
import json
from pathlib import Path

from lanes.errors import UsageError
from lanes.text import count

EXAMPLE = """
lanes pipeline
lanes pipeline unchanged --base origin/main
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", choices=_ACTIONS, default="show", help="what to do (default: show)")
    add("names", nargs="*", metavar="NAME", help="the Pythons, or the jobs")
    add("--base", default="", metavar="COMMIT", help="the commit or branch to compare with")
    add("--bin", type=Path, metavar="DIR", help="the folder that gets a link to each Python")
    add("--run", type=Path, metavar="DIR", help="the run folder that has the artifacts")
    add("--out", type=Path, metavar="DIR", help="the folder that gets the artifacts")


def execute(args: argparse.Namespace) -> int:
    _ACTIONS[args.action](args)
    return 0


def _describe(args: argparse.Namespace) -> None:
    from lanes.ci.describe_layout import describe_layout
    from lanes.config.load import load
    from lanes.pipeline.layout import lay_out
    from lanes.pipeline.path_filters import unchanged_lanes

    if args.names:
        raise UsageError(f"`lanes pipeline {args.action}` takes no names.")
    project = load(Path.cwd())
    layout = lay_out(project)
    if args.action == "unchanged":
        print(json.dumps([layout.lane_ids[lane] for lane in unchanged_lanes(project, layout, args.base)]))
    else:
        print("\n".join(describe_layout(layout)))


def _provide_pythons(args: argparse.Namespace) -> None:
    from lanes.ci.provide_pythons import provide_pythons

    if args.bin is None:
        raise UsageError("`lanes pipeline pythons` needs --bin DIR.")
    provide_pythons(args.names, args.bin)


def _export_artifacts(args: argparse.Namespace) -> None:
    from lanes.merge.restore_artifacts import export_artifacts

    if not (args.run and args.out and args.names):
        raise UsageError("`lanes pipeline artifacts` needs --run DIR, --out DIR and at least one LANE/JOB.")
    print(f"Copied {count(export_artifacts(args.run, args.names, args.out), 'file')} into {args.out}.")


_ACTIONS = {"show": _describe, "unchanged": _describe, "pythons": _provide_pythons, "artifacts": _export_artifacts}
