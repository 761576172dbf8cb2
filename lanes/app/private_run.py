"""Creates the temporary runs that `lanes shell` and `lanes plan --tests` use."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from lanes.app.run_lanes import Run
from lanes.plan.request import Plan
from lanes.teardown.private_run_dir import private_folder


@contextmanager
def private_run(plan: Plan, purpose: str) -> Iterator[Run]:
    """Yield a temporary run of the plan, and remove its folder when the block ends.

    The run is not published or listed in `.lanes/runs`, and it has no reporters unless the caller passes some.
    """
    with private_folder(plan.root, purpose) as folder:
        request = replace(plan.request, out=folder)
        yield Run(replace(plan, request=request), private=True)
