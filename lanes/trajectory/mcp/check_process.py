"""Runs a job's live checks as a process of that job, so that they get its environment, time limit and cleanup.

Its argument is a JSON file of `Order`. It prints one `Grade` a line, so an early end loses no earlier grade.
"""

import gc
import sys
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lanes.trajectory.live_options import Order
from lanes.trajectory.mcp.live_check import check_live


def main(order_file: str) -> None:
    order = msgspec.json.decode(Path(order_file).read_bytes(), type=Order)
    for assertion in order.assertions:
        started = time.monotonic()
        grade = replace(check_live(assertion, order.options), seconds=time.monotonic() - started)
        sys.stdout.buffer.write(msgspec.json.encode(grade) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    gc.set_threshold(100_000)  # with the freeze, this spares a third of the time that the SDK costs
    main(sys.argv[1])
    gc.freeze()
