"""Runs a job's live checks in a subprocess of the job, so that they get its environment, time limit and cleanup.

The argument is a JSON file that holds a `LiveCheckBatch`. Each `Grade` is printed as one line of JSON as soon as it is
known, so the earlier grades survive if the process is killed.
"""

import gc
import sys
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lanes.trajectory.live_options import LiveCheckBatch
from lanes.trajectory.mcp.live_check import check_live


def main(batch_file: str) -> None:
    """Run each live check in the batch file, and print its grade."""
    batch = msgspec.json.decode(Path(batch_file).read_bytes(), type=LiveCheckBatch)
    for assertion in batch.assertions:
        started = time.monotonic()
        grade = replace(check_live(assertion, batch.options), seconds=time.monotonic() - started)
        sys.stdout.buffer.write(msgspec.json.encode(grade) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    # Collecting garbage rarely, and not at all at exit, saves a third of the time that loading the MCP SDK costs.
    gc.set_threshold(100_000)
    main(sys.argv[1])
    gc.freeze()
