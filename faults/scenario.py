"""Draws a round's jobs, options and faults from a seed. The same seed always gives the same scenario."""

import math
from random import Random
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Kind = Literal["plain", "junit", "secret", "cached", "suite", "session", "container"]
Ending = Literal["pass", "flaky", "exit 1", "failed test", "truncated", "stale", "timeout", "hang"]
# The moments are those of the run, and those at which one job starts, ends and is torn down.
Moment = Literal["launch", "run folder", "start", "end", "teardown", "last job", "reports", "previous fault"]

SIGNALS = ("SIGINT", "SIGINT twice", "SIGTERM", "SIGHUP", "SIGKILL")
STOPS = ("SIGINT twice", "SIGTERM", "SIGHUP", "SIGKILL", "killed tree")
# These faults are set up before the run starts.
PREPARED_FAULTS = {
    "truncated JUnit": 2,
    "corrupt cache": 4,
    "corrupt record": 3,
    "foreign record": 1,
    "corrupt environment": 2,
}
# How many of a hundred rounds get each fault.
FAULTS = {
    **dict.fromkeys(SIGNALS, 7),
    "killed job": 5,
    "killed worker": 4,
    "killed controller": 3,
    "killed observer": 4,
    "killed slot": 8,
    "killed guardian": 4,
    "killed tree": 9,
    "daemon cut off": 2,
    "full disk": 14,
    **PREPARED_FAULTS,
}
SECOND_FAULTS = ("SIGTERM", "SIGKILL", "killed slot")
DISKS = ("disk", "disk/project/.lanes", "disk/tmp", "disk/published")

_RECORD_FAULTS = ("corrupt record", "foreign record")
_DAMAGED_SHARES = {"corrupt cache": (1,), "corrupt record": (0.3, 1), "corrupt environment": (0, 0.02, 0.2, 1)}
_SUITE_FAULTS = ("killed worker", "killed controller", *_RECORD_FAULTS)
# The longest delay after the start of a slow job. It covers the making of a container, a record or an environment.
_START_SECONDS = {"container": 2.5, "suite": 0.4, "session": 1.0}
_ENDINGS: dict[Kind, tuple[Ending, ...]] = {
    "plain": ("flaky", "exit 1", "exit 1", "timeout"),
    "junit": ("failed test", "stale", "exit 1"),
    "secret": ("exit 1", "failed test"),
    "cached": ("exit 1",),
    "suite": ("failed test",),
    "session": ("exit 1",),
    "container": ("exit 1",),
}


class Job(Struct, frozen=True):
    """One job of the round, and how its script is written to end."""

    kind: Kind  # This is also the job's name.
    ending: Ending
    pause: float
    is_repeated: bool = False  # It has two trials. The first passes, and only the second writes markers.

    @property
    def id(self) -> str:
        return f"main/{self.kind}"

    @property
    def passes(self) -> bool:
        return self.ending in ("pass", "flaky")


class Injection(Struct, frozen=True):
    """A fault to inject `delay` seconds after a moment of the run or of one job."""

    fault: str
    moment: Moment
    job: Kind
    delay: float


class Scenario(Struct, frozen=True, kw_only=True):
    """Everything that one round does."""

    seed: int
    fault: str
    jobs: tuple[Job, ...]
    injections: tuple[Injection, ...]
    slots: int
    ci: str
    out: bool  # Whether the run is given --out.
    warm_cache: bool  # Whether the cached job has passed before.
    observed: bool  # Whether the cached job has `cache: true` in place of a trusted list of inputs.
    worker_mode: str
    changed: bool  # Whether the run is given --changed.
    warm_record: bool  # Whether the suite has passed with --changed before, and has been edited since.
    warm_environment: bool  # Whether the Nox session has passed before.
    damaged_share: float  # The share of the kept files that the fault damages.
    disk: str  # The folder on which a small disk is mounted, or an empty string.

    @property
    def uses_docker(self) -> bool:
        return self.job("container") is not None

    @property
    def options(self) -> list[str]:
        """The options of all of the round's runs. With another `--ci`, a run would find no valid record."""
        return ["--ci", self.ci, *["--changed"] * self.changed]

    def job(self, kind: Kind) -> Job | None:
        return next((job for job in self.jobs if job.kind == kind), None)

    @property
    def faults(self) -> set[str]:
        return {injection.fault for injection in self.injections}

    def __str__(self) -> str:
        injections = [f"{each.fault} {each.delay} s after {each.moment} ({each.job})" for each in self.injections]
        jobs = ", ".join(f"{job.kind}: {job.ending}" for job in self.jobs)
        options = f"-j {self.slots} {' '.join(self.options)}{' --out' * self.out}"
        traits = {
            "repeated": any(job.is_repeated for job in self.jobs),
            "warm cache": self.warm_cache,
            "observed": self.observed,
            f"worker_mode: {self.worker_mode}": self.job("suite"),
            "warm record": self.warm_record,
            "warm environment": self.warm_environment,
        }
        setting = ", ".join(name for name, applies in traits.items() if applies)
        return " | ".join(filter(None, [", then ".join(injections) or self.fault, self.disk, jobs, options, setting]))


def draw_scenario(seed: int) -> Scenario:
    random = Random(seed)
    [fault] = random.choices(list(FAULTS), list(FAULTS.values()))
    jobs = _draw_jobs(random, fault)
    jobs["secret"] = replace(jobs["secret"], is_repeated=seed % 3 == 0)
    changed = "suite" in jobs and (fault in (*_RECORD_FAULTS, "killed observer") or random.random() < 0.5)
    # The rounds that pay for a slow job aim their fault at it.
    targets = [kind for kind in jobs if kind == "session" or (kind == "suite" and changed)] or list(jobs)
    injections = []
    if fault == "truncated JUnit":
        jobs["junit"] = replace(jobs["junit"], ending="truncated")
    elif fault not in PREPARED_FAULTS:
        injections.append(first := _draw_injection(random, fault, ["container"] if "container" in jobs else targets))
        runs_again = first.job in ("cached", "session") or (first.job == "suite" and changed)
        if fault in STOPS and first.moment == "start" and not runs_again and random.random() < 0.5:
            jobs[first.job] = replace(jobs[first.job], ending="hang")  # so a stop that is ignored shows
        if fault in ("killed job", "killed observer"):
            jobs[first.job] = replace(jobs[first.job], pause=0.3)  # so that it is still there
        if random.random() < (0.6 if fault == "killed guardian" else 0.15):
            injections.append(
                Injection(random.choice(SECOND_FAULTS), "previous fault", first.job, _draw_delay(random, 0.3))
            )
    return Scenario(
        seed=seed,
        fault=fault,
        jobs=tuple(jobs.values()),
        injections=tuple(injections),
        slots=random.randint(1, 4),
        ci=random.choice(("none", "none", "teamcity", "github")),
        out=random.random() < 0.25,
        warm_cache=fault == "corrupt cache" or (fault != "killed observer" and random.random() < 0.1),
        observed=fault == "killed observer" or random.random() < 0.2,
        worker_mode="pytest" if fault == "killed controller" else random.choice(("pytest", "pytest", "command")),
        changed=changed,
        warm_record=changed and (fault in _RECORD_FAULTS or random.random() < 0.5),
        warm_environment="session" in jobs and (fault == "corrupt environment" or random.random() < 0.5),
        disk=random.choice(DISKS + DISKS[:2]) if fault == "full disk" else "",
        damaged_share=random.choice(_DAMAGED_SHARES.get(fault, (0,))),
    )


def _draw_jobs(random: Random, fault: str) -> dict[Kind, Job]:
    kinds: list[Kind] = ["plain", "junit", "secret", "cached"]
    if random.random() < (0.4 if fault == "killed observer" else 0.15) or fault in _SUITE_FAULTS:
        kinds.append("suite")
    if random.random() < 0.07 or fault == "corrupt environment":
        kinds.append("session")
    if random.random() < 0.04 or fault == "daemon cut off":
        kinds.append("container")
    random.shuffle(kinds)
    # One red job would hide another's false green from the exit code, so most rounds have at most one.
    failing = random.sample(kinds, random.choice((0, 0, 1, 1, 1, 2)))
    if fault in _RECORD_FAULTS and random.random() < 0.5:
        failing = ["suite"]
    return {
        kind: Job(kind, random.choice(_ENDINGS[kind]) if kind in failing else "pass", _draw_delay(random, 0.2))
        for kind in kinds
    }


def _draw_injection(random: Random, fault: str, targets: list[Kind]) -> Injection:
    moments: list[Moment] = ["start"]
    if fault not in ("killed job", "killed worker", "killed controller", "killed observer"):
        moments += ["start", "start", "end", "teardown"]
        if fault != "daemon cut off":
            moments += ["run folder", "last job"]
        if fault not in ("daemon cut off", "killed slot"):
            moments += ["launch", "last job", "reports"]
    moment, job = random.choice(moments), random.choice(targets)
    if fault in ("killed worker", "killed controller"):
        return Injection(fault, moment, "suite", _draw_delay(random, 0.1))
    if fault == "killed observer":
        return Injection(fault, moment, "suite" if job == "suite" else "cached", _draw_delay(random, 0.1))
    if fault == "killed job":
        return Injection(fault, moment, random.choice(("plain", "junit", "secret")), _draw_delay(random, 0.01))
    max_seconds = {"launch": 0.4, "start": _START_SECONDS.get(job, 0.15), "reports": 0.01}.get(moment, 0.03)
    return Injection(fault, moment, job, _draw_delay(random, max_seconds))


def _draw_delay(random: Random, max_seconds: float) -> float:
    """Return a random delay that is usually short, because most races lie right after a moment."""
    return round(max_seconds * math.pow(random.random(), 1.5), 4)
