"""Show what `lanes run` would do with the same arguments, and why."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from lanes import text
from lanes.app.planning import plan_for
from lanes.cli.selection_arguments import add_run_flags, add_selection, request_from
from lanes.config.locate import find_root
from lanes.config.model.job import Job
from lanes.errors import EXIT_FAILED, NothingFailed, UsageError
from lanes.plan.command_lines import command_line
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.sharing.waits import find_waits
from lanes.preflight.checks import skip_for_secrets
from lanes.preflight.ignore_rules import add_ignore_rules
from lanes.report.sanitize import one_line
from lanes.reuse.reasons_file import Reasons
from lanes.secrets.masker import Masker

EXAMPLE = """
lanes plan main
lanes plan main --changed
lanes plan compat --diff
"""

TestLanes = dict[str, dict[str, str]]  # For each suite, the lane that runs each test.
Changes = dict[str, Reasons | str]  # For each pytest job, why its test files would run, or why that is not known.

_MAX_ID_COLUMN_WIDTH = 40
_MAX_COMMAND_WIDTH = 60
_MAX_WAITS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--json", action="store_true", help="print the plan as JSON")
    parser.add_argument("--tests", action="store_true", help="list each test with the lane that runs it")
    parser.add_argument(
        "--diff", action="store_true", help="show the changes that `patches` would make in each matrix cell"
    )
    add_run_flags(parser)


def execute(args: argparse.Namespace) -> int:
    """Print the plan's jobs, its tests or its patches, with secrets masked."""
    if args.diff and (args.json or args.tests):
        raise UsageError("--diff prints diffs alone. Leave out --json and --tests.")
    try:
        plan = skip_for_secrets(plan_for(request_from(args)))
    except NothingFailed as message:
        if not args.json:
            raise
        print(message, file=sys.stderr)  # A program that reads stdout expects JSON there.
        empty_plan = {"root": str(find_root(Path.cwd())), "jobs": [], "deferred": [], "waits": []}
        sys.stdout.buffer.write(_format_json(empty_plan))
        return 0
    # A job's command includes the arguments after `--`, which may hold a token.
    masker = Masker.for_environment(os.environ, plan.secret_names)
    if args.diff:
        return _print_diffs(plan, masker)
    tests = _collect_tests(plan) if args.tests else None
    changes = _explain_changes(plan) if plan.request.changed and tests is None else {}
    if args.json:
        document = _mask_strings(msgspec.to_builtins(_json_document(plan, tests, changes)), masker)
        output = _format_json(document)
    else:
        lines = _job_lines(plan, changes, masker) if tests is None else _test_lines(tests)
        output = masker.clean("".join(f"{line}\n" for line in lines)).encode()
    sys.stdout.buffer.write(output)
    return 0


def _format_json(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def _mask_strings(node: object, masker: Masker) -> object:
    """Return a copy of a JSON document in which each string value is masked.

    Masking the encoded text instead would let a secret such as `1234` match a number, and break the JSON.
    """
    if isinstance(node, dict):
        return {key: _mask_strings(value, masker) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_mask_strings(item, masker) for item in node]
    if isinstance(node, str):
        return masker.mask_text(node)
    return node


def _job_lines(plan: Plan, changes: Changes, masker: Masker) -> Iterator[str]:
    """Yield one line for each job, the reasons why jobs will wait for each other, and a line with the totals."""
    width = min(_MAX_ID_COLUMN_WIDTH, max(map(len, plan.jobs), default=0))
    skipped = 0
    for job in plan.jobs.values():
        if job.settled:
            skipped += 1
            action, detail = "skip", f"because {job.settled.reason}"
        else:
            # The command is masked first, because the rest of a secret that has been cut short might not be found.
            command = one_line(masker.mask_text(_describe_command(job.definition)), _MAX_COMMAND_WIDTH)
            action, detail = "run", f"{command}  ({'; '.join(_remarks(plan, job))})"
        yield f"{action:<5} {one_line(job.id):<{width}}  {one_line(detail)}"
        if job.id in changes:
            yield from (f"      {one_line(line)}" for line in _change_lines(changes[job.id]))
    for job_id in _jobs_for_later(plan):
        yield f"later {one_line(job_id):<{width}}  in `lanes merge --finish`"
    yield from _wait_lines(plan)
    totals = f"{text.count(len(plan.jobs) - skipped, 'job')} to run"
    if skipped:
        totals += f", {skipped:,} skipped"
    yield totals


def _change_lines(reasons: Reasons | str) -> Iterator[str]:
    """Yield a line for each test file that would run, with the reason, and a line with the totals."""
    if isinstance(reasons, str):
        yield f"which test files would run is not known, because pytest did not check its record: {reasons}"
        return
    for file, reason in reasons.ran.items():
        yield f"{file}: {reason}"
    yield f"{text.count(len(reasons.ran), 'test file')} to run, {len(reasons.reused):,} reused"


def _wait_lines(plan: Plan) -> Iterator[str]:
    """Yield each reason why jobs will wait for each other. Advice that several reasons share is given once."""
    waits = find_waits(plan)
    advised = set()
    for wait in waits[:_MAX_WAITS]:
        verb = "take turns"
        if wait.kind == "serial":
            verb = "and the other jobs take turns"
        yield one_line(f"wait  {text.list_briefly(wait.jobs)} {verb}, because {wait.reason}.")
        if wait.advice not in advised:
            advised.add(wait.advice)
            yield f"      {wait.advice}"
    if len(waits) > _MAX_WAITS:
        yield f"wait  for {text.count(len(waits) - _MAX_WAITS, 'more reason')}, which --json lists."


def _describe_command(definition: Job) -> str:
    """Return the job's command line, or a few words for a job that runs an agent or assertion files."""
    if definition.nox or definition.tox:
        words = ["nox", "-s", definition.nox] if definition.nox else ["tox", "run", "-e", str(definition.tox)]
        if definition.args:
            words += ["--", *definition.args]
        return command_line(words)
    if definition.run:
        return definition.run.strip() if isinstance(definition.run, str) else command_line(definition.run)
    if definition.agent:
        return f"agent {definition.agent.vendor}"
    return "assertions"


def _remarks(plan: Plan, job: PlannedJob) -> Iterator[str]:
    """Yield short phrases that say why the job is in the plan, and how it will run."""
    if job.why:
        yield job.why
    if job.needs:
        yield f"needs {text.list_briefly(job.needs)}"
    if job.after:
        yield f"after {text.list_briefly(job.after)}"
    if job.python and job.python.source == "key" and "python" not in job.matrix:
        yield f"Python {job.python.text}"
    if job.definition.suite:
        yield f"suite {job.definition.suite}"
    if job.has_workers:
        from lanes.plan.worker_modes import describe_workers

        yield describe_workers(plan, job)
    if job.trial_count:
        yield _describe_trials(job)
    if job.definition.container:
        yield "in a container"
    if job.definition.serial:
        yield "alone"


def _describe_trials(job: PlannedJob) -> str:
    description = text.count(job.trial_count, "trial")
    if job.trial_count > 1:
        description += " in parallel" if job.has_parallel_trials else " one after another"
    if job.definition.pass_rate < 1:
        description += f", of which {job.definition.pass_rate * 100:g}% must pass"
    return description


def _json_document(plan: Plan, tests: TestLanes | None, changes: Changes) -> dict[str, object]:
    jobs = [_json_job(job) for job in plan.jobs.values()]
    for job, fields in zip(plan.jobs, jobs, strict=True):
        if reasons := changes.get(job):
            is_known = not isinstance(reasons, str)
            fields["changed"] = reasons if is_known else {"error": reasons}
    document: dict[str, object] = {"root": str(plan.root), "jobs": jobs, "deferred": _jobs_for_later(plan)}
    document["waits"] = find_waits(plan)
    if tests:
        document["tests"] = tests
    return document


def _json_job(job: PlannedJob) -> dict[str, object]:
    return {
        "id": job.id,
        "lane": job.lane,
        "name": job.name,
        "matrix": job.matrix,
        "python": job.python.text if job.python else None,
        "needs": job.needs,
        "after": job.after,
        "definition": job.definition,
        "worker_mode": job.worker_mode if job.definition.suite else None,
        "trials": job.trial_count or None,
        "action": "skip" if job.settled else "run",
        "reason": job.settled.reason if job.settled else job.why,
    }


def _collect_tests(plan: Plan) -> TestLanes:
    from lanes.app.list_tests import tests_by_lane

    add_ignore_rules(plan.root, out=None, on_ci=plan.on_ci)  # Collecting tests may build an environment in .lanes.
    return tests_by_lane(plan)


def _explain_changes(plan: Plan) -> Changes:
    from lanes.app.explain_changes import explain_changes

    add_ignore_rules(plan.root, out=None, on_ci=plan.on_ci)
    return explain_changes(plan)


def _test_lines(tests: TestLanes) -> Iterator[str]:
    for suite, lane_by_test in tests.items():
        width = max(map(len, lane_by_test.values()), default=0)
        yield f"suite {one_line(suite)}: {text.count(len(lane_by_test), 'test')}"
        for test, lane in lane_by_test.items():
            yield f"  {one_line(lane):<{width}}  {one_line(test)}"


def _print_diffs(plan: Plan, masker: Masker) -> int:
    """Print the diff that each job's patches make. Return a failing exit code if a patch cannot be applied."""
    from lanes.secrets.diffs import mask_diff
    from lanes.workspace.patch_preview import previews

    exit_code = 0
    has_patches = False
    for preview in previews(plan):
        has_patches = True
        heading = f"# {one_line(preview.job)}"
        if preview.problem:
            heading += f": {preview.problem}"
            exit_code = EXIT_FAILED
        elif not preview.diff:
            heading += ": already as its patches would leave it"
        sys.stdout.buffer.write(masker.clean(f"{heading}\n").encode() + mask_diff(preview.diff, masker, plan.root))
    if not has_patches:
        print("No selected job or cell has a patch.")
    return exit_code


def _jobs_for_later(plan: Plan) -> list[str]:
    """Return the deferred jobs that this run does not start."""
    return [job_id for job_id in plan.scope.deferred if job_id not in plan.jobs]
