"""Proposes a job for each Nox session that a bare `nox` runs."""

from pathlib import Path

from lanes.app.first_config.proposal import JobKeys, Proposal, is_named_for_tests, is_too_old_for_suite
from lanes.app.first_config.pytest_commands import runs_pytest
from lanes.app.first_config.session_commands import NoxfileSource
from lanes.config.locate import NOXFILE
from lanes.config.noxfile_loader import Noxfile, read_noxfile
from lanes.errors import UsageError


def propose(root: Path) -> Proposal | None:
    """Return jobs for the default sessions that `@lanes.job` does not declare, or None if there is no session.

    If none of those runs pytest, a session with a name such as `tests` is added although it is not a default one.
    """
    if not (root / NOXFILE).is_file():
        return None
    noxfile = read_noxfile(root)
    if not noxfile.sessions:
        return None
    source = NoxfileSource((root / NOXFILE).read_bytes())
    with_pytest = [name for name in noxfile.sessions if any(map(runs_pytest, source.commands_of(name)))]
    declared = {job.node.value["nox"].value for job in noxfile.jobs if isinstance(job.node.value, dict)}
    chosen = noxfile.defaults
    if {*chosen, *declared}.isdisjoint(with_pytest):
        chosen = [*filter(is_named_for_tests, with_pytest), *chosen]
    chosen = [name for name in chosen if name not in declared]
    if declared and not chosen:
        raise UsageError(f"{NOXFILE} already makes every default session a job, so `lanes run` works as it is.")

    proposal = Proposal(tool=f"the sessions in {NOXFILE}")
    for name in chosen:
        proposal.jobs |= _pytest_jobs(name, noxfile) if name in with_pytest else {name: {"nox": name}}
    others = [name for name in noxfile.sessions if name not in chosen and name not in declared]
    proposal.leave_out("Nox sessions", others, "do not run by default")
    if any(variant in noxfile.pythons for name in chosen for variant in noxfile.sessions[name]):
        proposal.tips.append("`lanes run --python available` runs the sessions for the Pythons that are installed.")
    return proposal


def _pytest_jobs(session: str, noxfile: Noxfile) -> dict[str, JobKeys]:
    """Return one job with `suite`. If a Python of the session is too old for that, return a job for each Python."""
    pythons = {variant.partition("(")[0]: noxfile.pythons.get(variant) for variant in noxfile.sessions[session]}
    if not any(map(is_too_old_for_suite, pythons.values())):
        pythons = {session: None}
    jobs: dict[str, JobKeys] = {}
    for name, python in pythons.items():
        jobs[name] = {"nox": name} if is_too_old_for_suite(python) else {"nox": name, "suite": "pytest"}
    return jobs
