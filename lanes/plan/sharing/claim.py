"""Defines the claim, which lists the shared resources of a job, and decides whether two claims conflict."""

from msgspec import Struct

from lanes.plan.sharing.glob_overlap import overlaps_any

EXCLUSIVE = "exclusive"  # A job that uses a resource in this mode shares it with no other job.


class Claim(Struct, frozen=True, kw_only=True):
    """The shared resources that a job uses while it runs. Jobs whose claims conflict never run at the same time.

    The scheduler compares the claims within one run. `workspace/claim_locks.py` compares them between runs, through
    files in which these field names are stored.
    """

    serial: bool = False
    locks: frozenset[str] = frozenset()
    outputs: frozenset[str] = frozenset()  # Globs in the checkout. Only this job may write the files that they match.
    writes: frozenset[str] = frozenset()  # Globs of the files that the job may write without declaring them.
    resources: frozenset[tuple[str, str]] = frozenset()  # (name, mode) pairs. Sharing one requires the same mode.
    in_checkout: bool = False  # The job works in the checkout itself, not in a copy or a container.
    # The job's commands do not name the files in its `junit`, so only running alone proves that the job wrote them.
    names_no_report: bool = False
    # The job's `junit` has a wildcard or a folder, so it could match another job's report too.
    takes_any_report: bool = False
    # The job works in the checkout, and does not say where it writes JUnit reports.
    may_report_anywhere: bool = False

    def conflict(self, other: "Claim") -> str | None:
        """Return a name for what the two jobs cannot share, or None if they may run at the same time."""
        if self.serial or other.serial:
            return "the machine"
        if common_locks := self.locks & other.locks:
            return f"the lock {min(common_locks)}"
        for name, mode in self.resources:
            for other_name, other_mode in other.resources:
                if name == other_name and (mode != other_mode or mode == EXCLUSIVE):
                    return name
        return self._output_written_by(other) or other._output_written_by(self)

    def _output_written_by(self, other: "Claim") -> str | None:
        """Return a name for an output of this job that the other job might write, or None if there is none."""
        if (self.names_no_report and other.in_checkout) or (self.takes_any_report and other.may_report_anywhere):
            return "the checkout's JUnit files"
        for output in self.outputs:
            if overlaps_any(output, other.outputs | other.writes):
                return output
        return None

    @property
    def names_anything(self) -> bool:
        """Whether the claim lists at least one lock, file or other resource."""
        return bool(self.locks or self.outputs or self.writes or self.resources)
