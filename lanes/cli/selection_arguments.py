"""The command-line arguments that `run`, `watch`, `plan` and `merge` share, and the `Request` that they make."""

import argparse
import os
import re
from pathlib import Path

from lanes.config.locate import find_root, require_utf8
from lanes.config.model.job import MAX_TRIALS
from lanes.config.python_version import AVAILABLE, EXAMPLES, is_path, parse_python
from lanes.config.scalars import whole_number
from lanes.errors import UsageError
from lanes.plan.request import Request
from lanes.plugins import require_plugin
from lanes.results import RunResult
from lanes.run_dir import read_result


def add_selection(parser: argparse.ArgumentParser, is_repeated: bool = False) -> None:
    """Add the arguments that choose jobs and tests. With `is_repeated`, `--changed` is implied."""
    add = parser.add_argument
    add(
        "targets",
        nargs="*",
        metavar="LANE[/JOB]",
        help="what to run, or a glob (default: $LANES_LANE, else every lane)",
    )
    add(
        "--matrix",
        action="append",
        default=[],
        type=_parse_matrix_value,
        metavar="NAME=VALUE",
        help="run only the cells with this value, even if the matrix does not list it",
    )
    add(
        "--python",
        action="append",
        default=[],
        type=_parse_python,
        metavar="VERSION",
        help="run only the jobs for this Python or for none; `available` means every Python on this machine",
    )
    add(
        "--filter",
        action="append",
        default=[],
        metavar="GLOB",
        help="run only the tests whose ids match (default: $LANES_FILTER)",
    )
    add("--shard", type=_parse_shard, metavar="I/N", help="divide the work into N shards, and run only shard I")
    add("--repeat", type=_parse_repeat, metavar="N", help="run N independent trials of each selected job")
    since_last_run = {
        "--failed": "run only the jobs and tests that did not pass in the last run",
        "--changed": "run only the pytest files that a change can affect, and reuse the results of the others",
    }
    for flag, description in since_last_run.items():
        add(flag, action="store_true", help=argparse.SUPPRESS if is_repeated else description)
    parser.set_defaults(changed=is_repeated)
    parser.set_defaults(job_args=())  # This makes the command accept `-- ARGS`.


def add_shared_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that both `run` and `merge` have."""
    add = parser.add_argument
    add(
        "-j",
        "--jobs",
        dest="slots",
        type=_parse_positive,
        metavar="N",
        help="run up to N jobs at a time (default: the number of usable cores)",
    )
    add(
        "--ci",
        choices=("auto", "teamcity", "github", "none"),
        default="auto",
        help="the CI server to report to (default: auto, which detects it)",
    )
    add("--github-check", action="store_true", help="create a GitHub check run")
    add("--github-comment", action="store_true", help="keep the summary in a comment on the pull request")
    add("--baseline", metavar="RUN", help="compare pass rates, tokens and time with this run folder or run id")
    add("--reporter", action="append", default=[], metavar="NAME", help="also report through this plugin")


def add_run_flags(parser: argparse.ArgumentParser, is_repeated: bool = False) -> None:
    """Add the flags that say how the chosen jobs run. With `is_repeated`, leave out those that suit only one run."""
    add = parser.add_argument
    add_shared_flags(parser)
    add("--out", type=Path, metavar="DIR", help="the run folder (default: a new one in .lanes/runs)")
    add("--fail-fast", action="store_true", help="stop as soon as one job makes the run fail")
    add(
        "--force",
        action="store_true",
        help="run jobs and tests although a result could be reused, and store the new one",
    )
    add("--fresh", action="store_true", help="rebuild the Python environments of the selected jobs")
    add("--no-cache", action="store_true", help="neither read nor write the result cache, or the records of --changed")
    if is_repeated:
        parser.set_defaults(hold=False, keep=False, bisect=None, for_merge=False)
        return
    add("--hold", action="store_true", help="remove the time limit, and keep containers running until Ctrl-C")
    add("--keep", action="store_true", help="keep each job's copy of the project, and print where")
    add("--bisect", metavar="NAME", help="find the first value of this matrix axis that fails")
    add("--for-merge", action="store_true", help="leave it to `lanes merge` to report tests to the CI server")


def request_from(args: argparse.Namespace) -> Request:
    """Return the request that the parsed arguments make, with $LANES_LANE and $LANES_FILTER as defaults."""
    if args.changed and args.failed:
        raise UsageError(
            "--changed and --failed cannot be combined.\n"
            "--changed alone runs the tests that failed, and also those that a change can affect. "
            "--failed alone runs only those that failed."
        )
    picked_values: dict[str, tuple[str, ...]] = {}
    for name, value in dict.fromkeys(args.matrix):
        picked_values[name] = (*picked_values.get(name, ()), value)
    filters = _given_or_from_variable(args.filter, "LANES_FILTER")
    require_utf8(args.given_folder, os.path.realpath(args.out or "/"), *filters, *args.job_args)
    return Request(
        folder=args.given_folder,
        targets=_given_or_from_variable(args.targets, "LANES_LANE"),
        matrix=picked_values,
        pythons=tuple(dict.fromkeys(args.python)),
        filters=filters,
        shard=args.shard,
        failed_in=_run_to_repeat() if args.failed else None,
        args=args.job_args,
        slots=args.slots,
        repeat=args.repeat,
        out=args.out,
        baseline=read_baseline(args),
        baseline_folder=_baseline_folder(args),
        ci=args.ci,
        github_check=args.github_check,
        github_comment=args.github_comment,
        reporters=requested_reporters(args),
        bisect=args.bisect,
        for_merge=args.for_merge,
        changed=args.changed,
        fail_fast=args.fail_fast,
        force=args.force,
        fresh=args.fresh,
        no_cache=args.no_cache,
        hold=args.hold,
        keep=args.keep,
    )


def requested_reporters(args: argparse.Namespace) -> tuple[str, ...]:
    """Return the names given to `--reporter`, after checking that each of these plugins can be imported."""
    for name in args.reporter:
        require_plugin("reporter", name)
    return tuple(args.reporter)


def read_baseline(args: argparse.Namespace) -> RunResult | None:
    """Return the result of the run that `--baseline` names. It is read now, because the new run may replace it."""
    folder = _baseline_folder(args)
    return read_result(folder) if folder else None


def _baseline_folder(args: argparse.Namespace) -> Path | None:
    if args.baseline is None:
        return None
    from lanes.cli.run_dir_argument import find_run_folder

    if not args.baseline or (folder := find_run_folder(args.baseline)) is None:
        raise UsageError(f"--baseline: there is no run {args.baseline!r}. Give a run folder, a run id or `latest`.")
    return folder.resolve()


def _given_or_from_variable(given: list[str], variable: str) -> tuple[str, ...]:
    """Return the values from the command line or, if there are none, the one in the environment variable."""
    default = os.environ.get(variable, "").strip()
    if default and not given:
        return (default,)
    return tuple(given)


def _parse_matrix_value(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value and text.isprintable()):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _parse_python(text: str) -> str:
    """Return a value of `--python` in its usual spelling, so that a merge sees `py312` and `3.12` as the same."""
    if text.strip().lower() == AVAILABLE:
        return AVAILABLE
    if version := parse_python(text):
        return version.request
    if not is_path(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no Python. Write {AVAILABLE}, {EXAMPLES}")
    return text


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,5})\s*/\s*([0-9]{1,5})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 2/3")
    return int(match[1]), int(match[2])


def _parse_positive(text: str) -> int:
    try:
        return whole_number(text, 1)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not {error}") from None


def _parse_repeat(text: str) -> int:
    number = _parse_positive(text)
    if number > MAX_TRIALS:
        raise argparse.ArgumentTypeError(f"{text!r} is more than the limit of {MAX_TRIALS:,} trials")
    return number


def _run_to_repeat() -> Path:
    """Return the folder of the run whose failures `--failed` runs again."""
    from lanes.plan.listing_runs import latest_run_with_verdict

    return latest_run_with_verdict(find_root(Path.cwd()))
