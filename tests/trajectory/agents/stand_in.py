"""Stands in for an agent's program: checks that its arguments are those in $EXPECTED, and replays $REPLAY."""

import json
import os
import sys
import time
from pathlib import Path

if "EXPECTED" in os.environ and sys.argv[1:] != json.loads(os.environ["EXPECTED"]):
    sys.exit(f"unexpected arguments: {sys.argv[1:]}")
print(os.environ.get("STDERR", "a word on stderr"), file=sys.stderr, flush=True)
if "REPLAY" in os.environ:
    sys.stdout.buffer.write(Path(__file__).with_name(os.environ["REPLAY"]).read_bytes())
    sys.stdout.flush()
ending = os.environ.get("ENDING", "0")
if ending == "hang":
    time.sleep(300)
if ending == "kill":
    os.kill(os.getpid(), 9)
sys.exit(int(ending))
