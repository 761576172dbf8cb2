"""Draws a round's jobs, options and faults from a seed. The same seed always gives the same scenario."""

import math
from random import Random
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Kind = Literal["plain", "junit", "secret", "cached", "suite", "container"]
Ending = Literal["pass", "flaky", "exit 1", "failed test", "truncated", "stale", "timeout", "hang"]
# The moments are those of the run, and those at which one job starts, ends and is torn down.
Moment = Literal["launch", "run folder", "start", "end", "teardown", "last job", "reports", "previous fault"]

SIGNALS = ("SIGINT", "SIGINT twice", "SIGTERM", "SIGHUP", "SIGKILL")
STOPS = ("SIGINT twice", "SIGTERM", "SIGHUP", "SIGKILL", "killed tree")
# How many of a hundred rounds get each fault. The last two faults are set up before the run starts.
FAULTS = {
    **dict.fromkeys(SIGNALS, 8),
    "killed job": 6,
    "killed worker": 4,
    "killed slot": 9,
    "killed guardian": 4,
    "killed tree": 10,
    "daemon cut off": 2,
    "full disk": 15,
    "truncated JUnit": 4,
    "corrupt cache": 6,
}
SECOND_FAULTS = ("SIGTERM", "SIGKILL", "killed slot")
DISKS = ("disk", "disk/project/.lanes", "disk/tmp", "disk/published")

_ENDINGS: dict[Kind, tuple[Ending, ...]] = {
    "plain": ("flaky", "exit 1", "exit 1", "timeout"),
    "junit": ("failed test", "stale", "exit 1"),
    "secret": ("exit 1", "failed test"),
    "cached": ("exit 1",),
    "suite": ("failed test",),
    "container": ("exit 1",),
}


class Job(Struct, frozen=True):
    """One job of the round, and how its script is written to end."""

    kind: Kind  # This is also the job's name.
    ending: Ending
    pause: float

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
    disk: str  # The folder on which a small disk is mounted, or an empty string.

    @property
    def uses_docker(self) -> bool:
        return any(job.kind == "container" for job in self.jobs)

    @property
    def faults(self) -> set[str]:
        return {injection.fault for injection in self.injections}

    def __str__(self) -> str:
        injections = [f"{each.fault} {each.delay} s after {each.moment} ({each.job})" for each in self.injections]
        jobs = ", ".join(f"{job.kind}: {job.ending}" for job in self.jobs)
        options = f"-j {self.slots} --ci {self.ci}{' --out' * self.out}"
        return " | ".join(filter(None, [", then ".join(injections) or self.fault, self.disk, jobs, options]))


def draw_scenario(seed: int) -> Scenario:
    random = Random(seed)
    [fault] = random.choices(list(FAULTS), list(FAULTS.values()))
    jobs = _draw_jobs(random, fault)
    injections = []
    if fault == "truncated JUnit":
        jobs["junit"] = replace(jobs["junit"], ending="truncated")
    elif fault != "corrupt cache":
        injections.append(first := _draw_injection(random, fault, list(jobs)))
        if fault in STOPS and first.moment == "start" and first.job != "cached" and random.random() < 0.5:
            jobs[first.job] = replace(jobs[first.job], ending="hang")  # so a stop that is ignored shows
        if fault == "killed job":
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
        warm_cache=fault == "corrupt cache" or random.random() < 0.1,
        disk=random.choice(DISKS + DISKS[:2]) if fault == "full disk" else "",
    )


def _draw_jobs(random: Random, fault: str) -> dict[Kind, Job]:
    kinds: list[Kind] = ["plain", "junit", "secret", "cached"]
    if random.random() < 0.2 or fault == "killed worker":
        kinds.append("suite")
    if random.random() < 0.04 or fault == "daemon cut off":
        kinds.append("container")
    random.shuffle(kinds)
    # One red job would hide another's false green from the exit code, so most rounds have at most one.
    failing = random.sample(kinds, random.choice((0, 0, 1, 1, 1, 2)))
    return {
        kind: Job(kind, random.choice(_ENDINGS[kind]) if kind in failing else "pass", _draw_delay(random, 0.2))
        for kind in kinds
    }


def _draw_injection(random: Random, fault: str, kinds: list[Kind]) -> Injection:
    moments: list[Moment] = ["start"]
    if fault not in ("killed job", "killed worker"):
        moments += ["start", "start", "end", "teardown"]
        if fault != "daemon cut off":
            moments += ["run folder", "last job"]
        if fault not in ("daemon cut off", "killed slot"):
            moments += ["launch", "last job", "reports"]
    moment, job = random.choice(moments), random.choice(kinds)
    if fault == "killed worker":
        return Injection(fault, moment, "suite", _draw_delay(random, 0.1))
    if fault == "killed job":
        return Injection(fault, moment, random.choice(("plain", "junit", "secret")), _draw_delay(random, 0.01))
    job = "container" if "container" in kinds else job
    max_seconds = {"launch": 0.4, "start": 0.15, "reports": 0.01}.get(moment, 0.03)
    return Injection(
        fault, moment, job, _draw_delay(random, 2.5 if (job, moment) == ("container", "start") else max_seconds)
    )


def _draw_delay(random: Random, max_seconds: float) -> float:
    """Return a random delay that is usually short, because most races lie right after a moment."""
    return round(max_seconds * math.pow(random.random(), 1.5), 4)
