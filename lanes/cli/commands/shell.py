"""Open a shell in a job's workspace or container, with the job's variables and Python environment."""

import argparse

from lanes.app.job_shell import open_shell

EXAMPLE = """
lanes shell main/unit
lanes shell 'compat/old-click[click=8.0.4]'
echo 'python --version' | lanes shell main/unit
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="a job, or one Nox variant or matrix cell of a job")


def execute(args: argparse.Namespace) -> int:
    return open_shell(args.job)
