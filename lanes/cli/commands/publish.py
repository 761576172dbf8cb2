"""Upload a run's artifacts and reports to the project's `publish` target. It is safe to run again."""

import argparse
from pathlib import Path

from msgspec.structs import replace

from lanes.cli.run_dir_argument import add_run_argument, describe_missing_run, find_run_folder
from lanes.config.load import load
from lanes.errors import LanesError, UsageError
from lanes.plan.catalog import declared_secret_names
from lanes.preflight.checks import check_publishing, raise_if_any_failed
from lanes.publish.upload import publish_run
from lanes.results import RunResult
from lanes.run_dir import read_result
from lanes.secrets.masker import declare_secrets
from lanes.teardown.recovery.finish_dead_run import finish_dead_run
from lanes.text import count

EXAMPLE = """
lanes publish
lanes publish out/ci
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)


def execute(args: argparse.Namespace) -> int:
    """Publish the run. If the run was killed, first finish its teardown, which checks its files for secrets."""
    project = load(Path.cwd())
    declare_secrets(declared_secret_names(project))  # A plugin's publisher may print any of them.
    if (target := project.settings.publish) is None:
        raise UsageError("There is nowhere to publish to. Add `publish: {to: FOLDER or URL}` to lanes.yaml.")
    if target.if_missing == "skip":
        # Publishing is all that this command does, so missing credentials are an error here and no reason to skip.
        target = replace(target, if_missing="fail")
    raise_if_any_failed(check_publishing(target))
    if (folder := find_run_folder(args.run)) is None:
        raise UsageError(f"There is {describe_missing_run(args.run)}. Give a run folder, or run a lane.")
    recovery = finish_dead_run(folder)
    if recovery and not recovery.all_checked:
        raise LanesError("\n".join(["Not all of the run could be checked for secrets:", *recovery.problems]))
    run = _read_untrusted_result(folder)
    jobs = [job for job in run.jobs if job.dir and (folder / job.dir).is_dir()]
    publish_run(target, project.root, folder, run.id, [job.dir for job in jobs])
    print(f"Published {count(len(jobs), 'job')} and the reports to {target.to.rstrip('/')}/{run.id}")
    return 0


def _read_untrusted_result(folder: Path) -> RunResult:
    """Read the run's `result.json`, and refuse a run id or a job folder that leads out of the run folder.

    The folder may have come from another machine, and publishing uses these names as paths.
    """
    run = read_result(folder)
    for name in (run.id, *(job.dir for job in run.jobs)):
        if ".." in Path(name).parts or not (folder / name).resolve().is_relative_to(folder):
            raise UsageError(f"{folder / 'result.json'} names {name!r}, which leads out of the run's folder.")
    return run
