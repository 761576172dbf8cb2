"""A run for Lanes' own use, in a folder that goes with it."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from lanes.app.run_lanes import Run
from lanes.plan.request import Plan
from lanes.teardown.private_run_dir import private_folder


@contextmanager
def private_run(plan: Plan, purpose: str) -> Iterator[Run]:
    with private_folder(plan.root, purpose) as folder:
        yield Run(replace(plan, request=replace(plan.request, out=folder)), private=True)
