"""Check assertion files: their rules on an agent's tool calls, and their checks of live MCP servers."""

import os
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from lanes.errors import LanesError, UsageError
from lanes.results import Case
from lanes.run_outcome import exit_code_for
from lanes.secrets.masker import Masker
from lanes.trajectory.assertion_files import Assertion, live_assertions, load_files, may_grade_transcript
from lanes.trajectory.display_text import mask_shortened
from lanes.trajectory.grade import Grade, Grader, combine_outcomes, format_case, format_totals
from lanes.trajectory.live_options import LiveOptions, parse_timeout_flag

EXAMPLE = "lanes assert evals --transcript run.jsonl --junit junit.xml"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="an assertion file, or a folder of them")
    parser.add_argument("--suite", action="append", default=[], metavar="DIR", help="another way to give a PATH")
    parser.add_argument(
        "--transcript", metavar="FILE", help="check the rules against this transcript, not each file's own trace"
    )
    parser.add_argument("--server", metavar="CMD", help="start this server instead of the one that each file names")
    parser.add_argument("--fixture", metavar="DIR", help="give each check its own copy of this folder, as {{fixture}}")
    parser.add_argument("--timeout", metavar="T", help="the time limit of a live check that sets none (default: 30s)")
    parser.add_argument(
        "--junit", type=Path, metavar="FILE", help="write a JUnit report with one test case for each file"
    )


def execute(args: Namespace) -> int:
    """Grade the assertion files, print each result, and return the exit code."""
    if args.junit:
        _remove_old_report(args.junit)
    paths = [*args.paths, *args.suite]
    if not paths or "" in paths:
        raise UsageError(f"name an assertion file, or a folder of them, as in: {EXAMPLE}")
    cwd = Path.cwd()
    options = LiveOptions.parse(cwd, args.server, args.fixture, parse_timeout_flag(args.timeout))
    files = load_files(paths, cwd)
    if args.transcript is not None and not may_grade_transcript(files, os.environ):
        raise UsageError(f"nothing would check {args.transcript}: no file that runs has 'trajectory' rules.")

    if live_assertions(files, os.environ):
        from lanes.extras import require_extra

        require_extra("mcp", "live checks")

    transcript = None
    unusable_transcript_grade = None
    if args.transcript is not None:
        from lanes.trajectory.transcripts.read_transcript import read_transcript

        try:
            transcript = read_transcript(Path(args.transcript))
        except LanesError as error:
            unusable_transcript_grade = Grade("error", str(error))

    grader = Grader(
        base=cwd,
        environ=os.environ,
        fixture=options.fixture,
        transcript=transcript,
        unusable_transcript_grade=unusable_transcript_grade,
        live=partial(_check_live, options),
        mask=partial(mask_shortened, Masker.for_environment(os.environ, ())),
    )
    cases = []
    outcomes = []
    for graded in grader.cases(files):
        case, outcome = graded.case, graded.outcome
        # Slow checks show their progress at once. Flushing after each of thousands of fast ones would cost time.
        print(format_case(case, outcome), flush=(case.seconds or 0) > 0.1)
        cases.append(case)
        outcomes.append(outcome)
    verdict, reason = combine_outcomes(outcomes)
    totals = format_totals(outcomes)
    if set(outcomes) == {"skipped"}:
        # The command fails although no test case does, so the report needs a case that gives the reason.
        cases.append(Case(classname="lanes.run", name="lanes assert", status="error", message=reason))
        totals += f": {reason}"
    if args.junit:
        from lanes.junit.writer import write_cases

        write_cases(cases, args.junit, job="assertions", label="")
    print(f"\n{totals}")
    return exit_code_for(verdict)


def _check_live(options: LiveOptions, assertion: Assertion) -> Grade:
    from lanes.trajectory.mcp.live_check import check_live

    return check_live(assertion, options)


def _remove_old_report(path: Path) -> None:
    """Remove an earlier JUnit report, which could be taken for this run's if this run writes none.

    Raise `UsageError` if the path cannot be written, or holds something other than XML.
    """
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"--junit {path} is not a regular file. Name one, such as junit.xml.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.read_bytes().lstrip(b"\xef\xbb\xbf \r\n")[:1] not in (b"<", b""):
            raise UsageError(f"--junit would overwrite {path}, which is no XML file. Name another.")
        path.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"--junit {path} cannot be written: {error.strerror}.") from None
