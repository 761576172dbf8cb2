"""`plan --tests`: a private run that collects each suite and runs none of its tests."""

import tempfile
from pathlib import Path

from msgspec.structs import replace

from lanes.app.run import Run
from lanes.plan.model import Plan
from lanes.suites.listing import listed, listing_plan


def tests_by_lane(plan: Plan) -> dict[str, dict[str, str]]:
    listing = listing_plan(plan)
    with tempfile.TemporaryDirectory(prefix="lanes-") as folder:
        run = Run(replace(listing, request=replace(listing.request, out=Path(folder))), private=True)
        return listed(listing, run.execute(reporters=[]), run.folder)
