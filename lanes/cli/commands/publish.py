"""Sends a run's artifacts and reports to the project's `publish` target. It may be repeated."""

import argparse
from pathlib import Path

from msgspec.structs import replace

from lanes.cli.run_dir_argument import add_run, run_folder
from lanes.config.load import load
from lanes.errors import LanesError, UsageError
from lanes.preflight.checks import publishing, refuse
from lanes.publish.upload import publish_job, publish_reports
from lanes.results import RunResult
from lanes.run_dir import read_result
from lanes.teardown.recovery.finish_dead_run import finish
from lanes.text import count

EXAMPLE = """
lanes publish
lanes publish out/ci
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser)


def execute(args: argparse.Namespace) -> int:
    project = load(Path.cwd())
    if (target := project.settings.publish) is None:
        raise UsageError("There is nowhere to publish to. Add `publish: {to: FOLDER or URL}` to lanes.yaml.")
    # To skip is no answer to someone who asks for just this.
    refuse(publishing(replace(target, if_missing="fail") if target.if_missing == "skip" else target))
    if (folder := run_folder(args.run)) is None:
        raise UsageError(f"There is no run{f' {args.run}' if args.run else ''}. Give a run folder, or run a lane.")
    if (remains := finish(folder)) and not remains.all_checked:
        raise LanesError("\n".join(["Not all of the run could be checked for secrets:", *remains.problems]))
    run = _read(folder)
    jobs = [job for job in run.jobs if job.dir and (folder / job.dir).is_dir()]
    for job in jobs:
        publish_job(target, project.root, folder, run.id, job.dir)
    publish_reports(target, project.root, folder, run.id)
    print(f"Published {count(len(jobs), 'job')} and the reports to {target.to.rstrip('/')}/{run.id}")
    return 0


def _read(folder: Path) -> RunResult:
    """The folder may have come from another machine, and its names become paths."""
    run = read_result(folder)
    for name in (run.id, *(job.dir for job in run.jobs)):
        if ".." in Path(name).parts or not (folder / name).resolve().is_relative_to(folder):
            raise UsageError(f"{folder / 'result.json'} names {name!r}, which leads out of the run's folder.")
    return run
