"""Checks that this machine can run the lanes: a trial process, `require`, secrets and Docker. Runs none of the jobs."""

import argparse
import os
import sys

from lanes.app.planning import plan_for
from lanes.app.trial_run import try_a_job
from lanes.plan.request import Request
from lanes.preflight.checks import Check, examine, refuse, skip_for_secrets
from lanes.report.sanitize import one_line
from lanes.secrets.masker import Masker
from lanes.text import count

EXAMPLE = """
lanes doctor
lanes doctor compat
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="LANE[/JOB]", help="default: every lane")


def execute(args: argparse.Namespace) -> int:
    plan = plan_for(Request(targets=tuple(args.targets)))
    reduced = skip_for_secrets(plan)
    checks = [_check_processes(), *examine(plan, reduced)]
    clean = Masker.for_environment(os.environ, plan.secret_names).mask_text
    for check in checks:
        if not check.problem:
            print("ok   ", one_line(clean(check.subject)))
    for job in reduced.jobs.values():
        if job.settled:
            print("skip ", one_line(f"{job.id}: {job.settled.reason}"))
    if plan.settings.publish and not reduced.settings.publish:
        print("skip ", f"publishing: the secret {plan.settings.publish.token} is not set")
    refuse(checks, plan.secret_names)
    print(f"This machine is ready for {count(sum(job.settled is None for job in reduced.jobs.values()), 'job')}.")
    return 0


def _check_processes() -> Check:
    subject = f"starting a process, with {sys.executable}"
    if failure := try_a_job():
        remedy = "Check the bash on the PATH, $BASH_ENV, $TMPDIR and `ulimit -a`, or try another Python."
        return Check(subject, f"a trial job did not pass: {one_line(failure).rstrip('.')}. {remedy}")
    return Check(subject)
