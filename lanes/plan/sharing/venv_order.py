"""Orders the jobs that share a virtual environment, so that none changes it while another job still relies on it.

For example, with `sync-3.11 -> test-3.11` and `sync-3.12 -> test-3.12` in one `.venv`, claims alone would let
`sync-3.12` run between the first two jobs.
"""

from collections.abc import Mapping

from lanes.plan.request import Plan


def extra_waits(plan: Plan, paths: Mapping[str, str], creators: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Return, by job id, the jobs that a job must wait for in addition to its `needs` and `after`.

    `paths` gives the virtual environment of each job that uses a shared one. `creators` gives, for each job, the jobs
    that set up the environment for it, as `sync-3.11` does for `test-3.11`. A *chain* is such a creator together with
    the jobs that rely on it. Every other user of that environment is made to run before the whole chain or after it.
    """
    graph = _WaitGraph(plan)
    positions = {job_id: position for position, job_id in enumerate(plan.jobs)}
    # For each job, this is the first job of its chain. A job that relies on no creator is a chain by itself.
    chain_starts = {job_id: creators[job_id][-1] if creators[job_id] else job_id for job_id in paths}
    for creator, path in paths.items():
        if creators[creator] != [creator]:
            continue
        chain = [job_id for job_id in paths if chain_starts[job_id] == creator]
        if len(chain) == 1:
            continue
        for other, other_path in paths.items():
            if other in chain or other_path != path:
                continue
            if positions[chain_starts[other]] < positions[creator]:
                graph.add_wait(creator, other)
            else:
                for member in chain:
                    graph.add_wait(other, member)
    return graph.added


class _WaitGraph:
    """Records which jobs each job waits for, starting from `needs` and `after`."""

    def __init__(self, plan: Plan) -> None:
        self.added: dict[str, list[str]] = {}
        self._awaited = {job.id: [*job.needs, *job.after] for job in plan.jobs.values()}

    def add_wait(self, later: str, earlier: str) -> None:
        """Make `later` wait for `earlier`, unless it does so already or the two would then wait for each other."""
        if earlier not in self._awaited[later] and not self._waits_for(earlier, later):
            self._awaited[later].append(earlier)
            self.added.setdefault(later, []).append(earlier)

    def _waits_for(self, job_id: str, other_id: str) -> bool:
        """Return whether the first job waits for the second, directly or through other jobs."""
        reached = [job_id]
        for current in reached:  # The loop also visits the jobs that it appends.
            reached += set(self._awaited[current]).difference(reached)
        return other_id in reached
