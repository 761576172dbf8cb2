"""Implements `lanes plan --tests`, with a temporary run that lists each suite's tests and runs none of them."""

from lanes.app.private_run import private_run
from lanes.plan.request import Plan
from lanes.runners.suites.listing import listing_plan, read_listed_tests


def tests_by_lane(plan: Plan) -> dict[str, dict[str, str]]:
    """Return, for each suite, the id of every test with the lane that it belongs to."""
    listing = listing_plan(plan)
    with private_run(listing, "tests") as run:
        return read_listed_tests(listing, run.execute(), run.folder)
