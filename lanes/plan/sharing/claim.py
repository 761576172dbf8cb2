"""Defines the claim, which lists the shared resources of a job, and decides whether two claims conflict."""

from typing import Literal

from msgspec import Struct

from lanes.plan.sharing.glob_overlap import overlaps_any

EXCLUSIVE = "exclusive"  # A job that uses a resource in this mode shares it with no other job.
BUILD_FOLDER_RESOURCE = "the project's build folder"

ConflictKind = Literal["serial", "lock", "build", "environment", "junit", "coverage", "output"]

# For each kind of conflict: why the jobs wait, and what lets them run together.
_EXPLANATIONS: dict[ConflictKind, tuple[str, str]] = {
    "serial": ("a `serial` job runs alone", "To keep it apart from only some jobs, use `locks` instead."),
    "lock": ("they share {name}", "To run them together, give each its own resource and its own name in `locks`."),
    "build": (
        "they build the project in the checkout",
        "To run them together, build in one job that the others need, or set `workspace: copy`.",
    ),
    "environment": (
        "they use the environment {name}, and a job changes it",
        "To run them together, give each its own environment, or set `workspace: copy`.",
    ),
    "junit": (
        "Lanes could not tell which job wrote the files in `junit`",
        "To run them together, write the report to $LANES_JUNIT, or set `workspace: copy`.",
    ),
    "coverage": (
        "they use the coverage data {name} in the checkout",
        "To run them together, neither name that file nor append to it, or set `workspace: copy`.",
    ),
    "output": (
        "they may write the same file, {name}",
        "To run them together, give each its own path in `artifacts` and `junit`, or set `workspace: copy`.",
    ),
}


class Conflict(Struct, frozen=True):
    """Something that two jobs cannot share."""

    kind: ConflictKind
    name: str  # For example "the lock db", ".venv" or "dist/*".

    @property
    def reason(self) -> str:
        """Why the jobs wait, as a clause that can follow "because"."""
        return _EXPLANATIONS[self.kind][0].format(name=self.name)

    @property
    def advice(self) -> str:
        """A sentence on how to avoid the wait."""
        return _EXPLANATIONS[self.kind][1]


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

    def conflict(self, other: "Claim") -> Conflict | None:
        """Return what the two jobs cannot share, or None if they may run at the same time."""
        if self.serial or other.serial:
            return Conflict("serial", "the machine")
        if common_locks := self.locks & other.locks:
            return Conflict("lock", f"the lock {min(common_locks)}")
        for name, mode in self.resources:
            for other_name, other_mode in other.resources:
                if name == other_name and (mode != other_mode or mode == EXCLUSIVE):
                    return Conflict("build" if name == BUILD_FOLDER_RESOURCE else "environment", name)
        return self._output_written_by(other) or other._output_written_by(self)

    def _output_written_by(self, other: "Claim") -> Conflict | None:
        """Return an output of this job that the other job might write, or None if there is none."""
        if (self.names_no_report and other.in_checkout) or (self.takes_any_report and other.may_report_anywhere):
            return Conflict("junit", "the checkout's JUnit files")
        for output in sorted(self.outputs):
            if overlaps_any(output, other.outputs | other.writes):
                is_coverage_data = output.rpartition("/")[2].startswith(".coverage")
                return Conflict("coverage" if is_coverage_data else "output", output)
        return None

    @property
    def lists_resources(self) -> bool:
        """Whether `locks`, `outputs`, `writes` or `resources` has an entry.

        A claim with no such entry can still conflict with another, through `serial` or the three JUnit flags.
        """
        return bool(self.locks or self.outputs or self.writes or self.resources)
