"""Shows what `lanes run` would do with the same arguments, and why."""

import argparse
import os
import sys
from collections.abc import Iterator

import msgspec

from lanes import text
from lanes.app.planning import plan_for
from lanes.cli.selection_arguments import add_run_flags, add_selection, request_from
from lanes.errors import EXIT_FAILED, UsageError
from lanes.plan.job_arguments import command_line
from lanes.plan.request import Plan, PlannedJob
from lanes.preflight.checks import skip_for_secrets
from lanes.preflight.ignore_rules import add_ignore_rules
from lanes.report.sanitize import one_line
from lanes.secrets.masker import Masker

EXAMPLE = """
lanes plan main
lanes plan compat --diff
"""

Tests = dict[str, dict[str, str]]  # for each suite, each test's lane


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--json", action="store_true", help="print it as JSON")
    parser.add_argument("--tests", action="store_true", help="collect each suite, and list each test's lane")
    parser.add_argument("--diff", action="store_true", help="show what each cell's patches change")
    add_run_flags(parser)


def execute(args: argparse.Namespace) -> int:
    if args.diff and (args.json or args.tests):
        raise UsageError("--diff prints diffs alone. Leave out --json and --tests.")
    plan = skip_for_secrets(plan_for(request_from(args)))
    if args.diff:
        return _print_diffs(plan)
    tests = _tests(plan) if args.tests else None
    masker = _masker(plan)  # a command shows the arguments after `--`, which may hold a token
    if args.json:
        document = _mask_strings(msgspec.to_builtins(_as_json(plan, tests)), masker)
        output = msgspec.json.format(msgspec.json.encode(document)) + b"\n"
    else:
        lines = _job_lines(plan, masker) if tests is None else _test_lines(tests)
        output = masker.clean("".join(f"{line}\n" for line in lines)).encode()
    sys.stdout.buffer.write(output)
    return 0


def _masker(plan: Plan) -> Masker:
    return Masker.for_environment(os.environ, plan.secret_names)


def _mask_strings(node: object, masker: Masker) -> object:
    """Mask a document before it is encoded, so that a secret such as `1234` cannot break its JSON."""
    if isinstance(node, dict):
        return {key: _mask_strings(value, masker) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_mask_strings(item, masker) for item in node]
    return masker.mask_text(node) if isinstance(node, str) else node


def _job_lines(plan: Plan, masker: Masker) -> Iterator[str]:
    width = min(40, max(map(len, plan.jobs), default=0))
    for job in plan.jobs.values():
        detail = f"because {job.settled.reason}" if job.settled else _describe(job, masker)
        yield f"{'skip' if job.settled else 'run':<5} {one_line(job.id):<{width}}  {one_line(detail)}"
    for id in plan.scope.deferred:
        yield f"later {one_line(id):<{width}}  in `lanes merge --finish`"
    skipped = sum(job.settled is not None for job in plan.jobs.values())
    yield f"{text.count(len(plan.jobs) - skipped, 'job')} to run" + (f", {skipped:,} skipped" if skipped else "")


def _describe(job: PlannedJob, masker: Masker) -> str:
    definition = job.definition
    if definition.nox:
        action = f"nox -s {command_line([definition.nox, *(['--', *definition.args] if definition.args else [])])}"
    elif definition.run:
        action = definition.run.strip() if isinstance(definition.run, str) else command_line(definition.run)
    else:
        action = f"agent {definition.agent.vendor}" if definition.agent else "assertions"
    reasons = [
        job.why,
        job.needs and f"needs {text.list_briefly(job.needs)}",
        job.after and f"after {text.list_briefly(job.after)}",
        definition.suite and f"suite {definition.suite}",
        definition.container and "in a container",
        definition.serial and "alone",
    ]
    return f"{one_line(masker.mask_text(action), 60)}  ({'; '.join(str(reason) for reason in reasons if reason)})"


def _as_json(plan: Plan, tests: Tests | None) -> dict[str, object]:
    jobs = [
        {
            **{key: getattr(job, key) for key in ("id", "lane", "name", "matrix", "needs", "after", "definition")},
            "action": "skip" if job.settled else "run",
            "reason": job.settled.reason if job.settled else job.why,
        }
        for job in plan.jobs.values()
    ]
    return {"root": str(plan.root), "jobs": jobs, "deferred": plan.scope.deferred} | ({"tests": tests} if tests else {})


def _tests(plan: Plan) -> Tests:
    from lanes.app.list_tests import tests_by_lane

    add_ignore_rules(plan.root, None, plan.on_ci)  # collecting may build an environment in .lanes
    return tests_by_lane(plan)


def _test_lines(tests: Tests) -> Iterator[str]:
    for suite, lanes in tests.items():
        width = max(map(len, lanes.values()), default=0)
        yield f"suite {one_line(suite)}: {text.count(len(lanes), 'test')}"
        yield from (f"  {one_line(lane):<{width}}  {one_line(test)}" for test, lane in lanes.items())


def _print_diffs(plan: Plan) -> int:
    from lanes.secrets.diffs import mask_diff
    from lanes.workspace.patch_preview import previews

    masker = _masker(plan)
    code, shown = 0, False
    for preview in previews(plan):
        remark = preview.problem or ("" if preview.diff else "already as its patches would leave it")
        heading = f"# {one_line(preview.job)}{': ' if remark else ''}{remark}\n"
        sys.stdout.buffer.write(masker.clean(heading).encode() + mask_diff(preview.diff, masker, plan.root))
        code, shown = EXIT_FAILED if preview.problem else code, True
    if not shown:
        print("No selected job or cell has a patch.")
    return code
