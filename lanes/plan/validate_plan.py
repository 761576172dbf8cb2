"""Checks that the planned jobs' suites support what is asked of them. For example, `--filter` needs an inventory."""

from lanes.config.placeholders import TESTS
from lanes.errors import UsageError
from lanes.plan.request import Plan
from lanes.plan.shard import is_divided
from lanes.plan.validate_config import takes_test_list
from lanes.plugins import require_plugin


def check_suite_usage(plan: Plan) -> None:
    """Raise `UsageError` if a runner cannot be imported, or `--filter`, `workers` or `${{ tests }}` cannot work."""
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
        takes_tests = takes_test_list(definition)
        if suite.runner:
            require_plugin("runner", suite.runner)
        if suite.runner == "pytest" and takes_tests:
            raise UsageError(f"{job.id}: remove {TESTS}. Lanes' plugin selects the share inside pytest.")
        if not suite.has_inventory and (takes_tests or job.has_workers):
            feature = TESTS if takes_tests else "'workers'"
            raise UsageError(
                f"{job.id}: {feature} needs an inventory. Give suite {definition.suite!r} 'runner', 'list' or 'files'."
            )
