"""Containers that a job's tests have started with the run's label."""

from collections.abc import Container

from lanes.engine.job_context import JobContext
from lanes.engine.journal import read_journal
from lanes.errors import JobError
from lanes.executors.docker import container_logs, labels, resources
from lanes.executors.docker.client.daemon import Daemon


def remove_leaked_containers(ctx: JobContext, daemon: Daemon, own: Container[str] = ()) -> None:
    """Dumps those that may be this job's, and removes those that no other job can be using.

    The run's label does not say which job started one, so the rest stay until the end of a later job or of the run.
    """
    try:
        _dump_and_remove(ctx, daemon, own)
    except JobError:
        if not own:  # otherwise the job's own containers keep the journal, and their teardown covers these too
            ctx.resources.record(resources.STRAYS, ctx.run.id)
        raise


def _dump_and_remove(ctx: JobContext, daemon: Daemon, own: Container[str]) -> None:
    with daemon.trying("dump the containers that the job started") as api:
        for listed in api.containers(all=True, filters={"label": f"{labels.RUN}={ctx.run.id}"}):
            job, name = listed["Labels"].get(labels.JOB), container_logs.listed_name(listed)
            if name in own or job not in (None, ctx.job.id):
                continue
            container_logs.dump(api, listed["Id"], ctx.paths.folder / "dumps", ctx.output.masker)
            if job or _is_alone(ctx):
                resources.remove(daemon, resources.CONTAINER, listed["Id"])
                ctx.output.log.say(f"removed the container {name}, which was left behind")


def _is_alone(ctx: JobContext) -> bool:
    account = read_journal(ctx.paths.run_folder)
    return account is not None and account.began.keys() - account.finished.keys() <= {ctx.job.id}
