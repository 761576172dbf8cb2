"""What a plan may not ask of a suite."""

from lanes.config.placeholders import TESTS
from lanes.errors import UsageError
from lanes.plan.request import Plan
from lanes.plan.shard import is_divided


def check(plan: Plan) -> None:
    if plan.request.filters and not any(is_divided(plan, job) for job in plan.jobs.values()):
        raise UsageError(
            "--filter picks tests from a suite's inventory, but no selected job has one. "
            "Give the job 'suite: pytest', or a suite with 'list' or 'files'."
        )
    for job in plan.jobs.values():
        definition = job.definition
        if definition.suite is None:
            continue
        suite = plan.settings.suites[definition.suite]
        argv = definition.run if isinstance(definition.run, list) else definition.args
        takes_tests = any(TESTS in item for item in argv)
        if suite.runner and takes_tests:
            raise UsageError(f"{job.id}: remove {TESTS}. Lanes' plugin selects the share inside pytest.")
        if not suite.has_inventory and (takes_tests or definition.workers > 1):
            raise UsageError(
                f"{job.id}: {TESTS if takes_tests else repr('workers')} needs an inventory. "
                f"Give suite {definition.suite!r} 'runner', 'list' or 'files'."
            )
