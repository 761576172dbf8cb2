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
    # Globs for the job's `junit` and `artifacts` in the checkout, and for coverage data that is not private. While the
    # job runs, no other job may write a file that they match.
    outputs: frozenset[str] = frozenset()
    # Globs for other files that the job may write, such as the target of `>`. They conflict only with another job's
    # `outputs`, and not with its `writes`.
    writes: frozenset[str] = frozenset()
    # (name, mode) pairs, such as `.venv` with the uv options that the job uses on it. Two jobs may use a resource at
    # the same time only if their modes are equal and are not `EXCLUSIVE`.
    resources: frozenset[tuple[str, str]] = frozenset()
    in_checkout: bool = False  # The job works in the checkout itself, not in a copy or a container.
    # An entry of the job's `junit` appears in none of its commands, as with `mvn test`. To prove that this job wrote
    # the report, no other job may run in the checkout at the same time.
    names_no_report: bool = False
    # An entry of the job's `junit` is a wildcard or a folder, such as `reports/*.xml`, so it could pick up another
    # job's report. The job conflicts with each job that has `may_report_anywhere`.
    takes_any_report: bool = False
    # The job works in the checkout, has no `junit`, and does not use `$LANES_JUNIT`. If it writes a JUnit report at
    # all, Lanes cannot tell where.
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
    def lists_resources(self) -> bool:
        """Whether `locks`, `outputs`, `writes` or `resources` has an entry.

        A claim with no such entry can still conflict with another, through `serial` or the three JUnit flags.
        """
        return bool(self.locks or self.outputs or self.writes or self.resources)
