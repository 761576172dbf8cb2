"""What a job holds while it runs, and which jobs therefore cannot run at the same time."""

from msgspec import Struct

from lanes.plan.sharing.glob_overlap import may_overlap

EXCLUSIVE = "exclusive"  # the one mode in which a resource is never shared


class Claim(Struct, frozen=True, kw_only=True):
    """The scheduler compares the claims within one run. `host/claims.py` compares them between runs."""

    serial: bool = False
    locks: frozenset[str] = frozenset()
    outputs: frozenset[str] = frozenset()  # globs in the checkout, whose files must be from this job alone
    writes: frozenset[str] = frozenset()  # globs that it may write without declaring them
    resources: frozenset[tuple[str, str]] = frozenset()  # (name, mode): only jobs with the same mode share one
    in_checkout: bool = False
    names_no_report: bool = False  # nothing but running alone shows that it wrote the files of its `junit`
    takes_any_report: bool = False  # its `junit` has a wildcard or a folder, which matches more than it names
    may_report_anywhere: bool = False  # it works in the checkout, and does not say where it writes JUnit

    def conflict(self, other: "Claim") -> str | None:
        """Return what the two jobs cannot share, or None if they may run at the same time."""
        if self.serial or other.serial:
            return "the machine"
        if common := self.locks & other.locks:
            return f"the lock {min(common)}"
        for name, mode in self.resources:
            for other_name, other_mode in other.resources:
                if name == other_name and (mode != other_mode or mode == EXCLUSIVE):
                    return name
        return self._threatened_by(other) or other._threatened_by(self)

    def _threatened_by(self, other: "Claim") -> str | None:
        if (self.names_no_report and other.in_checkout) or (self.takes_any_report and other.may_report_anywhere):
            return "the checkout's JUnit files"
        for mine in self.outputs:
            if any(may_overlap(mine, theirs) for theirs in other.outputs | other.writes):
                return mine
        return None

    @property
    def names_anything(self) -> bool:
        """Whether it holds something by name."""
        return bool(self.locks or self.outputs or self.writes or self.resources)
