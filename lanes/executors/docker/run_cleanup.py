"""At the end of a run, removes the Docker objects that tests created with the run's label and that no job removed."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lanes.config.model.job import Job
from lanes.engine.cancellation import stop_time
from lanes.engine.journal import Journal, Resource, read_journal
from lanes.errors import JobError
from lanes.executors.docker.client.socket_client import has_containers
from lanes.secrets.masker import Masker


def remove_leaked_objects(run_id: str, run_folder: Path, journal: Journal, masker: Masker, jobs: Iterable[Job]) -> None:
    """Remove the containers, networks and volumes that have the run's label, except for cache volumes.

    If that fails, record them in the journal for `lanes teardown`, and raise `JobError`.
    """
    if stop_time() is not None and _journal_lists_docker_objects(run_folder):
        return  # A job has already waited for the daemon in vain, and `lanes teardown` will remove these too.
    mounts_socket = any(job.container and job.container.docker_socket for job in jobs)
    if not (mounts_socket or has_containers(run_id)):
        return
    from lanes.executors.docker.crash_cleanup import remove_run
    from lanes.executors.docker.resources import LEAKED

    try:
        remove_run(run_id, run_folder, masker)
    except JobError:
        state = read_journal(run_folder)
        if state and state.began:
            last_job = list(state.began)[-1]
            with suppress(OSError):
                journal.write(Resource(last_job, LEAKED, run_id))
        raise


def _journal_lists_docker_objects(run_folder: Path) -> bool:
    """Return whether the journal lists a container or a network that has not been removed."""
    state = read_journal(run_folder)
    return state is not None and any(resource.kind != "folder" for resource in state.resources)
