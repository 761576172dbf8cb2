"""Removes the containers that a job's own commands started with the run's label, after saving their state and logs."""

from collections.abc import Collection

from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.engine.job_resources import JobResources
from lanes.engine.journal import read_journal
from lanes.errors import JobError
from lanes.executors.docker import container_logs, labels, resources
from lanes.executors.docker.client.daemon import Daemon


class LeakedContainers:
    """The containers that one job may have left behind."""

    def __init__(self, run_id: str, job_id: str, paths: JobPaths, output: JobOutput, records: JobResources) -> None:
        self._run_id = run_id
        self._job_id = job_id
        self._paths = paths
        self._output = output
        self._records = records

    def remove(self, daemon: Daemon, created_by_lanes: Collection[str] = ()) -> None:
        """Save the state and log of each container that this job may have started, and remove it if that is safe.

        It is safe if the container has this job's label, or if no other job is running. The run's label alone does not
        say which job started a container, so such a container otherwise stays until the end of a later job or of the
        run. Nor does the job's label say which trial did. The names in `created_by_lanes` are skipped.
        """
        try:
            self._dump_and_remove(daemon, created_by_lanes)
        except JobError:
            # Recovery runs only if the journal lists something. The job's own containers are already listed there.
            if not created_by_lanes:
                self._records.record(resources.LEAKED, self._run_id)
            raise

    def _dump_and_remove(self, daemon: Daemon, created_by_lanes: Collection[str]) -> None:
        is_trial = self._records.owner != self._job_id
        with daemon.trying("dump the containers that the job started") as api:
            for listed in api.containers(all=True, filters={"label": f"{labels.RUN}={self._run_id}"}):
                name = container_logs.listed_name(listed)
                job_id = listed["Labels"].get(labels.JOB)
                if name in created_by_lanes or job_id not in (None, self._job_id):
                    continue
                if job_id and is_trial and not self._is_only_running_job():
                    continue  # It is probably another trial's own container.
                container_logs.dump(api, listed["Id"], self._paths.folder / "dumps", self._output.masker)
                if job_id or self._is_only_running_job():
                    resources.remove(daemon, resources.CONTAINER, listed["Id"])
                    self._output.log.say(f"removed the container {name}, which was left behind")

    def _is_only_running_job(self) -> bool:
        """Return whether the journal shows that no other job of the run is in progress."""
        journal = read_journal(self._paths.run_folder)
        own_ids = {self._records.owner, self._job_id}  # A cached job has begun too, while one of its trials runs.
        return journal is not None and journal.began.keys() - journal.finished.keys() <= own_ids
