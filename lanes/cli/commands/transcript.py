"""Print an agent's transcript as text or as JSON. The file may be in any format that Lanes reads."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from lanes.trajectory.transcripts.read_transcript import read_transcript
from lanes.trajectory.transcripts.render_json import write_json

EXAMPLE = "lanes transcript .lanes/latest/jobs/trajectory-live/transcript.ndjson"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a transcript, or /dev/stdin")
    parser.add_argument("--json", action="store_true", help="print its format, outcome, final text and calls as JSON")


def execute(args: Namespace) -> int:
    """Print the transcript. With `--json`, also warn on stderr if calls may be missing or an MCP server failed."""
    if not args.json:
        read_transcript(args.file, sys.stdout.write)
        return 0
    transcript = read_transcript(args.file)
    write_json(transcript, sys.stdout.buffer.write)
    for warning in filter(None, (transcript.server_failure, transcript.gap)):
        print(f"warning: {args.file}: {warning}.", file=sys.stderr)
    return 0
