"""Imports what the end of a run needs while the main process is only waiting for jobs."""

from importlib import import_module

from lanes.events import Event, Tick
from lanes.plan.request import Plan

_FOR_JOBS_THAT_RUN = ("lanes.executors.docker.run_cleanup", "lanes.secrets.scan_folder")
_FOR_TESTS = ("lanes.audit.end_of_run", "lanes.junit.reader", "lanes.report.failure_details")


class ReportPreloader:
    """A reporter that imports these modules at the first tick. A run that ends sooner imports only what it needs."""

    def __init__(self, plan: Plan) -> None:
        self._modules = ["lanes.report.write_reports"]
        if not plan.feeds_cache:  # A cache hit needs none of these.
            self._modules += _FOR_JOBS_THAT_RUN
        if any(job.definition.suite for job in plan.jobs.values()):
            self._modules += _FOR_TESTS

    def handle(self, event: Event) -> None:
        while self._modules and isinstance(event, Tick):
            import_module(self._modules.pop())
