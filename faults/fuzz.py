"""Fuzzes one reader with atheris: any file must give a result or a clear error, within a cap on time and memory."""

import argparse
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random

import atheris

from faults.mutate import Mutator

with atheris.instrument_imports(include=["lanes"]):
    from faults.fuzz_targets import FUZZ_TARGETS, FuzzTarget
    from lanes.errors import LanesError

MAX_SECONDS = 10  # for one file
MAX_MEGABYTES = 1000
MAX_BYTES = 16_384


def _trial(reader: FuzzTarget, folder: Path) -> Callable[[bytes], None]:
    """Return a function that writes its bytes to a file and has Lanes read that file."""
    path = folder / reader.file

    def trial(data: bytes) -> None:
        path.write_bytes(data)
        with suppress(LanesError):
            reader.read(path)

    return trial


def _collect_findings(trial: Callable[[bytes], None], findings: Path) -> Callable[[bytes], None]:
    """Wrap `trial` so that an exception saves the input in `findings` instead of stopping the fuzzer.

    Only the first input is saved for each source line that raises.
    """

    def collect(data: bytes) -> None:
        try:
            trial(data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            finding = findings / f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            if not finding.exists():
                finding.write_bytes(data)
                print(f"Finding: {finding}", *traceback.format_exception(error), sep="\n", file=sys.stderr)

    return collect


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m faults.fuzz", description=__doc__)
    parser.add_argument("reader", choices=FUZZ_TARGETS)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--keep-going", action="store_true", help="list every finding; the exit code ignores them")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="read one file, such as a finding")
    args = parser.parse_args()
    reader, folder = FUZZ_TARGETS[args.reader], Path(tempfile.mkdtemp(prefix=f"fuzz-{args.reader}-"))
    trial, seeds = _trial(reader, folder), list(reader.seeds())
    if args.replay:
        trial(args.replay.read_bytes())
        return
    (folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (folder / "corpus" / str(number)).write_bytes(seed)
    mutator = Mutator(seeds)

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        return bytes(mutator.mutate(data, Random(seed))[:max_size] if seed % 3 else atheris.Mutate(data, max_size))

    print(f"The corpus and any findings are in {folder}", file=sys.stderr)
    limits = {"max_total_time": args.seconds, "timeout": MAX_SECONDS, "rss_limit_mb": MAX_MEGABYTES}
    options = limits | {"max_len": MAX_BYTES, "artifact_prefix": f"{folder}/", "print_final_stats": 1, "verbosity": 0}
    argv = [sys.argv[0], f"{folder}/corpus", *(f"-{name}={value}" for name, value in options.items())]
    atheris.Setup(argv, _collect_findings(trial, folder) if args.keep_going else trial, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
