"""Runs a trivial job, so that `lanes doctor` can check that Lanes can start jobs on this machine."""

import tempfile
from pathlib import Path

from lanes.app.run_lanes import Run
from lanes.config.load import load
from lanes.plan.build import build
from lanes.plan.request import Request
from lanes.results import LOG

_GREETING = "the process ran"
_CONFIG = f"lanes: {{doctor: {{jobs: {{trial: {{run: echo {_GREETING}, timeout: 1m}}}}}}}}"


def try_a_job() -> str:
    """Run one trivial job through the engine, and return why that failed, or "" if it worked.

    The job is in a temporary project, so nothing of the user's is run or written.
    """
    try:
        with tempfile.TemporaryDirectory(prefix="lanes-doctor-") as folder:
            Path(folder, "lanes.yaml").write_text(_CONFIG)
            run = Run(build(load(Path(folder)), Request(), {}), private=True)
            [job] = run.execute().jobs
            if job.outcome != "passed":
                return job.reason or job.outcome
            if _GREETING not in (run.folder / job.dir / LOG).read_text(errors="replace"):
                return "it exited with 0, but its output did not arrive"
    except OSError as error:
        return str(error)
    return ""
