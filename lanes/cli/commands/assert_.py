"""Checks assertion files: rules on an agent's calls, and replies of live MCP servers."""

import os
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from lanes.errors import EXIT_FAILED, EXIT_INCONCLUSIVE, LanesError, UsageError
from lanes.results import Case
from lanes.secrets.masker import Masker
from lanes.trajectory.assertion_files import Assertion, load_files
from lanes.trajectory.grade import Grade, Grader, conclusion, describe, grades_a_transcript, tally
from lanes.trajectory.json_values import masked
from lanes.trajectory.live_options import LiveOptions, timeout_flag
from lanes.trajectory.transcripts.model import Transcript

EXAMPLE = "lanes assert evals --transcript run.jsonl --junit junit.xml"

_EXIT_CODES = {"passed": 0, "inconclusive": EXIT_INCONCLUSIVE}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="an assertion file, or a folder of them")
    parser.add_argument("--suite", action="append", default=[], metavar="DIR", help="the same as a PATH")
    parser.add_argument("--transcript", metavar="FILE", help="check the rules on this, not on each file's own trace")
    parser.add_argument("--server", metavar="CMD", help="replaces each file's server command and its arguments")
    parser.add_argument("--fixture", metavar="DIR", help="each check gets its own copy, as {{fixture}}")
    parser.add_argument("--timeout", metavar="T", help="for a live check that has none of its own (default: 30s)")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write one test case for each file")


def execute(args: Namespace) -> int:
    if args.junit:
        _clear_report(args.junit)
    paths = [*args.paths, *args.suite]
    if not paths or "" in paths:
        raise UsageError(f"name an assertion file, or a folder of them, as in: {EXAMPLE}")
    here = Path.cwd()
    options = LiveOptions.checked(here, args.server, args.fixture, timeout_flag(args.timeout))
    files = load_files(paths, here)
    if args.transcript is not None and not grades_a_transcript(files, os.environ):
        raise UsageError(f"nothing would check {args.transcript}: no file that runs has 'trajectory' rules.")

    def live(assertion: Assertion) -> Grade:
        from lanes.trajectory.mcp.live_check import check_live

        return check_live(assertion, options)

    grader = Grader(
        base=here,
        environ=os.environ,
        fixture=options.fixture,
        transcript=None if args.transcript is None else _read(args.transcript),
        live=live,
        mask=partial(masked, Masker.for_environment(os.environ, ())),
    )
    cases, outcomes = [], []
    for case, outcome in grader.cases(files):
        print(describe(case, outcome), flush=(case.seconds or 0) > 0.1)
        cases.append(case)
        outcomes.append(outcome)
    verdict, reason = conclusion(outcomes)
    problem = reason if set(outcomes) == {"skipped"} else ""  # that no case shows
    if args.junit:
        _write_report(args.junit, cases, problem)
    print(f"\n{tally(outcomes)}{f': {problem}' if problem else ''}")
    return _EXIT_CODES.get(verdict, EXIT_FAILED)


def _read(name: str) -> Transcript | Grade:
    from lanes.trajectory.transcripts.read_transcript import read_transcript

    try:
        return read_transcript(Path(name))
    except LanesError as error:
        return Grade("error", str(error))


def _clear_report(path: Path) -> None:
    """An earlier run's report must not outlive a run that writes none."""
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"--junit {path} is not a regular file. Name one, such as junit.xml.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.read_bytes().lstrip(b"\xef\xbb\xbf \r\n")[:1] not in (b"<", b""):
            raise UsageError(f"--junit would overwrite {path}, which is no XML file. Name another.")
        path.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"--junit {path} cannot be written: {error.strerror}.") from None


def _write_report(path: Path, cases: list[Case], problem: str) -> None:
    from lanes.junit.writer import write_cases

    unexplained = [Case(classname="lanes.run", name="lanes assert", status="error", message=problem)] if problem else []
    write_cases([*cases, *unexplained], path, job="assertions", label="")
