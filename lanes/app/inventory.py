"""`plan --tests`: a private run that collects each suite and runs none of its tests."""

from msgspec.structs import replace

from lanes.app.run import Run
from lanes.plan.model import Plan
from lanes.suites.listing import listed, listing_plan
from lanes.teardown.private import private_folder


def tests_by_lane(plan: Plan) -> dict[str, dict[str, str]]:
    listing = listing_plan(plan)
    with private_folder(plan.root, "tests") as folder:
        run = Run(replace(listing, request=replace(listing.request, out=folder)), private=True)
        return listed(listing, run.execute(reporters=[]), run.folder)
