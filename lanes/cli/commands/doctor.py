"""Check that this machine can run the lanes, without running any of their jobs.

This starts a trial process, and checks each lane's `require`, the secrets, the agents' programs and Docker.
"""

import argparse
import os
import sys

from lanes.app.planning import plan_for
from lanes.app.trial_run import try_a_job
from lanes.plan.request import Request
from lanes.preflight.agent_checks import agent_programs
from lanes.preflight.checks import Check, raise_if_any_failed, run_checks, skip_for_secrets
from lanes.report.sanitize import one_line
from lanes.secrets.masker import Masker
from lanes.text import count

EXAMPLE = """
lanes doctor
lanes doctor compat
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets", nargs="*", metavar="LANE[/JOB]", help="the lanes or jobs to check for (default: every lane)"
    )


def execute(args: argparse.Namespace) -> int:
    """Print each check that passed and each job that would be skipped. Raise `UsageError` if a check failed."""
    plan = plan_for(Request(targets=tuple(args.targets)))
    reduced_plan = skip_for_secrets(plan)
    checks = [_check_trial_job(), *run_checks(plan, reduced_plan)]
    notes = []
    for program in agent_programs(reduced_plan):
        if program.is_required or not program.problem:
            checks.append(Check(program.subject, program.problem))
        else:
            notes.append(f"{program.subject}: {program.problem}")
    masker = Masker.for_environment(os.environ, plan.secret_names)
    for check in checks:
        if not check.problem:
            print("ok   ", one_line(masker.mask_text(check.subject)))
    for note in notes:
        print("note ", one_line(masker.mask_text(note)))
    runnable_jobs = 0
    for job in reduced_plan.jobs.values():
        if job.settled:
            print("skip ", one_line(f"{job.id}: {job.settled.reason}"))
        else:
            runnable_jobs += 1
    if plan.settings.publish and not reduced_plan.settings.publish:
        token = plan.settings.publish.token
        print(
            "skip ", f"publishing: the secret {token} is not set" if token else "publishing: there are no credentials"
        )
    raise_if_any_failed(checks)
    print(f"This machine is ready for {count(runnable_jobs, 'job')}.")
    return 0


def _check_trial_job() -> Check:
    """Check that this machine and this Python can start a process, by running a job that only calls `echo`."""
    subject = f"starting a process, with {sys.executable}"
    if failure := try_a_job():
        remedy = "Check the bash on the PATH, $BASH_ENV, $TMPDIR and `ulimit -a`, or try another Python."
        return Check(subject, f"a trial job did not pass: {one_line(failure).rstrip('.')}. {remedy}")
    return Check(subject)
