"""Does one run of `lanes watch`, in a process of its own, and passes what the next run needs through a file."""

import os

import msgspec
from msgspec.structs import replace

from lanes.app.run_lanes import Run, checked_plan
from lanes.plan.request import Request
from lanes.results import GREEN


class WatchState(msgspec.Struct, kw_only=True):
    """What the watching process and its runs tell each other. The watching process never loads the config itself."""

    given_folder: str = ""  # The folder of -C, for the commands that rerun a job.
    has_run: bool = False
    failed_jobs: list[str] = []
    inputs: list[str] = []  # These are the globs in the selected jobs' `inputs`.
    outputs: list[str] = []  # These are the globs in all jobs' `artifacts` and `junit`.
    secret_names: list[str] = []  # These are the variables that the config declares as secrets.
    publish_folder: str = ""  # This is the real path of the folder to which runs are published, if there is one.

    def write(self, descriptor: int) -> None:
        data = msgspec.json.encode(self)
        # The file never shrinks, so it is valid after this single write, however the process ends.
        os.pwrite(descriptor, data.ljust(os.fstat(descriptor).st_size), 0)

    @classmethod
    def read(cls, descriptor: int) -> "WatchState":
        return msgspec.json.decode(os.pread(descriptor, os.fstat(descriptor).st_size, 0), type=cls)


def run_once(request: Request, state_file: int) -> int:
    """Run the request with the jobs that failed last time first, update the state, and return the exit code."""
    state = WatchState.read(state_file)
    request = replace(request, folder=state.given_folder)
    if state.has_run:
        request = replace(request, force=False, fresh=False)
    plan = checked_plan(request)
    state.inputs = sorted({str(glob) for job in plan.jobs.values() for glob in job.definition.inputs})
    state.outputs = sorted(map(str, plan.declared_outputs))
    state.secret_names = sorted({*state.secret_names, *plan.secret_names})
    publish = plan.settings.publish
    if publish and publish.folder is not None:
        state.publish_folder = os.path.realpath(plan.root / os.path.expanduser(publish.folder))
    state.write(state_file)

    result = Run(plan, first_jobs=state.failed_jobs, drains_on_ctrl_c=False).execute()
    state.has_run = True
    state.failed_jobs = [job.id for job in result.jobs if job.outcome not in GREEN and job.started is not None]
    state.write(state_file)
    return result.exit_code
