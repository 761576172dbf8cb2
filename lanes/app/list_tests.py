"""`plan --tests`: a private run that collects each suite and runs none of its tests."""

from lanes.app.private_run import private_run
from lanes.plan.request import Plan
from lanes.runners.suites.listing import listed, listing_plan


def tests_by_lane(plan: Plan) -> dict[str, dict[str, str]]:
    listing = listing_plan(plan)
    with private_run(listing, "tests") as run:
        return listed(listing, run.execute(reporters=[]), run.folder)
