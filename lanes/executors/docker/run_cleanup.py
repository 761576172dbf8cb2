"""Removes, at the end of a run, the containers that tests started and that no job could call its own."""

from contextlib import suppress

from lanes.engine.cancellation import stop_time
from lanes.engine.job_context import RunContext
from lanes.engine.journal import Resource, read_journal
from lanes.errors import JobError
from lanes.executors.docker.client.socket_client import has_containers


def remove_labelled_objects(run: RunContext) -> None:
    """Remove what carries the run's label. If that fails, put it on record for `lanes teardown`, and raise."""
    if stop_time() is not None and _has_docker_objects_on_record(run):
        return  # a job has waited for the daemon in vain already, and `lanes teardown` will do this too
    containers = [job.definition.container for job in run.plan.jobs.values()]
    if not (any(container and container.docker_socket for container in containers) or has_containers(run.id)):
        return
    from lanes.executors.docker.crash_cleanup import remove_run
    from lanes.executors.docker.resources import STRAYS

    try:
        remove_run(run.id, run.folder, run.masker)
    except JobError:
        account = read_journal(run.folder)
        if account and account.began:
            with suppress(OSError):
                run.journal.write(Resource(list(account.began)[-1], STRAYS, run.id))
        raise


def _has_docker_objects_on_record(run: RunContext) -> bool:
    account = read_journal(run.folder)
    return account is not None and any(resource.kind != "folder" for resource in account.resources)
